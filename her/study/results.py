"""The numbers of a study: tables of runs, of conditions, of differences and over tasks."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from her.analysis import statistics
from her.analysis.measures import area, first_success, success_at
from her.analysis.statistics import ALPHA, Interval
from her.base.errors import InputError
from her.study.plan import PlannedRun, Study
from her.study.status import status_of
from her.study.versions import require_one_version

TO_SOLVE = {"steps": "env_steps", "updates": "updates", "seconds": "wall_time"}
AREAS = {"area": "env_steps", "area_by_updates": "updates"}
SHARES = ("final", *AREAS, "time", "solved")  # each from 0 to 1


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
        if study.budget:
            ends |= {(task, study.budget.column): study.budget.amount for task in study.levels}
        for (labels, one), x in itertools.product(found, TO_SOLVE.values()):
            if len(one.log):
                ends[labels["task"], x] = max(ends[labels["task"], x], one.log[x].max())
        for labels, one in found:
            if one.state == "failed":
                own_ends = {x: ends[labels["task"], x] for x in TO_SOLVE.values()}
                logs.append(_without_success_to_the_end(one.log, own_ends).assign(**labels))
        return cls(study, pd.DataFrame(rows), pd.concat(logs) if logs else pd.DataFrame())

    def range_of(self, task: str, x: str) -> tuple[float, float]:
        """From the latest first test of its runs to the earliest end."""
        logs = [log for _, log in self.logs[self.logs["task"] == task].groupby("run")]
        return max(log[x].min() for log in logs), min(self._end_of(log, x) for log in logs)

    @cached_property
    def runs(self) -> pd.DataFrame:
        ranges = {
            (task, x): self.range_of(task, x)
            for task in self.logs["task"].unique()
            for x in AREAS.values()
        }
        rows, clock = [], self.study.budget.column if self.study.budget else "env_steps"
        for (run, task), log in self.logs.groupby(["run", "task"]):
            end, level = self._end_of(log, clock), self.study.levels[task]
            tests = log[log[clock] <= end]
            solved_at, span = first_success(tests, level, clock), ranges[task, clock][1]
            rows.append(
                {
                    "run": run,
                    **{name: first_success(tests, level, x) for name, x in TO_SOLVE.items()},
                    "final": success_at(log, clock, end),
                    **{name: area(log, x, *ranges[task, x]) for name, x in AREAS.items()},
                    "time": solved_at / span if solved_at < span else 1.0,
                    "solved": float(np.isfinite(solved_at)),
                }
            )
        return self.statuses.merge(pd.DataFrame(rows), how="left", on="run")

    @cached_property
    def conditions(self) -> pd.DataFrame:
        """A run that never solved the task took infinitely long, and so counts in the medians."""
        rows = []
        for name, runs in self.runs.groupby("condition", sort=False):
            counted = self._counted[name]
            means = {one: statistics.bounded_mean(counted[one].to_numpy()) for one in SHARES}
            rows.append(
                {
                    "condition": name,
                    "seeds": len(counted),
                    "failed": int((runs["status"] == "failed").sum()),
                    **{measure: counted[measure].median() for measure in TO_SOLVE},
                    **_columns(means),
                    "solved": int(counted["solved"].sum()),  # its interval is of the share
                }
            )
        return pd.DataFrame(rows)

    @cached_property
    def differences(self) -> pd.DataFrame:
        study = self.study
        compare = _paired if study.is_paired else _unpaired
        found = [
            compare(self._counted[first], self._counted[second], study.measure)
            for first, second in study.comparisons
        ]
        p_values = np.array([p for *_, p in found])
        p_values = statistics.holm(p_values) if study.is_corrected else p_values
        return pd.DataFrame(
            {"condition": first, "minus": second, **counts, **_columns(gaps), "p": p}
            | {"verdict": gaps[study.measure].verdict(study.margin, p < ALPHA)}
            for (first, second), (counts, gaps, _), p in zip(
                study.comparisons, found, p_values, strict=True
            )
        )

    @cached_property
    def overall(self) -> pd.DataFrame:
        """Interquartile means, for what has runs on several tasks."""
        by_method: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
        for one in self.study.conditions:
            if len(counted := self._counted[one.name]):
                by_method[one.method][one.task] = counted
        return pd.DataFrame(
            {"condition": method, "tasks": ", ".join(tasks), "runs": sum(map(len, tasks.values()))}
            | _columns(
                {
                    name: statistics.interquartile_mean(
                        [one[name].to_numpy() for one in tasks.values()]
                    )
                    for name in SHARES
                    if name != "solved"
                }
            )
            for method, tasks in by_method.items()
            if len(tasks) > 1
        )

    @cached_property
    def _counted(self) -> dict[str, pd.DataFrame]:
        groups = self.runs.groupby("condition")
        return {name: runs.dropna(subset="solved").set_index("seed") for name, runs in groups}

    def _end_of(self, log: pd.DataFrame, x: str) -> float:
        """Where the run, or the budget, ends."""
        if self.study.budget is None:
            return float(log[x].max())
        column, amount = self.study.budget
        first, last = log[column].min(), log[column].max()
        if not first <= amount <= last:
            raise InputError(
                f"The budget of {amount:,} {column} lies outside the tests of "
                f"{log['condition'].iloc[0]!r}, which go from {first:,.0f} to {last:,.0f}."
            )
        return amount if x == column else float(np.interp(amount, log[column], log[x]))


_Compared = tuple[dict[str, int], dict[str, Interval], float]  # counts, differences, p-value


def _paired(first: pd.DataFrame, second: pd.DataFrame, measure: str) -> _Compared:
    """By seed: two conditions share a seed's first weights and its episodes' starts."""
    gaps = (first[list(SHARES)] - second[list(SHARES)]).dropna(subset="solved")
    found = {name: statistics.paired_difference(gaps[name].to_numpy()) for name in SHARES}
    return {"seeds": len(gaps)}, {name: gap for name, (gap, _) in found.items()}, found[measure][1]


def _unpaired(first: pd.DataFrame, second: pd.DataFrame, measure: str) -> _Compared:
    pairs = {name: (first[name].to_numpy(), second[name].to_numpy()) for name in SHARES}
    gaps = {name: statistics.bounded_difference(*pair) for name, pair in pairs.items()}
    return (
        {"seeds": len(first), "against": len(second)},
        gaps,
        statistics.unpaired_p(*pairs[measure]),
    )


def _labels(run: PlannedRun) -> dict[str, Any]:
    condition = run.condition
    return {
        "run": run.number,
        "task": condition.task,
        "condition": condition.name,
        "seed": run.seed,
    }


def _without_success_to_the_end(log: pd.DataFrame, ends: dict[str, float]) -> pd.DataFrame:
    """Leaving out a run that diverged would flatter its condition."""
    zeros = {"success_rate": [0.0, 0.0]}
    for x, end in ends.items():
        failed_at = np.nextafter(log[x].max(), np.inf) if len(log) else 0
        zeros[x] = [failed_at, max(failed_at, end)]
    return pd.concat([log, pd.DataFrame(zeros)]) if len(log) else pd.DataFrame(zeros)


def _columns(intervals: dict[str, Interval]) -> dict[str, float]:
    return {
        name + suffix: value
        for name, interval in intervals.items()
        for suffix, value in zip(("", "_low", "_high"), interval, strict=True)
    }
