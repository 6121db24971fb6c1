"""Which numbers of a state the networks see, and how those are normalised."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from her.agent.history import History
from her.base.arrays import Array, State
from her.envs.scales import Scales
from her.envs.spaces.images import planes_at, stacked
from her.envs.spaces.layout import Layout
from her.envs.spaces.past import Past

# The deviation of an input that has never varied, so that the networks see 0 whatever it is.
_NEVER_VARIED = 1e30
_ROUNDING = 4 * np.finfo(np.float64).eps
_ROWS_BEHIND_A_POLICY = 100_000  # a policy file does not say


@dataclass(frozen=True)
class Inputs:
    """Some columns of a state, followed by differences of pairs of columns, all clipped.

    In what the networks take, those numbers are followed by the history, if there is one, and then
    by the features of any images.
    """

    columns: tuple[int, ...]
    differences: tuple[tuple[int, int], ...]
    clip: float
    images: tuple[int, ...] = ()  # the columns that stand for the planes of images
    features: int = 0
    history: History | None = None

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
        numbers = [*((column,) for column in self.columns), *self.differences]
        return [*numbers, *self._history_sources(numbers), *[self.images] * self.features]

    @property
    def channels(self) -> tuple[int, ...]:
        """For each channel that the encoder takes, the column of its plane."""
        history = self.history
        if not history or history.has_memory:
            return self.images
        earlier = tuple(self.images[place] for place in history.planes)
        return self.images + earlier * (history.length - 1)

    @property
    def has_memory(self) -> bool:
        return bool(self.history and self.history.has_memory)

    @property
    def readers(self) -> tuple[str, ...]:
        """The names of the networks that give features."""
        return ("encoder",) * bool(self.images) + ("memory",) * self.has_memory

    @cached_property
    def recalled(self) -> "Inputs":
        """The inputs whose past is seen."""
        places = self.history.places if self.history else ()
        first_pair = len(self.columns)
        columns = tuple(self.columns[place] for place in places if place < first_pair)
        pairs = tuple(self.differences[place - first_pair] for place in places[len(columns) :])
        return Inputs(columns, pairs, self.clip)

    def with_history(
        self, layout: Layout, length: int, actor_keys: Collection[str] | None, *, has_memory: bool
    ) -> "Inputs":
        """Add the past of all that owes nothing to the desired goal.

        The networks share a memory, so that reads only what the actor sees.
        """
        seen = layout.columns_of(actor_keys if has_memory else None)
        seen -= layout.columns_of(["desired_goal"])
        numbers = self.sources[: len(self)]
        places = tuple(place for place, used in enumerate(numbers) if seen.issuperset(used))
        history = History(
            length=length,
            places=places,
            change_places=tuple(range(len(self), len(self) + len(places))),
            planes=tuple(place for place, column in enumerate(self.images) if column in seen),
            action_size=layout.action_size,
            has_memory=has_memory,
        )
        return replace(self, history=history)

    def with_memory_features(self, count: int) -> "Inputs":
        return replace(self, history=self.history and replace(self.history, features=count))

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

    def pixels(self, states: Array, layout: Layout, past: Past | None = None) -> Array:
        """The images of a `Percept`."""
        ids = states[:, self.images]
        if self.history and self.history.planes and past:
            ids = self._with_earlier_planes(ids, self.history, past)
        size = layout.image_size(self.images)
        if layout.has_only_bytes:
            return stacked(ids, size)
        black, white = layout.pixel_ranges[[*self.channels]].T[..., None, None]
        return np.asarray((stacked(ids, size, np.float32) - black) * (255 / (white - black)))

    def pixel_sums(self, states: Array, layout: Layout) -> Array:
        """The count, sum and sum of squares of pixels in [0, 1], as (3, channels)."""
        sums = np.zeros((3, len(self.images)))
        for place, column in enumerate(self.images):
            black, white = layout.pixel_ranges[column].tolist()
            ids, counts = np.unique(states[:, column], return_counts=True)
            for plane, count in zip(planes_at(ids), counts, strict=True):
                values = (plane.astype(np.float64) - black) / (white - black)
                sums[:, place] += count * np.array([values.size, values.sum(), (values**2).sum()])
        return sums[:, [self.images.index(column) for column in self.channels]]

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

    def _history_sources(self, numbers: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
        history = self.history
        if not history:
            return []
        recalled = [numbers[place] for place in history.places]
        if not history.has_memory:
            of_an_action: list[tuple[int, ...]] = [()] * history.action_size
            return (recalled + of_an_action) * (history.length - 1)
        read = {column for used in recalled for column in used}
        return [(*sorted(read), *(self.images if history.planes else ()))] * history.features

    def _with_earlier_planes(self, ids: Array, history: History, past: Past) -> Array:
        earlier = past.states[..., [self.images[place] for place in history.planes]]
        if not history.has_memory:
            return np.hstack([ids, earlier.reshape(len(ids), -1)])
        by_step = np.repeat(ids[:, None], history.length, axis=1)  # a goal image is the present one
        by_step[:, :-1, history.planes] = earlier
        return by_step

    @cached_property
    def _indices(self) -> tuple[Array, Array]:
        left, right = np.array(self.differences, dtype=np.intp).reshape(-1, 2).T
        return np.concatenate([np.array(self.columns, dtype=np.intp), left]), right


class Normalizer:
    """Scales inputs to zero mean and unit variance, clips them, and only then rounds them.

    With a history, the statistics of the inputs are followed by those of their changes.
    """

    def __init__(self, mean: Array, std: Array, clip: float) -> None:
        self.mean = mean
        self.std = std.astype(np.float32)
        self.clip = clip
        self.totals = np.zeros(1 + 2 * len(mean))
        # Sums are taken about the centres, where squares keep their digits.
        self._centres, self._floors, self._roundings = np.zeros((3, len(mean)))

    @classmethod
    def for_task(cls, inputs: Inputs, scales: Scales, clip: float) -> "Normalizer":
        def widest_of(by_entry: Sequence[float] | Array) -> Array:
            return np.append(inputs.widest_of(by_entry), inputs.recalled.widest_of(by_entry))

        size = len(inputs) + len(inputs.recalled)
        normalizer = cls(np.zeros(size, scales.dtype), np.ones(size), clip)
        floors = scales.floors
        normalizer._floors[:] = floors if isinstance(floors, float) else widest_of(floors)
        if scales.centres:
            normalizer._centres[: len(inputs)] = inputs(np.array(scales.centres), scales.dtype)
            normalizer._roundings[:] = _ROUNDING * widest_of(np.abs(scales.centres))
            normalizer._set(0.0, widest_of(scales.spreads) ** 2)
        return normalizer

    def __call__(self, values: Array) -> Array:
        """Normalise the inputs of some states."""
        size = values.shape[-1]
        scaled: Array = values - self.mean[:size]
        scaled /= self.std[:size]
        return clipped(scaled, self.clip).astype(np.float32, copy=False)

    @property
    def deviations(self) -> Array:
        """They are 0 for the inputs that have never varied."""
        return np.where(self.std < _NEVER_VARIED / 2, self.std.astype(np.float64), 0)

    def in_torch(self, values: Tensor, places: Sequence[int]) -> Tensor:
        """Normalise the values that have these places in the statistics."""
        mean, std = (values.new_tensor(each[[*places]].tolist()) for each in (self.mean, self.std))
        return ((values - mean) / std).clamp(-self.clip, self.clip).float()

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
        variances = other.deviations**2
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
