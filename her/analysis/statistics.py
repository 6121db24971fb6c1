"""Intervals and tests for measures from 0 to 1. Runs often either take off or stay flat.

A t interval then misses the truth whenever all seeds happen to go one way. The bounded intervals
allow for that: they reweight the runs at random, together with one more at the worst end. For
counts this is the exact binomial interval.

A test takes two arrays with the runs along their last axis, and gives two-sided p-values.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, SupportsFloat

import numpy as np
from scipy import stats

from her.base.arrays import Array

Test = Callable[[Array, Array], Array]

ALPHA = 0.05
_DRAWS = 20_000
_MOST_SPLITS = 10_000
_ROUNDING = 1e-12


class Interval(NamedTuple):
    """An estimate and its 95% interval. What too few runs cannot give is NaN."""

    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan


def are_known(*samples: Array) -> bool:
    return all(len(values) and np.isfinite(values).all() for values in samples)


def bounded_mean(values: Array) -> Interval:
    if not are_known(values):
        return Interval()
    lows, highs = _mean_draws(values, np.random.default_rng(0))
    return _between(np.mean(values), lows, highs)


def bounded_difference(first: Array, second: Array) -> Interval:
    """The difference between the means of two independent sets of runs."""
    rng = np.random.default_rng(0)
    first_lows, first_highs = _mean_draws(first, rng)
    second_lows, second_highs = _mean_draws(second, rng)
    difference = np.mean(first) - np.mean(second)
    return _between(difference, first_lows - second_highs, first_highs - second_lows)


def paired_difference(first: Array, second: Array) -> Interval:
    """The t interval, which assumes that the differences are normally distributed."""
    gaps = first - second
    if np.ptp(gaps) < _ROUNDING:
        return Interval(float(np.mean(gaps)))
    low, high = stats.ttest_1samp(gaps, 0).confidence_interval(1 - ALPHA)
    return Interval(float(np.mean(gaps)), max(low, -1), min(high, 1))


def interquartile_mean(by_task: Sequence[Array]) -> Interval:
    """The mean of the middle half of all runs. Each task weighs the same, whatever its seeds."""
    if not are_known(*by_task):
        return Interval()
    values = np.concatenate(by_task)
    fewest_runs = min(map(len, by_task))
    weights = np.concatenate([np.full(len(runs), fewest_runs / len(runs)) for runs in by_task])
    estimate = _middle_half(values, weights[None])[0]
    # The last weight of each draw belongs to one more run, at 0 or at 1.
    drawn_weights = np.random.default_rng(0).gamma([*weights, 1], size=(_DRAWS, len(values) + 1))
    lows = _middle_half(np.append(values, 0), drawn_weights)
    highs = _middle_half(np.append(values, 1), drawn_weights)
    return _between(estimate, lows, highs)


def permutation_p(first: Array, second: Array) -> Array:
    """SciPy's test is too slow to repeat thousands of times, as a simulation of its power does."""
    pooled = np.concatenate([first, second], -1)
    gaps = np.abs(pooled @ _splits(first.shape[-1], second.shape[-1]))
    observed_gap = gaps[..., :1]
    return np.asarray(np.mean(gaps >= observed_gap - _ROUNDING, axis=-1))


def fisher_p(first: Array, second: Array) -> Array:
    """Fisher's exact test, for runs that are 1 if they solved the task and otherwise 0."""
    first_solved = first.sum(-1).astype(int)
    first_unsolved = first.shape[-1] - first_solved
    second_solved = second.sum(-1).astype(int)
    second_unsolved = second.shape[-1] - second_solved
    return np.asarray(_fisher_p(first_solved, first_unsolved, second_solved, second_unsolved))


def paired_p(first: Array, second: Array) -> Array:
    """The t test. Equal differences have no variance, so they get the sign test."""
    gaps = first - second
    if np.ptp(gaps, axis=-1).max() < _ROUNDING:
        return np.where(np.abs(gaps[..., 0]) < _ROUNDING, 1, 0.5 ** (gaps.shape[-1] - 1))
    return np.asarray(stats.ttest_1samp(gaps, 0, axis=-1).pvalue)


def equivalence_p(test: Test, first: Array, second: Array, margin: float) -> float:
    """Small if the test rules out a shift by the margin in each direction."""
    if abs(first.mean() - second.mean()) >= margin:
        return 1.0
    return float(max(test(first + margin, second), test(first - margin, second)))


def holm(p_values: Array) -> Array:
    """Holm's correction. A comparison that has no p-value yet still counts."""
    order = np.argsort(p_values)  # NaN comes last.
    factors = np.arange(len(order), 0, -1)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * factors)
    return corrected.clip(max=1)


@np.vectorize
@functools.cache
def _fisher_p(*counts: int) -> float:
    return float(stats.fisher_exact([counts[:2], counts[2:]]).pvalue)


@functools.lru_cache(maxsize=4)
def _splits(first: int, second: int) -> Array:
    """A column of weights for each split into two groups, starting with the observed one."""
    runs = np.arange(first + second)
    if math.comb(len(runs), first) <= _MOST_SPLITS:
        is_first = [np.isin(runs, group) for group in itertools.combinations(runs, first)]
    else:
        rng = np.random.default_rng(0)
        is_first = [runs < first]
        for _ in range(_MOST_SPLITS - 1):
            is_first.append(rng.permutation(runs) < first)
    return np.where(is_first, 1 / first, -1 / second).T


def _mean_draws(values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Means under random weights, with one more run at 0, and with one more at 1."""
    levels, counts = np.unique(values, return_counts=True)
    weights = rng.dirichlet([*counts, 1], _DRAWS)
    low = weights[:, :-1] @ levels
    return low, low + weights[:, -1]


def _middle_half(values: Array, weights: Array) -> Array:
    """For each row of weights, the mean between the quartiles."""
    order = np.argsort(values)
    fractions = weights[:, order].cumsum(axis=1) / weights.sum(axis=1, keepdims=True)
    middle_weights = 2 * np.diff(fractions.clip(0.25, 0.75), prepend=0.25)
    means: Array = middle_weights @ values[order]
    return means


def _between(estimate: SupportsFloat, lows: Array, highs: Array) -> Interval:
    low = np.quantile(lows, ALPHA / 2)
    high = np.quantile(highs, 1 - ALPHA / 2)
    return Interval(float(estimate), float(low), float(high))
