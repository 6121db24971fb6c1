"""The numbers of a study: a table of runs, one of conditions, and one of differences."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from her.analysis.measures import Interval, area, common_range, first_success
from her.base.ids import current_id
from her.study.plan import PlannedRun, Study
from her.study.status import status_of
from her.study.versions import require_one_version

TO_SOLVE = {"steps": "env_steps", "updates": "updates", "seconds": "wall_time"}
AREAS = {"area": "env_steps", "area_by_updates": "updates"}
SHARES = ("final", *AREAS)


@dataclass(frozen=True)
class Results:
    """A run that diverged counts, with no success from then on. An unfinished one does not."""

    study: Study
    statuses: pd.DataFrame  # a row for each run
    logs: pd.DataFrame  # a row for each epoch of the runs that count

    @classmethod
    def load(cls, study: Study, folder: Path) -> "Results":
        runs = study.runs(folder)
        found = [(_labels(run), status_of(run)) for run in runs]
        require_one_version(runs)
        rows = [{**labels, "status": one.state, "cause": one.cause} for labels, one in found]
        logs = [one.log.assign(**labels) for labels, one in found if one.state == "done"]
        ends: dict[tuple[str, str], float] = defaultdict(float)  # of each task's longest logs
        for (labels, one), x in itertools.product(found, TO_SOLVE.values()):
            if len(one.log):
                ends[labels["task"], x] = max(ends[labels["task"], x], one.log[x].max())
        for labels, one in found:
            if one.state == "failed":
                own_ends = {x: ends[labels["task"], x] for x in TO_SOLVE.values()}
                logs.append(_without_success_to_the_end(one.log, own_ends).assign(**labels))
        return cls(study, pd.DataFrame(rows), pd.concat(logs) if logs else pd.DataFrame())

    def range_of(self, task: str, x: str) -> tuple[float, float]:
        of_task = self.logs[self.logs["task"] == task]
        return common_range((log for _, log in of_task.groupby("run")), x)

    @cached_property
    def runs(self) -> pd.DataFrame:
        ranges = {
            (task, x): self.range_of(task, x)
            for task in self.logs["task"].unique()
            for x in AREAS.values()
        }
        level, rows = self.study.level, []
        for (run, task), log in self.logs.groupby(["run", "task"]):
            rows.append(
                {
                    "run": run,
                    **{name: first_success(log, level, x) for name, x in TO_SOLVE.items()},
                    "final": log["success_rate"].iloc[-1],
                    **{name: area(log, x, *ranges[task, x]) for name, x in AREAS.items()},
                }
            )
        return self.statuses.merge(pd.DataFrame(rows), how="left", on="run")

    @cached_property
    def conditions(self) -> pd.DataFrame:
        """A run that never solved the task took infinitely long, and so counts in the medians."""
        rows = []
        for name, runs in self.runs.groupby("condition", sort=False):
            counted = runs.dropna(subset="final")
            rows.append(
                {
                    "condition": name,
                    "seeds": len(counted),
                    "failed": int((runs["status"] == "failed").sum()),
                    "solved": int(np.isfinite(counted["steps"]).sum()),
                    **{measure: counted[measure].median() for measure in TO_SOLVE},
                    **_intervals(counted),
                }
            )
        return pd.DataFrame(rows)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Paired by seed: two conditions share a seed's first weights and its episodes' starts."""
        by_seed = {
            name: runs.set_index("seed")[list(SHARES)]
            for name, runs in self.runs.groupby("condition")
        }
        rows = []
        for first, second in self.study.comparisons:
            gaps = (by_seed[first] - by_seed[second]).dropna(subset="final")
            verdict = Interval.of(gaps[self.study.measure]).verdict(self.study.margin)
            pair = {"condition": first, "minus": second, "seeds": len(gaps)}
            rows.append({**pair, **_intervals(gaps), "verdict": verdict})
        return pd.DataFrame(rows)


def _labels(run: PlannedRun) -> dict[str, Any]:
    task = current_id(run.condition.config.env_name)
    return {"run": run.number, "task": task, "condition": run.condition.name, "seed": run.seed}


def _without_success_to_the_end(log: pd.DataFrame, ends: dict[str, float]) -> pd.DataFrame:
    """Leaving out a run that diverged would flatter its condition."""
    zeros = {"success_rate": [0.0, 0.0]}
    for x, end in ends.items():
        failed_at = np.nextafter(log[x].max(), np.inf) if len(log) else 0
        zeros[x] = [failed_at, max(failed_at, end)]
    return pd.concat([log, pd.DataFrame(zeros)]) if len(log) else pd.DataFrame(zeros)


def _intervals(runs: pd.DataFrame) -> dict[str, float]:
    return {
        name + suffix: value
        for name in SHARES
        for suffix, value in zip(("", "_low", "_high"), Interval.of(runs[name]), strict=True)
    }
