"""The ledger: what was done to the task, as the task itself saw it."""

import contextlib
from dataclasses import dataclass, field

import numpy as np

from ledger.kinds import Kind


@dataclass(frozen=True)
class State:
    position: np.ndarray
    goal: np.ndarray
    wind: np.ndarray
    lamp: int
    picture: np.ndarray | None


@dataclass(frozen=True)
class Step:
    action: np.ndarray
    reward: float
    penalty: float  # This is the goal-independent part of the reward.
    toll: float
    success: bool
    fell: bool
    terminated: bool
    left_early: bool  # The task truncated the episode before its time limit.


@dataclass(eq=False)
class Episode:
    """Step t leads from state t to state t + 1. What a row does after its ending is left out."""

    kind: Kind
    seed: int | None
    states: list
    steps: list = field(default_factory=list)
    is_over: bool = False

    def __len__(self):
        return len(self.steps)


@dataclass
class Ledger:
    instances: list = field(default_factory=list)  # This has the kind of each that was built.
    episodes: list = field(default_factory=list)  # They are in the order of their resets.
    illegal_actions: list = field(default_factory=list)

    def played(self, first=0, last=None):
        """The episodes that her asked for. A row that restarts by itself gets no seed."""
        return [one for one in self.episodes[first:last] if one.seed is not None and one.steps]


# her builds the task from a name and JSON, so the ledger cannot be one of its arguments.
_open_ledgers = []


def open_ledger():
    return _open_ledgers[-1]


@contextlib.contextmanager
def writing_to(ledger):
    _open_ledgers.append(ledger)
    try:
        yield ledger
    finally:
        _open_ledgers.pop()
