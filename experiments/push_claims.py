"""Prints one report for the two studies on Push, with the differences between them.

python experiments/push_claims.py experiments/results
"""

import argparse
import dataclasses
from pathlib import Path

import pandas as pd

from her.base.errors import InputError
from her.study.file import read_study
from her.study.report import markdown
from her.study.results import Results

STUDIES = Path(__file__).parent / "studies"
NAMES = ("sum_vs_mean", "single_process")
# As the head of single_process.toml lays down: claim A, and the theory.
ACROSS_STUDIES = (("as-is", "sum"), ("both-doubled", "mean"))


def push_results(folder: Path) -> Results:
    two, one = (Results.load(read_study(STUDIES / f"{name}.toml"), folder / name) for name in NAMES)
    study = dataclasses.replace(
        two.study,
        name=" and ".join(NAMES),
        conditions=two.study.conditions + one.study.conditions,
        comparisons=two.study.comparisons + one.study.comparisons + ACROSS_STUDIES,
    )
    return Results(
        study,
        _joined(two.statuses, one.statuses, len(two.statuses)),
        _joined(two.logs, one.logs, len(two.statuses)),
    )


def _joined(first: pd.DataFrame, second: pd.DataFrame, runs_in_first: int) -> pd.DataFrame:
    """Each study numbers its runs from 0."""
    if second.empty:
        return first
    return pd.concat([first, second.assign(run=second["run"] + runs_in_first)], ignore_index=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the one above the studies' own, such as runs")
    folder = parser.parse_args().folder
    if not any((folder / name).is_dir() for name in NAMES):
        parser.error(f"{folder} holds neither {' nor '.join(NAMES)}.")
    try:
        print(markdown(push_results(folder)), end="")
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
