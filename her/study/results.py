"""The numbers of a study: tables of runs, of conditions, of differences and over tasks."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from her.analysis import statistics
from her.analysis.measures import area, first_success, value_at
from her.analysis.statistics import ALPHA, Interval, Test
from her.base.errors import InputError
from her.study.in_use import InUse, differing, values_in_use
from her.study.plan import Condition, Study
from her.study.status import status_of
from her.study.versions import require_one_version

TO_SOLVE = {"steps": "env_steps", "updates": "updates", "seconds": "wall_time"}
AREAS = {"area": "env_steps", "area_by_updates": "updates"}
SCORES = ("final", *AREAS, "time", "solved")  # each from 0 to 1


def significance_test(study: Study) -> Test:
    if study.is_paired:
        return statistics.paired_p
    return statistics.fisher_p if study.measure == "solved" else statistics.permutation_p


@dataclass(frozen=True)
class Results:
    """A run that diverged counts, with no success from then on. An unfinished one does not."""

    study: Study
    statuses: pd.DataFrame  # a row for each run
    logs: pd.DataFrame  # a row for each epoch of the runs that count
    in_use: InUse = field(default_factory=dict)  # by the runs that have started

    @classmethod
    def load(cls, study: Study, folder: Path) -> "Results":
        found = [(run, status_of(run)) for run in study.runs(folder)]
        require_one_version([run for run, _ in found], with_files=False)
        rows, logs = [], []
        for run, status in found:
            task, name, log = run.condition.task, run.condition.name, status.log
            labels = {"run": run.number, "task": task, "condition": name, "seed": run.seed}
            rows.append({**labels, "status": status.state, "cause": status.cause})
            if not run.condition.is_evaluated:
                continue
            if status.state == "failed":
                others = [one.log for other, one in found if other.condition.task == task]
                log = _without_success_to_the_end(log, others, study, run.config.total_steps)
            if status.state in ("done", "failed"):
                logs.append(log.assign(**labels))
        in_use = values_in_use(run for run, _ in found)
        return cls(study, pd.DataFrame(rows), pd.concat(logs) if logs else pd.DataFrame(), in_use)

    @cached_property
    def differing_values(self) -> dict[str, pd.DataFrame]:
        """For each task on which several conditions have started."""
        by_task: dict[str, list[Condition]] = {}
        for one in self.study.conditions:
            if one.name in self.in_use:
                by_task.setdefault(one.task, []).append(one)
        return {task: differing(own, self.in_use) for task, own in by_task.items() if len(own) > 1}

    @cached_property
    def ranges(self) -> dict[tuple[str, str], tuple[float, float]]:
        """By task and column, from the latest first evaluation of its runs to the earliest end."""
        ranges = {}
        for task, logs in self.logs.groupby("task", sort=False):
            for x in AREAS.values():
                end = min(self._end_of(log, x) for _, log in logs.groupby("run"))
                ranges[task, x] = logs.groupby("run")[x].min().max(), end
        return ranges

    @cached_property
    def runs(self) -> pd.DataFrame:
        rows, clock = [], self.study.budget.column if self.study.budget else "env_steps"
        for (run, task), log in self.logs.groupby(["run", "task"]):
            end, level = self._end_of(log, clock), self.study.levels[task]
            within = log[log[clock] <= end]
            # By steps, the epochs beyond a budget of updates may lie at the place of those within.
            at_end = {x: [self._end_of(log, x)] for x in AREAS.values()}
            final = value_at(log, clock, "success_rate", end)
            curve = pd.concat([within, pd.DataFrame(at_end).assign(success_rate=final)])
            solved_at, span = first_success(within, level, clock), self.ranges[task, clock][1]
            rows.append(
                {
                    "run": run,
                    **{name: first_success(within, level, x) for name, x in TO_SOLVE.items()},
                    "final": final,
                    **{name: area(curve, x, *self.ranges[task, x]) for name, x in AREAS.items()},
                    "time": solved_at / span if solved_at < span else 1.0,
                    "solved": float(np.isfinite(solved_at)),
                }
            )
        return self.statuses.merge(pd.DataFrame(rows), how="left", on="run")

    @cached_property
    def conditions(self) -> pd.DataFrame:
        """A run that never solved the task took infinitely long, and so counts in the medians."""
        return pd.DataFrame(
            {"condition": name, "seeds": len(runs), "failed": sum(runs["status"] == "failed")}
            | dict(runs[list(TO_SOLVE)].median())
            | _columns({one: statistics.bounded_mean(runs[one].to_numpy()) for one in SCORES})
            | {"solved": int(runs["solved"].sum())}  # its interval is of the fraction
            for name, runs in self._counted.items()
        )

    @cached_property
    def differences(self) -> pd.DataFrame:
        table = pd.DataFrame(self._compare(*pair) for pair in self.study.comparisons)
        if table.empty:
            return table
        if self.study.is_corrected:
            for name in ("p", "p_within_margin"):
                table[name] = statistics.holm(table[name].to_numpy())
        gap, low, high = (table[self.study.measure + end] for end in ("", "_low", "_high"))
        is_within = (-self.study.margin < low) & (high < self.study.margin)
        is_equal = is_within if self.study.measure == "solved" else table["p_within_margin"] < ALPHA
        cases = [is_equal, (table["p"] < ALPHA) & (gap > 0), table["p"] < ALPHA]
        verdicts = np.select(cases, ["no difference", "higher", "lower"], "not decided")
        return table.assign(verdict=verdicts)

    @cached_property
    def overall(self) -> pd.DataFrame:
        """Interquartile means, for each condition that has runs on several tasks."""
        methods = {one.name: one.method for one in self.study.conditions}
        counted, rows = pd.concat(self._counted.values(), ignore_index=True), []
        for method, runs in counted.groupby(counted["condition"].map(methods), sort=False):
            tasks = dict(list(runs.groupby("task", sort=False)))
            if len(tasks) > 1:
                means = {
                    name: statistics.interquartile_mean([one[name] for one in tasks.values()])
                    for name in SCORES
                    if name != "solved"
                }
                about = {"condition": method, "tasks": ", ".join(tasks), "runs": len(runs)}
                rows.append(about | _columns(means))
        return pd.DataFrame(rows)

    @cached_property
    def _counted(self) -> dict[str, pd.DataFrame]:
        groups = self.runs.groupby("condition", sort=False)
        return {name: runs.dropna(subset="solved").set_index("seed") for name, runs in groups}

    def _compare(self, name: str, minus: str) -> dict[str, Any]:
        study, first, second = self.study, self._counted[name], self._counted[minus]
        row: dict[str, Any] = {"condition": name, "minus": minus}
        if study.is_paired:
            first, second = first.align(second, "inner", axis=0)
            row, difference = row | {"seeds": len(first)}, statistics.paired_difference
        else:
            row |= {"seeds": len(first), "against": len(second)}
            difference = statistics.bounded_difference
        pairs = {score: (first[score].to_numpy(), second[score].to_numpy()) for score in SCORES}
        known = {score for score, pair in pairs.items() if statistics.are_known(*pair)}
        row |= _columns(
            {one: difference(*pairs[one]) if one in known else Interval() for one in SCORES}
        )
        row |= {"p": math.nan, "p_within_margin": math.nan}
        if study.measure in known:
            test, pair = significance_test(study), pairs[study.measure]
            row["p"] = float(test(*pair))
            if study.measure != "solved":  # a count cannot be shifted, so its interval decides
                row["p_within_margin"] = statistics.equivalence_p(test, *pair, study.margin)
        return row

    def _end_of(self, log: pd.DataFrame, x: str) -> float:
        """Where the run, or the budget, ends."""
        if self.study.budget is None:
            return float(log[x].max())
        column, amount = self.study.budget
        first, last = log[column].min(), log[column].max()
        if not first <= amount <= last:
            raise InputError(
                f"The budget of {amount:,} {column} lies outside the evaluations of "
                f"{log['condition'].iloc[0]!r}, which go from {first:,.0f} to {last:,.0f}. "
                "Change the study's budget, or drop it."
            )
        return amount if x == column else float(value_at(log, column, x, amount))


def _without_success_to_the_end(
    log: pd.DataFrame, others: list[pd.DataFrame], study: Study, total_steps: int | None
) -> pd.DataFrame:
    """Pad a diverged run with zeros, since leaving it out would flatter its condition."""
    zeros = {"success_rate": [0.0, 0.0]}
    for x in TO_SOLVE.values():
        failed_at = np.nextafter(log[x].max(), np.inf) if len(log) else 0
        if x == "env_steps" and total_steps and failed_at > total_steps:
            failed_at = log[x].max()  # it diverged in the updates for its last steps
        budget = study.budget.amount if study.budget and study.budget.column == x else 0
        zeros[x] = [
            failed_at,
            max(failed_at, budget, *(one[x].max() for one in others if len(one))),
        ]
    return pd.concat([log, pd.DataFrame(zeros)]) if len(log) else pd.DataFrame(zeros)


def _columns(intervals: dict[str, Interval]) -> dict[str, float]:
    return {
        name + suffix: value
        for name, interval in intervals.items()
        for suffix, value in zip(("", "_low", "_high"), interval, strict=True)
    }
