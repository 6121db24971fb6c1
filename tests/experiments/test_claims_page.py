"""The tables of the page on the sum and the mean follow from the committed logs."""

import re
import runpy

import pytest
from committed_studies import RESULTS, results_of
from support import ROOT

PAGE = (ROOT / "docs/results/sum-vs-mean.md").read_text()


def row_of(name, section):
    text = re.search(rf"^## {section}\n(.*?)^## ", PAGE, re.DOTALL | re.MULTILINE)[1]
    line = next(one for one in text.splitlines() if one.startswith(f"| `{name}` |"))
    return [cell.strip(" `") for cell in line.strip("|").split("|")]


def dead_units_of(study, condition):
    lines = (RESULTS / "dead_units.txt").read_text().splitlines()
    own = [one.split(":")[1] for one in lines if re.match(f"runs/({study})/{condition}/", one)]
    counts = sorted(sum(map(int, one.split(","))) for one in own)
    return " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]])))


@pytest.mark.parametrize("study", ["one_worker_claims", "large_batch"])
def test_the_counts_of_solved_runs(study):
    results = results_of(study)
    conditions = results.conditions.query("seeds > 0")
    assert len(conditions)
    for one in conditions.itertuples():
        finals = results.runs.loc[results.runs["condition"] == one.condition, "final"].dropna()
        assert row_of(one.condition, "One worker")[1:4] == [
            f"{one.solved} of {one.seeds} [{one.solved_low:.2f}, {one.solved_high:.2f}]",
            ", ".join(f"{final:.2f}" for final in finals),
            dead_units_of(study, one.condition),
        ]


@pytest.fixture(scope="module")
def claims():
    return runpy.run_path(ROOT / "experiments/one_worker_report.py")["claim_results"](RESULTS)


def test_the_runs_that_were_stopped_once_solved_count(claims):
    four = claims.conditions.set_index("condition").loc["four-workers"]
    count = f"{four.solved:.0f} of 5 [{four.solved_low:.2f}, {four.solved_high:.2f}]"
    assert (four.seeds, row_of("four-workers", "One worker")[1]) == (5, count)


def test_the_gaps_in_the_share_of_solved_runs(claims):
    assert len(claims.differences) == 5
    for one in claims.differences.itertuples():
        gap = f"{one.solved:z.2f} [{one.solved_low:z.2f}, {one.solved_high:z.2f}]"
        cells = f"`{one.condition}` | `{one.minus}` | {gap} | {one.p:.3f} | {one.verdict}"
        assert f"| {cells} |" in PAGE


@pytest.mark.parametrize(
    ("study", "count", "suffix"), [("fast_sum_vs_mean", 3, ""), ("high_epsilon", 1, ", repeated")]
)
def test_the_gaps_between_the_sum_and_the_mean(study, count, suffix):
    differences = results_of(study).differences
    assert len(differences) == count
    for one in differences.itertuples():
        gap = f"{one.area:z.3f} [{one.area_low:z.3f}, {one.area_high:z.3f}]"
        expected = [one.minus + suffix, str(one.seeds), gap, one.verdict]
        assert row_of(one.condition + suffix, "Sum and mean")[1:] == expected


@pytest.fixture(scope="module")
def rates():
    return results_of("fast_rates")


@pytest.mark.parametrize("workers", [1, 2, 4, 8, 19])
def test_the_rates(rates, workers):
    plain = rates.conditions.set_index("condition").loc[f"none-{workers}"]
    expected = [f"{plain.solved:.0f} of {plain.seeds:.0f}", f"{plain.area_by_updates:.2f}"]
    for one in rates.differences.query(f"minus == 'none-{workers}'").itertuples():
        low, high = one.area_by_updates_low, one.area_by_updates_high
        expected.append(f"{one.area_by_updates:z.2f} [{low:z.2f}, {high:z.2f}], {one.verdict}")
    row = row_of(f"none-{workers}", "Which learning rate for N workers")
    assert [cell for cell in row[1:] if cell] == expected


def test_the_long_runs():
    script = runpy.run_path(ROOT / "experiments/push_claims.py")
    whole = script["push_results"](RESULTS)
    early = script["solved_by"](whole, 100_000)
    assert len(whole.conditions) == 8
    for one, solved in zip(whole.conditions.itertuples(), early.conditions["solved"], strict=True):
        assert row_of(one.condition, "Longer runs")[2:] == [
            f"{solved} of {one.seeds}",
            str(one.solved),
            f"{one.area:.2f}",
            dead_units_of("sum_vs_mean|single_process", one.condition),
        ]
