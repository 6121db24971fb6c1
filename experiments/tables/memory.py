"""The tables of docs/results/memory.md."""

from functools import partial
from pathlib import Path

from tables.benchmark import Benchmark
from tables.cells import listed, table, thousands
from tables.logs import by_seed, fresh_success, length, results_of
from tables.speed import BENCHMARK
from tables.tuned import reached_at


def gains(folder: Path) -> str:
    results = results_of("memory", folder)
    planned = results.study.runs(folder / "memory")
    rows = []
    for task, of_task in results.logs.groupby("task", sort=False):
        level = results.study.levels[task]
        for name, of_condition in of_task.groupby("condition", sort=False):
            logs = by_seed(of_condition)
            finals = [100 * fresh_success(planned[log["run"].iloc[0]].folder) for log in logs]
            about = [task, name.partition(",")[0], f"{level:.0%}"]
            steps = thousands(reached_at(logs, level))
            rows.append([*about, steps, length(logs) // 1000, listed(finals, "g")])
    header = [
        "task",
        "the policy has",
        "level",
        "thousand steps to the level, by seed (-: not within the budget)",
        "budget, in thousands",
        "final success in %, by seed",
    ]
    return table(header, rows)


def costs(folder: Path) -> str:
    median = partial(Benchmark(folder / BENCHMARK).median, "A cycle of the tuned preset with a")
    flags = ("--history 4", "--memory gru --history 10", "--memory gru")
    rows = [[f"`{flag}`", f"{median(f'{flag}: time against none'):.2f}"] for flag in flags]
    return table(["a cycle of the tuned preset on Push", "time against one with no past"], rows)


TABLES = [gains, costs]
