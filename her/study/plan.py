"""What a study is: conditions, seeds, and the runs that they multiply out to."""

import dataclasses
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from her.analysis.style import Style
from her.config.settings import Config
from her.config.units import in_paper_units
from her.study.folders import condition_folders, has_runs_from_before_measuring

_QUICK = {"n_epochs": 2, "total_steps": None, "n_cycles": 1, "n_batches": 2, "n_test_rollouts": 2}


@dataclass(frozen=True)
class Condition:
    name: str
    config: Config
    ranks: int
    task: str  # its name under [tasks], or else its id
    method: str  # its name without the task
    panel: str  # of the report's figures
    line: str  # its name without what the panel says
    seeds: tuple[int, ...]

    @property
    def cores(self) -> int:
        return self.ranks * self.config.threads


@dataclass(frozen=True)
class PlannedRun:
    number: int
    condition: Condition
    seed: int
    folder: Path

    def __str__(self) -> str:
        return f"run {self.number} ({self.condition.name}, seed {self.seed})"

    @property
    def config(self) -> Config:
        return dataclasses.replace(self.condition.config, seed=self.seed)

    # These lie beside the run folder, which must be empty until the run starts.
    @property
    def output_file(self) -> Path:
        return self.folder.with_suffix(".log")

    @property
    def failure_file(self) -> Path:
        return self.folder.with_suffix(".failed")


class Budget(NamedTuple):
    column: str  # of the log
    amount: int


@dataclass(frozen=True)
class Study:
    name: str
    conditions: tuple[Condition, ...]
    comparisons: tuple[tuple[str, str], ...]  # the first condition of each, minus the second
    measure: str  # the one that decides
    margin: float  # a difference in it that is smaller than this counts as none
    levels: dict[str, float]  # by task, the success rate that counts as solved
    budget: Budget | None  # up to which the logs are read
    is_paired: bool
    is_corrected: bool
    style: Style

    def runs(self, folder: Path) -> list[PlannedRun]:
        """Seed by seed, so that a study which is cut short has runs of every condition."""
        folders = condition_folders({one.name: one.config for one in self.conditions}, folder)
        # New runs must be comparable with the stored ones on their task.
        unmeasured = {
            one.config.env_name
            for one in self.conditions
            if has_runs_from_before_measuring(folders[one.name], one.config)
        }
        by_seed = defaultdict(list)
        for condition in self.conditions:
            if condition.config.env_name in unmeasured:
                condition = dataclasses.replace(condition, config=in_paper_units(condition.config))
            for seed in condition.seeds:
                by_seed[seed].append(condition)
        pairs = [(condition, seed) for seed in by_seed for condition in by_seed[seed]]
        return [
            PlannedRun(number, condition, seed, folders[condition.name] / f"seed{seed}")
            for number, (condition, seed) in enumerate(pairs)
        ]

    def quick(self) -> "Study":
        """Every condition on one seed, for a few updates: a test of the file, and no result."""
        conditions = tuple(
            dataclasses.replace(
                one, config=Config(**{**vars(one.config), **_QUICK}), seeds=one.seeds[:1]
            )
            for one in self.conditions
        )
        return dataclasses.replace(
            self, name=f"{self.name}-quick", conditions=conditions, budget=None
        )
