"""The figures that README.md repeats."""

import math
from pathlib import Path

import numpy as np

from tables import fast, race, tuned
from tables.cells import span, table
from tables.logs import Logs, by_condition, first_at, length, logs_in, results_of

LEVEL = 0.9


def time_to_success(folder: Path) -> str:
    return race.fastest(folder)


def steps_to_success(folder: Path) -> str:
    suite = tuned.by_task(folder)

    def with_tuned(task: str) -> str:
        return _median(tuned.reached_at(suite[task], LEVEL), suite[task])

    def with_fast(task: str) -> str:
        name, _ = fast.TASKS[task]
        logs = logs_in(folder / "fast" / name)
        return _median(first_at(logs, LEVEL), logs)

    plain = by_condition(results_of("sum_vs_mean", folder))["sum"]
    plain += logs_in(folder / "reference/push")
    plain_steps = f"{span(first_at(plain, LEVEL), ',.0f')}, by seed"
    bits = by_condition(results_of("bit_flipping", folder))["hindsight, 50"]
    bit_steps = _median(first_at(bits, LEVEL), bits)
    rows = [
        ["FetchPush", plain_steps, with_tuned("Push"), with_fast("Push")],
        ["FetchPickAndPlace", "", with_tuned("PickAndPlace"), with_fast("PickAndPlace")],
        ["PandaPush", "", with_tuned("PandaPush")],
        ["A medium maze", "", with_tuned("MediumMaze")],
        ["A large maze", "", with_tuned("LargeMaze")],
        ["[Flipping 50 bits](docs/results/wider.md#bit-flipping)", "", bit_steps],
    ]
    header = [
        "task",
        "[plain DDPG + HER](docs/results/reference.md)",
        "[`--preset tuned`](docs/results/tuned.md), for any task",
        "[`--preset fast`](docs/results/fast.md), which knows Fetch",
    ]
    return table(header, rows)


def _median(steps: list[float], logs: Logs) -> str:
    median = float(np.median(steps))
    if math.isinf(median):
        return f"over {round(length(logs), -3):,}"
    return f"{round(median, -3):,.0f}"


TABLES = [time_to_success, steps_to_success]
