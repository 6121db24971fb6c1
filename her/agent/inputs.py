"""Which numbers of a state the networks see."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from her.base.arrays import Array, clipped
from her.envs.spaces.images import planes_at, stacked
from her.envs.spaces.layout import Layout

NO_CLIP = 3e38


@dataclass(frozen=True)
class Inputs:
    """Some columns of a state, followed by differences of pairs of columns, all clipped.

    Where there are images, the encoder's features follow those numbers in what the networks take.
    """

    columns: tuple[int, ...]
    differences: tuple[tuple[int, int], ...]
    clip: float
    images: tuple[int, ...] = ()  # the columns that stand for the planes of images
    features: int = 0

    @classmethod
    def plain(cls, layout: Layout, clip: float, *, with_achieved: bool) -> "Inputs":
        """The observation and the desired goal, and on request the achieved goal."""
        state = range(layout.state_size)
        achieved = state[layout.achieved] if with_achieved else ()
        return cls((*state[layout.observation], *achieved, *state[layout.desired]), (), clip)

    def __len__(self) -> int:
        return len(self.columns) + len(self.differences)

    @property
    def sources(self) -> list[tuple[int, ...]]:
        """For each input of the networks, the columns of a state that it is made from."""
        alone = ((column,) for column in self.columns)
        return [*alone, *self.differences, *[self.images] * self.features]

    def within(self, layout: Layout, columns: Collection[int]) -> "Inputs":
        """Keep the inputs that are made from these columns alone, and set the images apart."""
        kept = [one for one in self.columns if one in columns]
        numbers = {one for one in columns if not layout.is_image[one]}
        return replace(
            self,
            columns=tuple(one for one in kept if one in numbers),
            differences=tuple(pair for pair in self.differences if numbers.issuperset(pair)),
            images=tuple(one for one in kept if one not in numbers),
        )

    def seen_with(self, layout: Layout, keys: Collection[str] | None) -> list[int]:
        """The places of the inputs that a network has if it sees these entries."""
        columns = layout.columns_of(keys)
        return [place for place, one in enumerate(self.sources) if columns.issuperset(one)]

    def pixels(self, states: Array, layout: Layout) -> Array:
        """All images as the channels of one, as (rows, planes, height, width), from 0 to 255."""
        ids, size = states[:, self.images], layout.image_size(self.images)
        if layout.has_only_bytes:
            return stacked(ids, size)
        black, white = layout.pixel_ranges[[*self.images]].T[..., None, None]
        return np.asarray((stacked(ids, size, np.float32) - black) * (255 / (white - black)))

    def pixel_sums(self, states: Array, layout: Layout) -> Array:
        """The count, sum and sum of squares of each plane's pixels in [0, 1], as (3, planes)."""
        sums = np.zeros((3, len(self.images)))
        for place, column in enumerate(self.images):
            black, white = layout.pixel_ranges[column].tolist()
            ids, counts = np.unique(states[:, column], return_counts=True)
            for plane, count in zip(planes_at(ids), counts, strict=True):
                values = (plane.astype(np.float64) - black) / (white - black)
                sums[:, place] += count * np.array([values.size, values.sum(), (values**2).sum()])
        return sums

    def moved(self, columns: Sequence[int]) -> "Inputs":
        """The same inputs, of a state in which each column has moved to the given one."""
        return replace(
            self,
            columns=tuple(columns[one] for one in self.columns),
            differences=tuple((columns[left], columns[right]) for left, right in self.differences),
            images=tuple(columns[one] for one in self.images),
        )

    def reading(self, entry: slice) -> list[int]:
        """The places of the inputs that are made from this part of a state."""
        return [
            place
            for place, columns in enumerate(self.sources)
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
