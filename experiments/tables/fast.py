"""The tables of docs/results/fast.md."""

from pathlib import Path

import numpy as np

from tables.cells import listed, table, thousands
from tables.logs import finals, first_at, fresh_success, length, logs_in

# The folder of each task's runs, and the success that counts.
TASKS = {"Push": ("push", 0.9), "PickAndPlace": ("pick-and-place", 0.9), "Slide": ("slide", 0.75)}
VARIATIONS = {
    "none": "none",
    "no-leash": "no leash",
    "no-relative-inputs": "no relative inputs",
    "no-symmetries": "no mirror and no rotations",
    "no-n-step": "`--n-step 1`",
    "bf16": "`--precision bf16`",
}


def steps_to_success(folder: Path) -> str:
    rows = []
    for task, (name, level) in TASKS.items():
        logs = logs_in(folder / "fast" / name)
        steps = first_at(logs, level)
        median = listed([np.round(np.median(steps), -2)], ",.0f")
        end = f"{finals(logs).mean():.0%} at {length(logs):,}"
        rows.append([task, f"{level:.0%}", thousands(steps), median, end])
    header = ["task", "level", "thousand steps, by seed", "median", "mean success at the end"]
    return table(header, rows)


def demo(folder: Path) -> str:
    runs = [Path(log["run"].iloc[0]) for log in logs_in(folder / "fast/push")]
    percents = [100 * fresh_success(run) for run in runs]
    return (
        f"The runs on Push are those of `make demo`. Over 200 fresh episodes, their last policies "
        f"succeed in {np.mean(percents):.1f}% on average: {listed(percents, 'g')}."
    )


def additions(folder: Path) -> str:
    rows = []
    for name, change in VARIATIONS.items():
        logs = logs_in(folder / "fast/variations" / name)
        rows.append([change, thousands(first_at(logs, 0.9)), f"{finals(logs).mean():.0%}"])
    steps = "thousand steps to 90% (-: not within the budget)"
    return table(["change", steps, "mean success at the end"], rows)


TABLES = [steps_to_success, demo, additions]
