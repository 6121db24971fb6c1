"""Which numbers of a state the networks see."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from her.base.arrays import Array
from her.envs.layout import Layout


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

    def __call__(self, states: Array) -> Array:
        taken, subtracted = self._indices
        states = states.astype(np.float32, copy=False)
        values = states.take(taken, axis=-1)
        if self.differences:
            values[..., len(self.columns) :] -= states.take(subtracted, axis=-1)
        return values.clip(-self.clip, self.clip, out=values)

    @cached_property
    def _indices(self) -> tuple[Array, Array]:
        left, right = np.array(self.differences, dtype=np.intp).reshape(-1, 2).T
        return np.concatenate([np.array(self.columns, dtype=np.intp), left]), right
