"""A plugin that changes nothing, and notes what her stores and samples."""

import contextlib
from dataclasses import dataclass, field

import numpy as np

import her
from ledger.records import open_ledger


@dataclass(frozen=True)
class Stored:
    """An episode as the `store` hook got it. States are without the columns of images."""

    states: np.ndarray
    actions: np.ndarray
    worker: int
    cycle: int
    resets_so_far: int
    is_before_start: bool  # It comes from a dry run or from a dataset.


@dataclass(frozen=True)
class Sampled:
    """A transition as the `transform` hook got it, with the stored step that it was made of."""

    cycle: int
    t: int
    length: int
    first_state: np.ndarray
    stored_state: np.ndarray
    stored_next_state: np.ndarray
    state: np.ndarray
    action: np.ndarray
    reward: float
    discount: float
    next_state: np.ndarray
    is_hindsight: bool
    one_step_state: np.ndarray | None
    windows: dict  # By the name of the state that it leads to: states, actions and is_real.


@dataclass(frozen=True)
class Mark:
    """The start of a job, or the end of a cycle or an epoch."""

    event: str
    resets_so_far: int
    rows_learnt_from: int


@dataclass
class Notes:
    has_started: bool = False
    stored: list = field(default_factory=list)
    sampled: list = field(default_factory=list)
    marks: list = field(default_factory=list)
    batches: list = field(default_factory=list)  # Their extra `row` is an index into `sampled`.
    rows_learnt_from: int = 0

    @property
    def cycle(self):
        return sum(mark.event == "cycle" for mark in self.marks)

    def mark(self, event):
        self.marks.append(Mark(event, len(open_ledger().episodes), self.rows_learnt_from))


# her copies and saves a plugin's attributes, so the notes are kept outside it.
_open_notes = []


@contextlib.contextmanager
def noting_in(notes):
    notes.has_started = False
    _open_notes.append(notes)
    try:
        yield
    finally:
        _open_notes.pop()


class Spy(her.Plugin):
    needs_one_step = False

    def store(self, episode, rng):
        notes = _open_notes[-1]
        stored = Stored(
            states=self._numbers(episode.states),
            actions=episode.actions.copy(),
            worker=self.worker.index,
            cycle=notes.cycle,
            resets_so_far=len(open_ledger().episodes),
            is_before_start=not notes.has_started,
        )
        notes.stored.append(stored)

    def transform(self, transitions, rng):
        notes = _open_notes[-1]
        steps = transitions.steps
        transitions.extras["row"] = len(notes.sampled) + np.arange(len(steps), dtype=np.float32)
        if not notes.has_started:
            return
        columns = {
            "cycle": [notes.cycle] * len(steps),
            "t": steps.t.tolist(),
            "length": steps.length.tolist(),
            "first_state": self._numbers(steps.states_at(0 * steps.t)),
            "stored_state": self._numbers(steps.states_at(steps.t)),
            "stored_next_state": self._numbers(steps.states_at(steps.t + 1)),
            "state": self._numbers(transitions.states),
            "action": transitions.actions.copy(),
            "reward": transitions.rewards.tolist(),
            "discount": transitions.discounts.tolist(),
            "next_state": self._numbers(transitions.next_states),
            "is_hindsight": transitions.is_hindsight.tolist(),
            "one_step_state": [None] * len(steps),
        }
        pasts = {
            "state": transitions.past,
            "next_state": transitions.next_past,
            "one_step_state": transitions.one_step_past,
        }
        columns["windows"] = [
            {
                name: (self._numbers(past.states[row]), past.actions[row].copy(), past.is_real[row])
                for name, past in pasts.items()
                if past
            }
            for row in range(len(steps))
        ]
        if self.needs_one_step:
            columns["one_step_state"] = self._numbers(transitions.one_step_states)
        for row in zip(*columns.values(), strict=True):
            notes.sampled.append(Sampled(**dict(zip(columns, row, strict=True))))

    def see_errors(self, steps, td_errors):
        notes = _open_notes[-1]
        if notes.has_started:
            notes.rows_learnt_from += len(steps)

    def end_cycle(self, controls):
        notes = _open_notes[-1]
        if notes.has_started:
            notes.batches.append(controls.sample(8))
            notes.mark("cycle")

    def _numbers(self, states):
        return states[:, ~self.run.layout.is_image].astype(np.float64)


class OneStepSpy(Spy):
    needs_one_step = True
