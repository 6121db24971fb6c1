"""Which numbers of a state the networks see, and how those are normalised."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from her.base.arrays import Array, State
from her.envs.scales import Scales
from her.envs.spaces.images import planes_at, stacked
from her.envs.spaces.layout import Layout

# The deviation of an input that has never varied, so that the networks see 0 whatever it is.
_NEVER_VARIED = 1e30
_ROUNDING = 4 * np.finfo(np.float64).eps
_ROWS_BEHIND_A_POLICY = 100_000  # a policy file does not say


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
        kept = [column for column in self.columns if column in columns]
        numbers = {column for column in columns if not layout.is_image[column]}
        return replace(
            self,
            columns=tuple(column for column in kept if column in numbers),
            differences=tuple(pair for pair in self.differences if numbers.issuperset(pair)),
            images=tuple(column for column in kept if column not in numbers),
        )

    def seen_with(self, layout: Layout, keys: Collection[str] | None) -> list[int]:
        """The places of the inputs that a network has if it sees these entries."""
        columns = layout.columns_of(keys)
        return [place for place, used in enumerate(self.sources) if columns.issuperset(used)]

    def pixels(self, states: Array, layout: Layout) -> Array:
        """All images as the channels of one, as (rows, planes, height, width), from 0 to 255."""
        ids = states[:, self.images]
        size = layout.image_size(self.images)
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
            columns=tuple(columns[old] for old in self.columns),
            differences=tuple((columns[left], columns[right]) for left, right in self.differences),
            images=tuple(columns[old] for old in self.images),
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
        taken, subtracted = self._indices
        by_entry = np.asarray(by_entry)
        values = by_entry[taken]
        of_differences = slice(len(self.columns), None)
        values[of_differences] = np.maximum(values[of_differences], by_entry[subtracted])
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


class Normalizer:
    """Scales inputs to zero mean and unit variance, clips them, and only then rounds them."""

    def __init__(self, mean: Array, std: Array, clip: float) -> None:
        self.mean = mean
        self.std = std.astype(np.float32)
        self.clip = clip
        self.totals = np.zeros(1 + 2 * len(mean))
        # Sums are taken about the centres, where squares keep their digits.
        self._centres, self._floors, self._roundings = np.zeros((3, len(mean)))

    @classmethod
    def for_task(cls, inputs: Inputs, scales: Scales, clip: float) -> "Normalizer":
        normalizer = cls(np.zeros(len(inputs), scales.dtype), np.ones(len(inputs)), clip)
        floors = scales.floors
        normalizer._floors[:] = floors if isinstance(floors, float) else inputs.widest_of(floors)
        if scales.centres:
            normalizer._centres[:] = inputs(np.array(scales.centres), scales.dtype)
            normalizer._roundings[:] = _ROUNDING * inputs.widest_of(np.abs(scales.centres))
            normalizer._set(0.0, inputs.widest_of(scales.spreads) ** 2)
        return normalizer

    def __call__(self, values: Array) -> Array:
        scaled: Array = values - self.mean
        scaled /= self.std
        return clipped(scaled, self.clip).astype(np.float32, copy=False)

    def sums_of(self, values: Array) -> Array:
        """The count, sums and sums of squares of some rows, as one float64 vector."""
        values = values - self._centres
        return np.concatenate([[len(values)], values.sum(axis=0), (values**2).sum(axis=0)])

    def add(self, sums: Array) -> None:
        self.totals += sums
        count = self.totals[0]
        if count:
            mean, mean_square = np.split(self.totals[1:] / count, 2)
            self._set(mean, mean_square - mean**2)

    def start_from(self, other: "Normalizer") -> None:
        variances = np.where(other.std < _NEVER_VARIED / 2, other.std.astype(np.float64), 0) ** 2
        self._centres[:] = other.mean
        self.totals[:] = 0
        self._floors[:] = np.minimum(self._floors, np.sqrt(variances))
        self.add(_ROWS_BEHIND_A_POLICY * np.concatenate([[1], 0 * variances, variances]))

    def state_dict(self) -> State:
        return {"totals": self.totals, "scales": [self._centres, self._floors, self._roundings]}

    def load_state_dict(self, state: State) -> None:
        self._centres[:], self._floors[:], self._roundings[:] = state["scales"]
        self.totals[:] = 0
        self.add(state["totals"])

    def _set(self, means: Array | float, variances: Array) -> None:
        deviations = np.sqrt(np.maximum(variances, self._floors**2))
        self.mean[:] = self._centres + means
        has_varied = deviations > self._roundings + 1 / _NEVER_VARIED
        self.std[:] = np.where(has_varied, deviations, _NEVER_VARIED)


def clipped(values: Array, limit: float) -> Array:
    """Clip in place to ±limit. On a few numbers, `np.clip` takes several times as long."""
    result: Array = np.minimum(np.maximum(values, -limit, out=values), limit, out=values)
    return result
