"""What a study is: conditions, seeds, and the runs and folders that they multiply out to."""

import hashlib
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from her.analysis.loading import condition_in
from her.analysis.style import Style
from her.base.ids import NO_TASK
from her.config.settings import Config

REPORT = "report"
_LONGEST_NAME = 255  # in bytes
_QUICK = {
    "n_epochs": 2,
    "total_steps": None,
    "total_updates": None,
    "n_cycles": 1,
    "n_batches": 2,
    "n_test_rollouts": 2,
}


@dataclass(frozen=True)
class Condition:
    name: str
    config: Config
    ranks: int
    seeds: tuple[int, ...]
    task: str  # its name under [tasks], or else its id
    level: float  # the success rate that counts as solved on the task
    method: str  # its name without the task
    panel: str  # of the report's figures
    line: str  # its name without what the panel says
    parts: tuple[str, ...]  # of its name: that under [conditions], and each value of the grid

    @property
    def is_evaluated(self) -> bool:
        """A dataset may come without a task to try the policy on."""
        return self.config.env_name != NO_TASK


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
        return replace(self.condition.config, seed=self.seed)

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
    budget: Budget | None  # up to which the logs are read
    is_paired: bool
    is_corrected: bool
    style: Style

    @property
    def levels(self) -> dict[str, float]:
        return {condition.task: condition.level for condition in self.conditions}

    def runs(self, folder: Path) -> list[PlannedRun]:
        """List the runs seed by seed, so that a study which is cut short has every condition."""
        folders = _folders([condition.name for condition in self.conditions], folder)
        by_seed = defaultdict(list)
        for condition in self.conditions:
            for seed in condition.seeds:
                by_seed[seed].append((condition, seed, folders[condition.name] / f"seed{seed}"))
        runs = [run for same_seed in by_seed.values() for run in same_seed]
        return [PlannedRun(number, *run) for number, run in enumerate(runs)]

    def quick(self) -> "Study":
        """Cut the study down to one seed and a few updates, to try the file out."""
        conditions = tuple(
            replace(
                condition,
                config=Config(**{**vars(condition.config), **_QUICK}),
                seeds=condition.seeds[:1],
            )
            for condition in self.conditions
        )
        return replace(self, name=f"{self.name}-quick", conditions=conditions, budget=None)


def _folders(names: list[str], study_folder: Path) -> dict[str, Path]:
    """Each name made plain, or with a hash if that is taken. A stored condition chooses first."""
    stored = {folder.name: condition_in(folder) for folder in study_folder.glob("*/")}
    plain = {name: re.sub(r"[^\w.=+-]+", "_", name).strip("._") for name in names}
    folders = {}
    taken = {"", REPORT}
    for name in sorted(names, key=lambda name: stored.get(plain[name]) != name):
        short = plain[name]
        digest = hashlib.sha256(name.encode()).hexdigest()[:10]
        hashed = f"{short[:50] or 'condition'}~{digest}"
        is_free = short.lower() not in taken and len(short.encode()) <= _LONGEST_NAME
        folders[name] = study_folder / (short if is_free and hashed not in stored else hashed)
        taken.add(folders[name].name.lower())  # some file systems ignore case
    return folders
