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
SCORES = ("final", *AREAS, "time", "solved")  # Each lies between 0 and 1.


def significance_test(study: Study) -> Test:
    if study.is_paired:
        return statistics.paired_p
    if study.measure == "solved":
        return statistics.fisher_p
    return statistics.permutation_p


@dataclass(frozen=True)
class Results:
    """A run that diverged counts, with no success from then on. An unfinished one does not."""

    study: Study
    statuses: pd.DataFrame  # It has a row for each run.
    logs: pd.DataFrame  # It has a row for each epoch of the runs that count.
    in_use: InUse = field(default_factory=dict)  # These are the values that started runs use.

    @classmethod
    def load(cls, study: Study, folder: Path) -> "Results":
        runs = study.runs(folder)
        found = [(run, status_of(run)) for run in runs]
        require_one_version(runs, with_files=False)
        logs_by_task: dict[str, list[pd.DataFrame]] = {}
        for run, status in found:
            logs_by_task.setdefault(run.condition.task, []).append(status.log)

        rows = []
        counted_logs = []
        for run, status in found:
            condition = run.condition
            labels = {
                "run": run.number,
                "task": condition.task,
                "condition": condition.name,
                "seed": run.seed,
            }
            rows.append({**labels, "status": status.state, "cause": status.cause})
            if not condition.is_evaluated or status.state not in ("done", "failed"):
                continue
            log = status.log
            if status.state == "failed":
                others = logs_by_task[condition.task]
                log = _without_success_to_the_end(log, others, study, run.config.total_steps)
            counted_logs.append(log.assign(**labels))
        in_use = values_in_use(runs)
        logs = pd.concat(counted_logs) if counted_logs else pd.DataFrame()
        return cls(study, pd.DataFrame(rows), logs, in_use)

    @cached_property
    def differing_values(self) -> dict[str, pd.DataFrame]:
        """The values that differ, for each task on which several conditions have started."""
        started_by_task: dict[str, list[Condition]] = {}
        for condition in self.study.conditions:
            if condition.name in self.in_use:
                started_by_task.setdefault(condition.task, []).append(condition)
        tables = {}
        for task, conditions in started_by_task.items():
            if len(conditions) > 1:
                tables[task] = differing(conditions, self.in_use)
        return tables

    @cached_property
    def ranges(self) -> dict[tuple[str, str], tuple[float, float]]:
        """By task and column, from the latest first evaluation of its runs to the earliest end."""
        ranges = {}
        for task, logs in self.logs.groupby("task", sort=False):
            by_run = logs.groupby("run")
            for column in AREAS.values():
                start = by_run[column].min().max()
                end = min(self._end_of(log, column) for _, log in by_run)
                ranges[task, column] = (start, end)
        return ranges

    @cached_property
    def runs(self) -> pd.DataFrame:
        """The status of every run, and the measures of those that count."""
        rows = []
        for (run, task), log in self.logs.groupby(["run", "task"]):
            rows.append({"run": run, **self._measures_of(log, task)})
        return self.statuses.merge(pd.DataFrame(rows), how="left", on="run")

    @cached_property
    def conditions(self) -> pd.DataFrame:
        """A run that never solved the task took infinitely long, and so counts in the medians."""
        rows = []
        for name, runs in self._counted.items():
            row = {"condition": name, "seeds": len(runs), "failed": sum(runs["status"] == "failed")}
            row |= dict(runs[list(TO_SOLVE)].median())
            for score in SCORES:
                row |= _columns(score, statistics.bounded_mean(runs[score].to_numpy()))
            # Solved is a count, although its interval is that of the fraction.
            row["solved"] = int(runs["solved"].sum())
            rows.append(row)
        return pd.DataFrame(rows)

    @cached_property
    def differences(self) -> pd.DataFrame:
        table = pd.DataFrame(self._compare(name, minus) for name, minus in self.study.comparisons)
        if table.empty:
            return table
        if self.study.is_corrected:
            for name in ("p", "p_within_margin"):
                table[name] = statistics.holm(table[name].to_numpy())
        return table.assign(verdict=_verdicts(table, self.study))

    @cached_property
    def overall(self) -> pd.DataFrame:
        """Interquartile means, for each condition that has runs on several tasks."""
        methods = {condition.name: condition.method for condition in self.study.conditions}
        counted = pd.concat(self._counted.values(), ignore_index=True)
        rows = []
        for method, runs in counted.groupby(counted["condition"].map(methods), sort=False):
            by_task = dict(list(runs.groupby("task", sort=False)))
            if len(by_task) < 2:
                continue
            row = {"condition": method, "tasks": ", ".join(by_task), "runs": len(runs)}
            for score in SCORES:
                if score != "solved":
                    values = [task_runs[score] for task_runs in by_task.values()]
                    row |= _columns(score, statistics.interquartile_mean(values))
            rows.append(row)
        return pd.DataFrame(rows)

    @cached_property
    def _counted(self) -> dict[str, pd.DataFrame]:
        """The runs that count in each condition, indexed by their seeds."""
        groups = self.runs.groupby("condition", sort=False)
        return {name: runs.dropna(subset="solved").set_index("seed") for name, runs in groups}

    def _measures_of(self, log: pd.DataFrame, task: str) -> dict[str, float]:
        """Sum up one run, as far as the budget goes."""
        clock = self.study.budget.column if self.study.budget else "env_steps"
        level = self.study.levels[task]
        end = self._end_of(log, clock)
        within_budget = log[log[clock] <= end]

        measures = {}
        for name, column in TO_SOLVE.items():
            measures[name] = first_success(within_budget, level, column)
        measures["final"] = value_at(log, clock, "success_rate", end)

        # The curve stops at the budget, since later epochs may have the same count of steps.
        at_end = {column: [self._end_of(log, column)] for column in AREAS.values()}
        last_point = pd.DataFrame(at_end).assign(success_rate=measures["final"])
        curve = pd.concat([within_budget, last_point])
        for name, column in AREAS.items():
            first, last = self.ranges[task, column]
            measures[name] = area(curve, column, first, last)

        solved_at = first_success(within_budget, level, clock)
        _, common_end = self.ranges[task, clock]
        measures["time"] = solved_at / common_end if solved_at < common_end else 1.0
        measures["solved"] = float(np.isfinite(solved_at))
        return measures

    def _compare(self, name: str, minus: str) -> dict[str, Any]:
        """One row of the differences, before any correction of its p-values."""
        first = self._counted[name]
        second = self._counted[minus]
        row: dict[str, Any] = {"condition": name, "minus": minus}
        if self.study.is_paired:
            first, second = first.align(second, "inner", axis=0)
            row["seeds"] = len(first)
            difference = statistics.paired_difference
        else:
            row["seeds"] = len(first)
            row["against"] = len(second)
            difference = statistics.bounded_difference

        for score in SCORES:
            first_scores = first[score].to_numpy()
            second_scores = second[score].to_numpy()
            interval = Interval()
            if statistics.are_known(first_scores, second_scores):
                interval = difference(first_scores, second_scores)
            row |= _columns(score, interval)
        row["p"], row["p_within_margin"] = _p_values(first, second, self.study)
        return row

    def _end_of(self, log: pd.DataFrame, column: str) -> float:
        """The column's value where the run, or the budget, ends."""
        if self.study.budget is None:
            return float(log[column].max())
        clock, amount = self.study.budget
        first = log[clock].min()
        last = log[clock].max()
        if not first <= amount <= last:
            raise InputError(
                f"The budget of {amount:,} {clock} lies outside the evaluations of "
                f"{log['condition'].iloc[0]!r}, which go from {first:,.0f} to {last:,.0f}. "
                "Change the study's budget, or drop it."
            )
        if column == clock:
            return amount
        return float(value_at(log, clock, column, amount))


