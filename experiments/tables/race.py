"""The tables of docs/results/peers.md, from the logs of experiments/race/run.py."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from race.learners import LEARNERS, peers_by_library
from race.logs import SEEDS, log_path, seconds_to_level

import her
from tables.cells import listed, table
from tables.logs import Logs, existing

TASKS = {
    "reach": "FetchReach",
    "pusher": "A planar pusher",
    "push": "FetchPush",
    "maze": "The medium maze",
}
LIBRARIES = {"stable_baselines3": "Stable-Baselines3", "sbx": "SBX"}


def fastest(folder: Path) -> str:
    rows = []
    for task, title in _raced(folder).items():
        hers = _median_seconds(_logs(folder, task, "her"))
        by_library = peers_by_library(task)
        best = [
            min((_logs(folder, task, name) for name in by_library[library]), key=_rank)
            for library in LIBRARIES
        ]
        rival = min(best, key=_rank)
        lead = f"{_median_seconds(rival) / hers:.1f} times"
        if math.isinf(_median_seconds(rival)):
            lead = f"over {math.floor(min(map(_seconds_given, best)) / hers)} times"
        rows.append([title, f"{hers:.1f} s", *map(_summary, best), lead])
    return table(["CPU time to 90% success", "her", *LIBRARIES.values(), "her's speed"], rows)


def every_setting(folder: Path) -> str:
    tasks = _raced(folder)
    rows = []
    for name in LEARNERS:
        row = [name]
        for task in tasks:
            is_tried = name == "her" or any(name in one for one in peers_by_library(task).values())
            row.append(_by_seed(_logs(folder, task, name)) if is_tried else "")
        if any(row[1:]):
            rows.append(row)
    return table(["seconds to 90%, by seed", *tasks.values()], rows)


def _raced(folder: Path) -> dict[str, str]:
    tasks = {task: title for task, title in TASKS.items() if (folder / "peers" / task).is_dir()}
    if not tasks:
        raise her.InputError(f"{folder / 'peers'} has no race.")
    return tasks


def _logs(folder: Path, task: str, learner: str) -> Logs:
    first, *others = (log_path(folder / "peers", task, learner, seed) for seed in SEEDS)
    return [pd.read_csv(path) for path in (existing(first), *filter(Path.exists, others))]


def _rank(logs: Logs) -> tuple[int, float, float]:
    """A setting that was fastest on the first seed has all seeds."""
    return -len(logs), _median_seconds(logs), -_last_success(logs)


def _median_seconds(logs: Logs) -> float:
    return float(np.median([seconds_to_level(log) for log in logs]))


def _last_success(logs: Logs) -> float:
    return float(np.median([log["success_rate"].tail(3).mean() for log in logs]))


def _seconds_given(logs: Logs) -> float:
    """The last time at which the median run could have been found to have reached the level."""
    return float(np.median([log["cpu_seconds"].iloc[-2:].min() for log in logs]))


def _summary(logs: Logs) -> str:
    if math.isinf(_median_seconds(logs)):
        return f"at {_last_success(logs):.0%} after {_seconds_given(logs):.0f} s"
    return f"{_median_seconds(logs):.1f} s"


def _by_seed(logs: Logs) -> str:
    cells = []
    for log in logs:
        seconds = seconds_to_level(log)
        is_solved = math.isfinite(seconds)
        cells.append(listed([seconds], ".1f") if is_solved else f"({_last_success([log]):.0%})")
    return ", ".join(cells)


TABLES = [fastest, every_setting]
