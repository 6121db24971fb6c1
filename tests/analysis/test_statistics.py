"""Intervals and tests: against known values, and by simulation on runs that take off or do not."""

import math

import numpy as np
import pytest
from scipy import stats

from her.analysis import statistics
from her.analysis.statistics import ALPHA
from her.study.power import POWER, least_difference, nearest_rates

TRIALS = 300
FLAT, TAKEN_OFF = (0.0, 0.15), (0.85, 1.0)


def runs_of(rng, count, chance, *, as_counts=False):
    took_off = rng.random(count) < chance
    scores = np.where(took_off, rng.uniform(*TAKEN_OFF, count), rng.uniform(*FLAT, count))
    return 1.0 * took_off if as_counts else scores


def mean_of(chance):
    return chance * np.mean(TAKEN_OFF) + (1 - chance) * np.mean(FLAT)


def coverage(interval, truth):
    rng = np.random.default_rng(0)
    return np.mean([low <= truth <= high for _, low, high in map(interval, [rng] * TRIALS)])


@pytest.fixture
def few_draws(monkeypatch):
    monkeypatch.setattr(statistics, "_DRAWS", 1000)


@pytest.mark.parametrize(("count", "chance"), [(3, 0.5), (5, 0.8), (10, 0.15), (30, 0.9)])
def test_a_bounded_interval_covers_the_mean(few_draws, count, chance):
    covered = coverage(
        lambda rng: statistics.bounded_mean(runs_of(rng, count, chance)), mean_of(chance)
    )
    assert covered >= 0.95


@pytest.mark.parametrize(
    ("count", "first", "second"), [(5, 0.95, 0.75), (5, 0.9, 0.7), (8, 0.5, 0.5), (20, 0.9, 0.1)]
)
def test_a_bounded_interval_covers_the_difference(few_draws, count, first, second):
    def interval(rng):
        return statistics.bounded_difference(runs_of(rng, count, first), runs_of(rng, 5, second))

    assert coverage(interval, mean_of(first) - mean_of(second)) >= 0.95


@pytest.mark.parametrize("chances", [(0.9, 0.9, 0.9), (0.1, 0.5, 0.9, 1.0)])
def test_the_interval_over_tasks_covers_the_interquartile_mean(few_draws, chances):
    many = [runs_of(np.random.default_rng(1), 100_000, chance) for chance in chances]

    def interval(rng):
        sizes = (3, 3, 6, 3)
        return statistics.interquartile_mean([*map(runs_of, [rng] * 4, sizes, chances)])

    assert coverage(interval, stats.trim_mean(np.concatenate(many), 0.25)) >= 0.95


@pytest.mark.parametrize(("solved", "count"), [(0, 5), (3, 8), (9, 10)])
def test_for_counts_the_interval_is_clopper_and_pearsons(solved, count):
    exact = stats.binomtest(solved, count).proportion_ci()
    found = statistics.bounded_mean(1.0 * (np.arange(count) < solved))
    assert found == pytest.approx((solved / count, *exact), abs=0.01)


def test_each_task_weighs_the_same_in_the_interquartile_mean():
    by_task = [np.array([0, 0.2]), np.array([0.6, 0.6, 0.6, 1, 1, 1])]
    assert statistics.interquartile_mean(by_task).mean == pytest.approx((0.2 + 0.6) / 2)


@pytest.mark.parametrize(("sizes", "tolerance"), [((3, 3), 0), ((4, 7), 0), ((9, 10), 0.015)])
def test_the_permutation_test_agrees_with_scipys(sizes, tolerance):
    pair = [np.random.default_rng(size).random(size) + 0.1 * at for at, size in enumerate(sizes)]
    exact = stats.permutation_test(
        pair,
        lambda first, second, axis: abs(first.mean(axis) - second.mean(axis)),
        alternative="greater",
        n_resamples=np.inf,
    )
    assert statistics.permutation_p(*pair) == pytest.approx(exact.pvalue, abs=tolerance + 1e-12)


def test_fishers_test_rarely_tells_equal_conditions_apart():
    rng = np.random.default_rng(0)
    pair = [runs_of(rng, (2000, count), 0.6, as_counts=True) for count in (8, 12)]
    assert 0 < np.mean(statistics.fisher_p(*pair) < ALPHA) <= ALPHA


@pytest.mark.parametrize(("count", "chance"), [(2, 0.5), (5, 0.5), (5, 0.9), (8, 0.2), (20, 0.7)])
@pytest.mark.parametrize("as_counts", [False, True])
def test_the_default_test_holds_its_error_rate_over_three_comparisons(count, chance, as_counts):
    rng, trials = np.random.default_rng(0), 1000
    base, *others = runs_of(rng, (4, trials, count), chance, as_counts=as_counts)
    p_values = np.transpose([statistics.permutation_p(other, base) for other in others])
    false_findings = sum(statistics.holm(row).min() < ALPHA for row in p_values)
    assert false_findings <= stats.binom.ppf(0.99, trials, ALPHA)


@pytest.mark.parametrize(("shift", "least", "most"), [(0, 0.9, 1), (0.1, 0, ALPHA)])
def test_ten_steady_seeds_show_no_difference_unless_there_is_one(shift, least, most):
    pairs = runs_of(np.random.default_rng(0), (TRIALS, 2, 10), 1)
    p_values = [
        statistics.equivalence_p(statistics.permutation_p, first - shift, second, 0.1)
        for first, second in pairs
    ]
    assert least <= np.mean(np.less(p_values, ALPHA)) <= most


def test_holms_correction_counts_a_comparison_that_has_no_runs_yet():
    corrected = statistics.holm(np.array([0.04, math.nan, 0.01, 0.012]))
    assert list(corrected) == pytest.approx([0.08, math.nan, 0.04, 0.04], nan_ok=True)


@pytest.mark.parametrize(
    ("test", "sizes"),
    [
        (statistics.permutation_p, (4, 4)),
        (statistics.permutation_p, (5, 8)),
        (statistics.paired_p, (4, 4)),
    ],
)
def test_the_least_difference_is_found_as_often_as_is_said(test, sizes):
    rng, gap = np.random.default_rng(1), least_difference(test, 0.1, sizes, ALPHA)
    first, second = rng.normal(gap, 0.1, (4000, sizes[0])), rng.normal(0, 0.1, (4000, sizes[1]))
    assert np.mean(test(first, second) < ALPHA) == pytest.approx(POWER, abs=0.03)


def test_five_seeds_tell_all_solved_only_from_nearly_none():
    # 0 or 1 of 5 against 5 of 5 is significant, and at a share of 0.16 that has a chance of 0.82.
    assert nearest_rates(1.0, (5, 5), 0.05) == pytest.approx([0.165], abs=0.015)
    assert nearest_rates(1.0, (3, 3), 0.05) == []