def _p_values(first: pd.DataFrame, second: pd.DataFrame, study: Study) -> tuple[float, float]:
    """Test two sets of runs for a difference in the measure, and for lying within the margin."""
    first_scores = first[study.measure].to_numpy()
    second_scores = second[study.measure].to_numpy()
    if not statistics.are_known(first_scores, second_scores):
        return math.nan, math.nan
    test = significance_test(study)
    p_value = float(test(first_scores, second_scores))
    if study.measure == "solved":  # A count cannot be shifted, so its interval decides.
        return p_value, math.nan
    return p_value, statistics.equivalence_p(test, first_scores, second_scores, study.margin)


def _verdicts(differences: pd.DataFrame, study: Study) -> Any:
    """For each row, the first verdict that holds."""
    if study.measure == "solved":
        low = differences["solved_low"]
        high = differences["solved_high"]
        is_equal = (-study.margin < low) & (high < study.margin)
    else:
        is_equal = differences["p_within_margin"] < ALPHA
    is_different = differences["p"] < ALPHA
    is_higher = is_different & (differences[study.measure] > 0)
    cases = [is_equal, is_higher, is_different]
    return np.select(cases, ["no difference", "higher", "lower"], "not decided")


def _without_success_to_the_end(
    log: pd.DataFrame, others: list[pd.DataFrame], study: Study, total_steps: int | None
) -> pd.DataFrame:
    """Pad a diverged run with zeros, since leaving it out would flatter its condition."""
    zeros = {"success_rate": [0.0, 0.0]}
    for column in TO_SOLVE.values():
        failed_at = np.nextafter(log[column].max(), np.inf) if len(log) else 0
        if column == "env_steps" and total_steps and failed_at > total_steps:
            failed_at = log[column].max()  # It diverged in the updates for its last steps.
        budget = study.budget.amount if study.budget and study.budget.column == column else 0
        other_ends = [other[column].max() for other in others if len(other)]
        zeros[column] = [failed_at, max(failed_at, budget, *other_ends)]
    padding = pd.DataFrame(zeros)
    return pd.concat([log, padding]) if len(log) else padding


def _columns(score: str, interval: Interval) -> dict[str, float]:
    return {score: interval.mean, f"{score}_low": interval.low, f"{score}_high": interval.high}
