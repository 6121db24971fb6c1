"""The tables of docs/results/reference.md."""

from pathlib import Path

import pandas as pd

from tables.cells import interval, span, table, thousands
from tables.logs import by_condition, finals, first_at, length, logs_in, results_of


def fetch(folder: Path) -> str:
    reach = logs_in(*(folder / f"reference/reach-seed{seed}" for seed in (1, 2, 3)))
    push = logs_in(folder / "reference/push")
    rows = []
    for task, logs in (("FetchReach-v4, with `--n-cycles 10`", reach), ("FetchPush-v4", push)):
        seeds = ", ".join(str(log["seed"].iloc[0]) for log in logs)
        steps = [thousands(first_at(logs, level)) for level in (0.9, 0.95)]
        rows.append([task, seeds, *steps, f"{finals(logs).mean():.0%} at {length(logs):,}"])
    return table(["task", "seeds", "thousand steps to 90%", "to 95%", "success at the end"], rows)


def algorithms(folder: Path) -> str:
    header = ["algorithm"]
    rows = {name: [name.upper()] for name in ("ddpg", "td3", "sac")}
    for task in ("Reach", "Push"):
        conditions = by_condition(results_of(f"algorithms_{task.lower()}", folder))
        header += [f"{task}: thousand steps to 90%", f"success at {length(conditions['ddpg']):,}"]
        for name, logs in conditions.items():
            rows[name] += [thousands(first_at(logs, 0.9)), f"{finals(logs).mean():.0%}"]
    return table(header, rows.values())


def demonstrations(folder: Path) -> str:
    results = results_of("demos", folder)
    logs = by_condition(results)
    rows = []
    for _, row in results.conditions.iterrows():
        name = row["condition"]
        scores = [f"{row['final']:.2f}", f"{row['area']:.2f}"]
        rows.append([name.removesuffix("-demos"), thousands(first_at(logs[name], 0.9)), *scores])
    gap = results.differences.iloc[0]
    rows.append(["the difference", "", interval(gap, "final", 2), interval(gap, "area", 2)])
    header = [
        "",
        "thousand steps to 90% (-: not within the budget)",
        f"success at {length(logs['without']):,} steps",
        "[area](../reference/study-files.md#measures)",
    ]
    return table(header, rows)


def other_tasks(folder: Path) -> str:
    def log_of(name: str) -> pd.DataFrame:
        return logs_in(folder / "other-tasks" / name)[0]

    panda = log_of("panda-reach").iloc[0]
    maze = log_of("point-maze")
    rates = maze["success_rate"]
    adjusted = log_of("hand-reach-adjusted")
    early = adjusted.set_index("env_steps")["success_rate"][25_000]
    rows = [
        [
            "`panda_gym:PandaReach-v3`",
            "The defaults",
            f"{panda['success_rate']:.0%} after the first epoch, of {panda['env_steps']:,} steps",
        ],
        [
            "PointMaze_UMaze-v3",
            "The defaults",
            f"From {rates.iloc[0]:.0%} to {rates.iloc[-1]:.0%} in {length([maze]):,} steps",
        ],
        [
            "HandReach-v3",
            "The defaults, with 2 workers and bf16",
            _range_from(log_of("hand-reach"), 40_000),
        ],
        [
            "HandReach-v3",
            "`--goal-offset`, less noise, `--gamma 0.9` and more, as the script lists",
            f"{early:.0%} after 25,000 steps, and {_range_from(adjusted, 35_000)}",
        ],
    ]
    return table(["task", "settings", "success"], rows)


def _range_from(log: pd.DataFrame, start: int) -> str:
    rates = log.loc[log["env_steps"] >= start, "success_rate"]
    return f"{span(rates, '.0%')} from {start:,} to {length([log]):,} steps"


TABLES = [fetch, algorithms, demonstrations, other_tasks]
