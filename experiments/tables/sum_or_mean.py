"""The tables of docs/results/sum-vs-mean.md."""

from pathlib import Path

import pandas as pd
from sum_vs_mean.push_claims import push_results, solved_by
from sum_vs_mean.stopped_runs import claim_results

import her
from her.study.results import Results
from tables.cells import bounds, interval, listed, span, table
from tables.logs import existing, results_of, results_so_far

CLAIMED_UPDATES = 100_000  # the 50 epochs for which the claims were made
LONGER_RUNS = {
    "sum": "2 workers",
    "mean": "2 workers",
    "mean-linear": "twice the learning rate",
    "as-is": "1 worker",
    "batch-doubled": "1 worker",
    "episodes-doubled": "1 worker",
    "both-doubled": "1 worker",
    "lower-rate": "1 worker, 0.0003",
}
OPTIMISERS = {"adam": "Adam", "sgd": "SGD"}
EMPHASIS = {"no difference": "", "not decided": "*", "lower": "**", "higher": "**"}


def one_worker(folder: Path) -> str:
    finished = results_so_far("one_worker_claims", folder)
    large_batch = results_of("large_batch", folder)
    rows = []
    # A run that was stopped counts as solved, but has no success at the end.
    for counted, whole in ((claim_results(folder), finished), (large_batch, large_batch)):
        for _, row in counted.conditions.query("seeds > 0").iterrows():
            name = row["condition"]
            finals = whole.runs.loc[whole.runs["condition"] == name, "final"].dropna()
            solved = f"{_solved(row)} {bounds(row, 'solved', 2)}"
            dead = _dead_units(folder, [counted.study.name], name)
            rows.append([f"`{name}`", solved, listed(finals, ".2f"), dead])
    return table(["condition", "solved", "success at the end", "dead units"], rows)


def one_worker_gaps(folder: Path) -> str:
    results_so_far("one_worker_claims", folder)  # refuses a folder with no runs
    rows = [
        [*_pair(gap), interval(gap, "solved", 2), f"{gap['p']:.3f}", gap["verdict"]]
        for _, gap in claim_results(folder).differences.iterrows()
    ]
    return table(["condition", "minus", "gap in the fraction solved", "p", "verdict"], rows)


def adam_steps(folder: Path) -> str:
    steps = pd.read_csv(existing(folder / "adam_steps.csv"))
    rows = [
        [network, len(gaps), f"{gaps.median():.1%}", f"{gaps.max():.1%}"]
        for network, gaps in steps.groupby("network")["gap_of_whole_step"]
    ]
    return table(["network", "checkpoints", "median gap between the steps", "largest gap"], rows)


def sum_and_mean(folder: Path) -> str:
    return _gaps_in_area(results_of("fast_sum_vs_mean", folder))


def high_epsilon(folder: Path) -> str:
    return _gaps_in_area(results_of("high_epsilon", folder))


def learning_rates(folder: Path) -> str:
    results = results_of("fast_rates", folder)
    rows = []
    for _, row in results.conditions.iterrows():
        name = row["condition"]
        if not name.startswith("none-"):
            continue
        gaps = results.differences[results.differences["minus"] == name]
        scaled = [
            f"{interval(gap, 'area_by_updates', 2)}, {gap['verdict']}" for _, gap in gaps.iterrows()
        ]
        rows.append([f"`{name}`", _solved(row), f"{row['area_by_updates']:.2f}", *scaled])
    return table(["condition", "solved by then", "area", "times √N", "times N"], rows)


def longer_runs(folder: Path) -> str:
    studies = ["sum_vs_mean", "single_process"]
    if not all((folder / study).is_dir() for study in studies):
        raise her.InputError(f"{folder} needs both {' and '.join(studies)}.")
    whole = push_results(folder)
    if whole.logs.empty:
        raise her.InputError(f"{folder} has no finished run of {' or '.join(studies)}.")
    early = solved_by(whole, CLAIMED_UPDATES).conditions.set_index("condition")
    rows = []
    for _, row in whole.conditions.query("seeds > 0").iterrows():
        name = row["condition"]
        scores = [_solved(early.loc[name]), row["solved"], f"{row['area']:.2f}"]
        rows.append([f"`{name}`", LONGER_RUNS[name], *scores, _dead_units(folder, studies, name)])
    return table(["condition", "is", "solved", "by the end", "area", "dead units"], rows)


def reach(folder: Path) -> str:
    results = results_of("sum_vs_mean_reach", folder)
    rows = []
    for _, row in results.conditions.iterrows():
        optimiser, workers, reduction = row["condition"].split("-", 2)
        if reduction != "sum":
            continue
        gaps = results.differences[results.differences["minus"] == row["condition"]]
        means = [_marked_by_verdict(gap) for _, gap in gaps.iterrows()]
        rows.append([OPTIMISERS[optimiser], workers, f"{row['area']:.3f}", *means])
    kinds = ["mean", "mean with √N scaling", "mean with linear scaling"]
    header = ["optimiser", "workers", "the sum's area", *(f"{kind}, minus sum" for kind in kinds)]
    return table(header, rows)


def _gaps_in_area(results: Results) -> str:
    rows = [
        [*_pair(gap), gap["seeds"], interval(gap, "area", 3), gap["verdict"]]
        for _, gap in results.differences.iterrows()
    ]
    return table(["condition", "minus", "seeds", "area", "verdict"], rows)


def _pair(gap: pd.Series) -> list[str]:
    return [f"`{gap['condition']}`", f"`{gap['minus']}`"]


def _solved(row: pd.Series) -> str:
    return f"{row['solved']:.0f} of {row['seeds']:.0f}"


def _marked_by_verdict(gap: pd.Series) -> str:
    mark = EMPHASIS[gap["verdict"]]
    return f"{mark}{interval(gap, 'area', 3)}{mark}"


def _dead_units(folder: Path, studies: list[str], condition: str) -> str:
    """The range of the counts that dead_units.py printed for the runs of a condition."""
    totals = []
    for line in existing(folder / "dead_units.txt").read_text("utf-8").splitlines():
        run, _, layers = line.rpartition(": ")
        study, name, _seed = Path(run).parts[-3:]
        if study in studies and name == condition:
            totals.append(sum(map(int, layers.split(","))))
    return span(totals, "d")


TABLES = [
    one_worker,
    one_worker_gaps,
    adam_steps,
    sum_and_mean,
    high_epsilon,
    learning_rates,
    longer_runs,
    reach,
]
