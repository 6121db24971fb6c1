"""Prints the verdicts of the study one_worker_claims, and counts the runs that were stopped solved.

python experiments/one_worker_report.py [FOLDER]

FOLDER holds the study, and is experiments/results by default. `her study` reports finished runs
only. But a run that has reached 90% is solved, whatever would follow.
"""

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

from her.study.file import read_study
from her.study.results import Results
from her.study.status import status_of

HERE, NAME = Path(__file__).parent, "one_worker_claims"


def claim_results(folder: Path) -> Results:
    """Only the counts of solved runs hold, since the stopped runs have no final success or area."""
    study = read_study(HERE / f"studies/{NAME}.toml")
    finished = Results.load(study, folder / NAME)
    logs = [finished.logs]
    for run in study.runs(folder / NAME):
        state, _, log, *_ = status_of(run)
        task, name = run.condition.task, run.condition.name
        if state == "unfinished" and len(log) and log["success_rate"].max() >= study.levels[task]:
            logs.append(log.assign(run=run.number, task=task, condition=name, seed=run.seed))
    # No run goes beyond the budget, and the stopped ones end short of it.
    return Results(replace(study, budget=None), finished.statuses, pd.concat(logs))


if __name__ == "__main__":
    results = claim_results(Path(sys.argv[1]) if sys.argv[1:] else HERE / "results")
    solved = ["solved", "solved_low", "solved_high"]
    for table in (
        results.conditions[["condition", "seeds", *solved]],
        results.differences[["condition", "minus", *solved, "p", "verdict"]],
    ):
        print(table.round(3).to_string(index=False), end="\n\n")
