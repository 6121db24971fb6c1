"""Which numbers of a state the networks see."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from her.base.arrays import Array, clipped
from her.envs.spaces.layout import Layout

NO_CLIP = 3e38


@dataclass(frozen=True)
class Inputs:
    """Some columns of a state, followed by differences of pairs of columns, all clipped."""

    columns: tuple[int, ...]
    differences: tuple[tuple[int, int], ...]
    clip: float

    @classmethod
    def plain(cls, layout: Layout, clip: float, *, with_achieved: bool) -> "Inputs":
        """The observation and the desired goal, and on request the achieved goal."""
        state = range(layout.state_size)
        achieved = state[layout.achieved] if with_achieved else ()
        return cls((*state[layout.observation], *achieved, *state[layout.desired]), (), clip)

    def __len__(self) -> int:
        return len(self.columns) + len(self.differences)

    def reading(self, entry: slice) -> list[int]:
        """The places of the inputs that are made from this part of a state."""
        sources = [*((column,) for column in self.columns), *self.differences]
        return [
            place
            for place, columns in enumerate(sources)
            if any(entry.start <= column < entry.stop for column in columns)
        ]

    def widest_of(self, by_entry: Sequence[float] | Array) -> Array:
        """For each input, the larger of these values for the entries that it is made from."""
        (taken, subtracted), by_entry = self._indices, np.asarray(by_entry)
        values, first = by_entry[taken], len(self.columns)
        values[first:] = np.maximum(values[first:], by_entry[subtracted])
        return np.asarray(values)

    def __call__(self, states: Array, dtype: Any = np.float32) -> Array:
        taken, subtracted = self._indices
        states = states.astype(dtype, copy=False)
        values = states.take(taken, axis=-1)
        if self.differences:
            values[..., len(self.columns) :] -= states.take(subtracted, axis=-1)
        return clipped(values, self.clip)

    @cached_property
    def _indices(self) -> tuple[Array, Array]:
        left, right = np.array(self.differences, dtype=np.intp).reshape(-1, 2).T
        return np.concatenate([np.array(self.columns, dtype=np.intp), left]), right
