"""The tables of docs/results/tuned.md."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from her.analysis.statistics import interquartile_mean
from tables.cells import listed, table, thousands
from tables.logs import (
    Logs,
    by_condition,
    by_seed,
    fresh_success,
    logs_in,
    results_of,
    results_so_far,
)

WRAPPED_TASKS = {
    "Reacher": "[Gymnasium's Reacher](../../experiments/tasks/reacher.py)",
    "MetaWorldReach": "[Meta-World's reach](../../experiments/tasks/meta_world.py)",
    "OgbenchMaze": "[OGBench's medium point maze](../../experiments/tasks/ogbench_tasks.py)",
}


def steps_to_success(folder: Path) -> str:
    return _steps_to_success("tuned", folder)


def long_runs(folder: Path) -> str:
    return _steps_to_success("tuned_long", folder)


def _steps_to_success(study: str, folder: Path) -> str:
    levels = results_so_far(study, folder).study.levels
    finals = _fresh_successes(folder, study)
    rows = []
    for task, logs in by_task(folder, study).items():
        seconds = float(np.median(reached_at(logs, levels[task], "wall_time")))
        row = [
            task,
            f"{levels[task]:.0%}",
            thousands(reached_at(logs, levels[task])),
            listed([seconds], ".0f"),
            f"{_thousand_steps(logs):,}",
            listed(100 * finals[task], "g"),
        ]
        rows.append(row)
    header = [
        "task",
        "level",
        "thousand steps to the level, by seed (-: not within the budget)",
        "median seconds to the level",
        "budget, in thousands",
        "final success in %, by seed",
    ]
    return table(header, rows)


def overall(folder: Path) -> str:
    finals = _fresh_successes(folder)
    mean, low, high = interquartile_mean([rates.to_numpy() for rates in finals.values()])
    return (
        f"Over these {len(finals)} tasks, the interquartile mean of the final success is "
        f"{mean:.1%}, with a 95% interval from {low:.1%} to {high:.1%}."
    )


def against_the_release(folder: Path) -> str:
    rows = []
    for task in ("LongApproach", "WindyHold"):
        runs = {
            "0.3.0": sorted((folder / "release" / task).glob("seed*")),
            "this one": sorted((folder / "tuned" / f"tuned_{task}").glob("seed*/")),
        }
        for version, folders in runs.items():
            areas = [log["success_rate"].mean() for log in logs_in(*folders)]
            finals = [100 * fresh_success(run) for run in folders]
            rows.append([task, version, listed(areas, ".2f"), listed(finals, "g")])
    header = ["task", "version", "mean success over the evaluations", "final success in %"]
    return table(header, rows)


def additions(folder: Path) -> str:
    whole = results_so_far("tuned", folder).logs
    ablations = results_so_far("tuned_ablations", folder).logs
    rows = []
    for name, changed in ablations.groupby("condition", sort=False):
        task = changed["task"].iloc[0]
        same = whole[(whole["task"] == task) & (whole["epoch"] <= changed["epoch"].max())]
        same = same[same["seed"].isin(changed["seed"])]
        means = [logs.groupby("seed")["success_rate"].mean() for logs in (same, changed)]
        about = [name.partition(",")[0], task, _thousand_steps([changed])]
        rows.append([*about, *(listed(rates, ".2f") for rates in means)])
    header = ["change", "task", "up to, in thousand steps", "the preset", "with the change"]
    return table(header, rows)


def workers(folder: Path) -> str:
    conditions = by_condition(results_so_far("tuned_workers", folder))
    rows = [
        [name.replace("-workers", ""), thousands(reached_at(logs, 0.9)), _thousand_steps(logs)]
        for name, logs in conditions.items()
    ]
    steps = "thousand steps to 90%, by seed (-: not within the budget)"
    return table(["workers", steps, "budget, in thousands"], rows)


def wrapped_tasks(folder: Path) -> str:
    results = results_of("worked_tasks", folder)
    logs = by_condition(results)
    rows = []
    for condition in results.study.conditions:
        (log,) = logs[condition.name]
        budget = [f"{condition.config.total_steps:,}", condition.config.n_test_rollouts]
        rows.append([WRAPPED_TASKS[condition.task], *budget, listed(log["success_rate"], ".0%")])
    return table(["task", "steps", "episodes an evaluation", "success at each evaluation"], rows)


def by_task(folder: Path, study: str = "tuned") -> dict[str, Logs]:
    tasks = results_so_far(study, folder).logs.groupby("task", sort=False)
    return {task: by_seed(logs) for task, logs in tasks}


def reached_at(logs: Logs, level: float, column: str = "env_steps") -> list[float]:
    """For each run, the middle of the first three evaluations in a row whose mean reaches it."""
    places = []
    for log in logs:
        means = log["success_rate"].rolling(3, center=True).mean().round(6)
        places.append(float(min(log.loc[means >= level, column], default=math.inf)))
    return places


def _thousand_steps(logs: Logs) -> int:
    return int(max(log["env_steps"].max() for log in logs)) // 1000


def _fresh_successes(folder: Path, study: str = "tuned") -> dict[str, pd.Series]:
    planned = results_so_far(study, folder).study.runs(folder / study)
    return {
        task: pd.Series([fresh_success(planned[log["run"].iloc[0]].folder) for log in logs])
        for task, logs in by_task(folder, study).items()
    }


TABLES = [
    steps_to_success,
    overall,
    long_runs,
    against_the_release,
    additions,
    workers,
    wrapped_tasks,
]
