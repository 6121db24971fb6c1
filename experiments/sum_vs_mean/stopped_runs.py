"""The results of the study one_worker_claims, with the runs that were stopped once solved.

`her study` reports finished runs only. But a run that has reached 90% is solved, whatever would
follow.
"""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from her.study.file import read_study
from her.study.results import Results
from her.study.status import status_of

STUDIES = Path(__file__).resolve().parents[1] / "studies"
NAME = "one_worker_claims"


def claim_results(folder: Path) -> Results:
    """Only the counts of solved runs hold, since the stopped runs have no final success or area."""
    study = read_study(STUDIES / f"{NAME}.toml")
    finished = Results.load(study, folder / NAME)
    logs = [finished.logs]
    for run in study.runs(folder / NAME):
        status = status_of(run)
        if status.state != "unfinished" or status.log.empty:
            continue
        if status.log["success_rate"].max() >= run.condition.level:
            labels = {"task": run.condition.task, "condition": run.condition.name}
            logs.append(status.log.assign(run=run.number, seed=run.seed, **labels))
    # No run goes beyond the budget, and the stopped ones end short of it.
    return Results(replace(study, budget=None), finished.statuses, pd.concat(logs))
