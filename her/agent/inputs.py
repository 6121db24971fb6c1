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
    def plain(
        cls, layout: Layout, clip: float, *, with_achieved: bool, with_offset: bool
    ) -> "Inputs":
        """The observation and the desired goal; on request the achieved goal, and their offset."""
        state = range(layout.state_size)
        achieved = state[layout.achieved] if with_achieved else ()
        columns = (*state[layout.observation], *achieved, *state[layout.desired])
        offset = zip(state[layout.desired], state[layout.achieved], strict=True)
        return cls(columns, tuple(offset) if with_offset else (), clip)

    def __len__(self) -> int:
        return len(self.columns) + len(self.differences)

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
