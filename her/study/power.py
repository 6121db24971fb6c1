"""What difference a study's seeds can show, by simulating its test on runs like earlier ones."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize

from her.analysis.loading import load_runs
from her.analysis.statistics import ALPHA, Test, fisher_p
from her.base.arrays import Array
from her.base.errors import InputError
from her.base.ids import current_id
from her.study.formats import on_one_line, piped_table
from her.study.plan import Study
from her.study.results import Results, significance_test

POWER = 0.8
_TRIALS = (40, 100)  # in batches, which keeps the permutation test's memory small
_NOTHING = "nothing: add seeds"


def what_can_be_shown(study: Study, folder: Path, pilots: Sequence[str]) -> str:
    """A table of the comparisons, from the pilots' runs or else the study's own finished ones."""
    if not study.comparisons:
        return ""
    results = _of_pilots(study, pilots) if pilots else Results.load(study, folder)
    if results.logs.empty:
        return "With --pilot and earlier runs, this also says what difference the seeds can show.\n"
    alpha = ALPHA / len(study.comparisons) if study.is_corrected else ALPHA
    by_name, rows = {one.name: one for one in study.conditions}, []
    for first, second in ([by_name[name] for name in pair] for pair in study.comparisons):
        runs = results.runs[results.runs["task"] == first.task].dropna(subset=study.measure)
        sizes = (len(first.seeds), len(second.seeds))
        if study.is_paired:
            sizes = (len({*first.seeds} & {*second.seeds}),) * 2
        finding = _finding(study, runs, second.name, sizes, alpha)
        rows.append([first.name, second.name, f"{sizes[0]} and {sizes[1]}", len(runs), finding])
    table = pd.DataFrame(rows, columns=["condition", "minus", "seeds", "earlier runs", "can show"])
    return (
        f"\n{piped_table(table, on_one_line)}\n\nThis is the least difference in {study.measure!r} "
        f"that the study's test finds {POWER:.0%} of the time, at a level of {alpha:.2g}, if runs "
        "vary as much as the earlier ones did. Few earlier runs give only a rough estimate.\n"
    )


@functools.cache
def least_difference(test: Test, deviation: float, sizes: tuple[int, int], alpha: float) -> float:
    """Between the means of independent, normally distributed runs. NaN if none up to 1 is found."""
    rng = np.random.default_rng(0)
    first, second = (rng.normal(0, deviation, (*_TRIALS, size)) for size in sizes)
    return _reaching_power(test, lambda mean: first + mean, second, alpha, 0, 1)


@functools.cache
def nearest_rates(rate: float, sizes: tuple[int, int], alpha: float) -> list[float]:
    """The fractions of solved runs, below and above `rate`, that can be told from it."""
    rng = np.random.default_rng(0)
    first, second = (rng.random((*_TRIALS, size)) for size in sizes)
    found = (
        _reaching_power(fisher_p, lambda p: first < p, second < rate, alpha, rate, end)
        for end in (0, 1)
    )
    return [one for one in found if not math.isnan(one)]


def _reaching_power(
    test: Test, runs_at: Callable[[float], Array], second: Array, alpha: float, *bounds: float
) -> float:
    def surplus(value: float) -> float:
        return float(np.mean([p < alpha for p in map(test, runs_at(value), second)]) - POWER)

    return (
        float(optimize.bisect(surplus, *bounds, xtol=5e-4)) if surplus(bounds[1]) > 0 else math.nan
    )


def _finding(
    study: Study, runs: pd.DataFrame, baseline: str, sizes: tuple[int, int], alpha: float
) -> str:
    values = runs[study.measure]
    if study.measure == "solved" and len(runs):
        own = values[runs["condition"] == baseline]
        rate = (own if len(own) else values).mean()
        others = " or ".join(f"{one:.0%}" for one in nearest_rates(rate, sizes, alpha))
        return f"{others} solved, against {rate:.0%}" if others else _NOTHING
    if (freedom := len(runs) - runs["condition"].nunique()) < 1:
        return "unknown: no condition has two earlier runs"
    residuals = values - values.groupby(runs["condition"]).transform("mean")
    deviation = math.sqrt((residuals**2).sum() / freedom)
    if not min(sizes):
        return "nothing: they share no seed"
    least = least_difference(significance_test(study), deviation, sizes, alpha)
    return _NOTHING if math.isnan(least) else f"{least:.2g} (standard deviation {deviation:.2g})"


def _of_pilots(study: Study, pilots: Sequence[str]) -> Results:
    table = load_runs(pilots)
    table = table.dropna(subset="success_rate") if "success_rate" in table else table[:0]
    ids = {one.task: current_id(one.config.env_name) for one in study.conditions}
    logs = pd.concat(
        table[table["env_name"].map(current_id) == name].assign(task=task)
        for task, name in ids.items()
    )
    if logs.empty:
        raise InputError(f"--pilot has no evaluated run on {' or '.join(sorted({*ids.values()}))}.")
    logs["run"] = logs.groupby(["task", "run"]).ngroup()
    return Results(study, logs[["run", "task", "condition", "seed"]].drop_duplicates(), logs)
