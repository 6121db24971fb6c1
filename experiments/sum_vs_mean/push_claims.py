"""Prints one report for the two studies of 600,000 steps on Push, with the gaps between them.

python experiments/sum_vs_mean/push_claims.py experiments/results [--solved-by 100000]
"""

import argparse
import dataclasses
from pathlib import Path

import pandas as pd

from her.base.errors import InputError
from her.study.file import read_study
from her.study.plan import Budget
from her.study.report import markdown
from her.study.results import Results

STUDIES = Path(__file__).resolve().parents[1] / "studies"
NAMES = ("sum_vs_mean", "single_process")
# As the head of single_process.toml lays down: claim A, and the theory.
ACROSS_STUDIES = (("as-is", "sum"), ("both-doubled", "mean"))


def push_results(folder: Path) -> Results:
    two_workers, one_worker = (
        Results.load(read_study(STUDIES / f"{name}.toml"), folder / name) for name in NAMES
    )
    study = dataclasses.replace(
        two_workers.study,
        name=" and ".join(NAMES),
        conditions=two_workers.study.conditions + one_worker.study.conditions,
        comparisons=two_workers.study.comparisons + one_worker.study.comparisons + ACROSS_STUDIES,
    )
    return Results(
        study,
        _joined(two_workers.statuses, one_worker.statuses, len(two_workers.statuses)),
        _joined(two_workers.logs, one_worker.logs, len(two_workers.statuses)),
        {**two_workers.in_use, **one_worker.in_use},
    )


def solved_by(results: Results, updates: int) -> Results:
    """The same runs, read as the claims were made and not as their study files say."""
    budget = Budget("updates", updates)
    study = dataclasses.replace(
        results.study, measure="solved", budget=budget, is_paired=False, is_corrected=True
    )
    return dataclasses.replace(results, study=study)


def _joined(first: pd.DataFrame, second: pd.DataFrame, runs_in_first: int) -> pd.DataFrame:
    """Each study numbers its runs from 0."""
    if second.empty:
        return first
    return pd.concat([first, second.assign(run=second["run"] + runs_in_first)], ignore_index=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the one above the studies' own, such as runs")
    parser.add_argument("--solved-by", type=int, metavar="UPDATES", help="in place of the area")
    given = parser.parse_args()
    folder = given.folder
    if not any((folder / name).is_dir() for name in NAMES):
        parser.error(f"{folder} holds neither {' nor '.join(NAMES)}.")
    try:
        results = push_results(folder)
        if given.solved_by is not None:
            results = solved_by(results, given.solved_by)
        print(markdown(results), end="")
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
