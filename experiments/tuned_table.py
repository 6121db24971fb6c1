"""Prints the tables of the tuned preset's page, from the studies tuned and tuned_ablations.

    python experiments/tuned_table.py [FOLDER]

FOLDER holds both studies, and is experiments/results by default. The final policy of a run is
evaluated on 200 fresh episodes once, and the scores are kept beside its log.
"""

import json
import math
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from her.analysis.statistics import interquartile_mean
from her.study.file import read_study
from her.study.results import Results

HERE = Path(__file__).parent
FRESH_EPISODES = 200


def results_of(study: str, folder: Path) -> Results:
    return Results.load(read_study(HERE / f"studies/{study}.toml"), folder / study)


def reached_at(log: pd.DataFrame, level: float, column: str = "env_steps") -> float:
    """The middle of the first three evaluations in a row whose mean reaches the level."""
    means = log["success_rate"].rolling(3, center=True).mean().round(6)
    return float(min(log.loc[means >= level, column], default=math.inf))


def fresh_success(run: Path) -> float:
    if not (kept := run / "fresh_episodes.json").exists():
        command = [sys.executable, "-m", "her", "eval", str(run), "--allow-import", "--json"]
        scores = json.loads(subprocess.check_output([*command, f"--episodes={FRESH_EPISODES}"]))
        kept.write_text(json.dumps({"success_rate": scores["success_rate"]}) + "\n")
    return float(json.loads(kept.read_text())["success_rate"])


def listed(values: Iterable[float], form: str) -> str:
    return ", ".join("-" if math.isinf(one) else format(one, form) for one in values)


def suite_rows(folder: Path) -> Iterator[str]:
    suite = results_of("tuned", folder)
    folders = {run.number: run.folder for run in suite.study.runs(folder / "tuned")}
    for task, logs in suite.logs.groupby("task", sort=False):
        runs, level = dict(list(logs.groupby("run"))), suite.study.levels[task]
        steps = [reached_at(log, level) / 1000 for log in runs.values()]
        seconds = [reached_at(log, level, "wall_time") for log in runs.values()]
        cells = [
            str(task),
            f"{level:.0%}",
            listed(steps, ".3g"),
            listed([float(np.median(seconds))], ".0f"),
            f"{logs['env_steps'].max() // 1000:,}",
            listed((100 * fresh_success(folders[run]) for run in runs), "g"),
        ]
        yield f"| {' | '.join(cells)} |"


def overall_line(folder: Path) -> str:
    suite = results_of("tuned", folder)
    folders = {run.number: run.folder for run in suite.study.runs(folder / "tuned")}
    runs = suite.logs.groupby("task", sort=False)["run"].unique()
    finals = [np.array([fresh_success(folders[run]) for run in own]) for own in runs]
    mean, low, high = interquartile_mean(finals)
    return (
        f"Over these {len(runs)} tasks, the interquartile mean of the final success is {mean:.1%}, "
        f"with a 95% interval from {low:.1%} to {high:.1%}."
    )


def ablation_rows(folder: Path) -> Iterator[str]:
    whole, changed = (results_of(one, folder).logs for one in ("tuned", "tuned_ablations"))
    for name, logs in changed.groupby("condition", sort=False):
        task, last = logs["task"].iloc[0], logs["epoch"].max()
        same = whole[(whole["task"] == task) & (whole["epoch"] <= last)]
        means = (listed(one.groupby("seed")["success_rate"].mean(), ".2f") for one in (same, logs))
        cells = [str(name).partition(",")[0], task, f"{logs['env_steps'].max() // 1000}", *means]
        yield f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    source = Path(sys.argv[1]) if sys.argv[1:] else HERE / "results"
    print(*suite_rows(source), "", overall_line(source), "", *ablation_rows(source), sep="\n")
