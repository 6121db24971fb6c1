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
from her.base.files import PathLike
from her.base.ids import current_id
from her.study.formats import on_one_line, piped_table
from her.study.plan import Study
from her.study.results import Results, significance_test

POWER = 0.8
# The simulated studies are tested in batches, which keeps the permutation test's memory small.
_BATCHES = 40
_TRIALS_PER_BATCH = 100
_NOTHING = "nothing: add seeds"


def what_can_be_shown(study: Study, folder: Path, pilots: Sequence[PathLike]) -> str:
    """A table of the comparisons, from the pilots' runs or else the study's own finished ones."""
    if not study.comparisons:
        return ""
    results = _of_pilots(study, pilots) if pilots else Results.load(study, folder)
    if results.logs.empty:
        return "With --pilot and earlier runs, this also says what difference the seeds can show.\n"
    alpha = ALPHA / len(study.comparisons) if study.is_corrected else ALPHA
    by_name = {condition.name: condition for condition in study.conditions}
    rows = []
    for first_name, second_name in study.comparisons:
        first = by_name[first_name]
        second = by_name[second_name]
        runs = results.runs[results.runs["task"] == first.task].dropna(subset=study.measure)
        if study.is_paired:
            n_pairs = len(set(first.seeds) & set(second.seeds))
            sizes = (n_pairs, n_pairs)
        else:
            sizes = (len(first.seeds), len(second.seeds))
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
    """The least gap in means that the test finds in independent, normal runs. NaN if above 1."""
    rng = np.random.default_rng(0)
    first = rng.normal(0, deviation, (_BATCHES, _TRIALS_PER_BATCH, sizes[0]))
    second = rng.normal(0, deviation, (_BATCHES, _TRIALS_PER_BATCH, sizes[1]))
    return _reaching_power(test, lambda mean: first + mean, second, alpha, start=0, end=1)


@functools.cache
def nearest_rates(rate: float, sizes: tuple[int, int], alpha: float) -> list[float]:
    """The fractions of solved runs, below and above `rate`, that can be told from it."""
    rng = np.random.default_rng(0)
    first = rng.random((_BATCHES, _TRIALS_PER_BATCH, sizes[0]))
    second = rng.random((_BATCHES, _TRIALS_PER_BATCH, sizes[1]))

    def solved_at(other_rate: float) -> Array:
        return first < other_rate

    rates = []
    for end in (0, 1):
        nearest = _reaching_power(fisher_p, solved_at, second < rate, alpha, start=rate, end=end)
        if not math.isnan(nearest):
            rates.append(nearest)
    return rates


def _reaching_power(
    test: Test,
    runs_at: Callable[[float], Array],
    baseline: Array,
    alpha: float,
    start: float,
    end: float,
) -> float:
    """The value between `start` and `end` at which the test's power is POWER, or NaN."""

    def surplus_power(value: float) -> float:
        batches = zip(runs_at(value), baseline, strict=True)
        is_significant = [test(first, second) < alpha for first, second in batches]
        return float(np.mean(is_significant) - POWER)

    if surplus_power(end) > 0:
        return float(optimize.bisect(surplus_power, start, end, xtol=5e-4))
    return math.nan


def _finding(
    study: Study, runs: pd.DataFrame, baseline: str, sizes: tuple[int, int], alpha: float
) -> str:
    """What one comparison can show, given the earlier runs on its task."""
    if study.measure == "solved" and len(runs):
        return _finding_for_solved(runs, baseline, sizes, alpha)
    degrees_of_freedom = len(runs) - runs["condition"].nunique()
    if degrees_of_freedom < 1:
        return "unknown: no condition has two earlier runs"
    if not min(sizes):
        return "nothing: they share no seed"
    values = runs[study.measure]
    residuals = values - values.groupby(runs["condition"]).transform("mean")
    deviation = math.sqrt((residuals**2).sum() / degrees_of_freedom)
    least = least_difference(significance_test(study), deviation, sizes, alpha)
    if math.isnan(least):
        return _NOTHING
    return f"{least:.2g} (standard deviation {deviation:.2g})"


def _finding_for_solved(
    runs: pd.DataFrame, baseline: str, sizes: tuple[int, int], alpha: float
) -> str:
    baseline_runs = runs[runs["condition"] == baseline]
    if baseline_runs.empty:
        baseline_runs = runs
    rate = baseline_runs["solved"].mean()
    other_rates = nearest_rates(rate, sizes, alpha)
    if not other_rates:
        return _NOTHING
    listed = " or ".join(f"{other_rate:.0%}" for other_rate in other_rates)
    return f"{listed} solved, against {rate:.0%}"


def _of_pilots(study: Study, pilots: Sequence[PathLike]) -> Results:
    """Earlier runs, each as a result on every task of the study that has its id."""
    table = load_runs(pilots)
    evaluated = table.dropna(subset="success_rate") if "success_rate" in table else table[:0]
    ids = {condition.task: current_id(condition.config.env_name) for condition in study.conditions}
    pilot_ids = evaluated["env_name"].map(current_id)
    by_task = [evaluated[pilot_ids == env_id].assign(task=task) for task, env_id in ids.items()]
    logs = pd.concat(by_task)
    if logs.empty:
        wanted = " or ".join(sorted(set(ids.values())))
        raise InputError(f"--pilot has no evaluated run on {wanted}.")
    logs["run"] = logs.groupby(["task", "run"]).ngroup()
    statuses = logs[["run", "task", "condition", "seed"]].drop_duplicates()
    return Results(study, statuses, logs)
