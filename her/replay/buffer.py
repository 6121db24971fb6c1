"""A ring of whole episodes, in flat arrays."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from her.base.arrays import Array, State
from her.base.errors import InputError, did_you_mean
from her.envs.spaces.images import hold, in_chunks, planes_at
from her.envs.spaces.layout import Layout
from her.envs.spaces.past import Past

RESIDUAL = "reward residual"  # names the per-step data with the goal-independent reward
REWARD = "recorded reward"  # of a demonstration


class ReplayBuffer:
    """Keeps the newest episodes that fit. Episodes may differ in length.

    An episode of T steps takes T + 1 consecutive rows: one for each step, with the state before
    it, and one for the last state. Full-length episodes fill `capacity` transitions exactly.
    """

    def __init__(
        self, layout: Layout, capacity: int, horizon: int, *, dtype: Any = np.float32
    ) -> None:
        self.layout = layout
        self.capacity = capacity
        self.n_rows = _rows_for(capacity, horizon)
        # The arrays grow as they fill, so that a short run takes little memory.
        self.states = np.zeros((0, layout.state_size), np.float64 if layout.image_shapes else dtype)
        self.actions = np.zeros((0, layout.action_size), np.float32)
        self.step_numbers = np.zeros(0, np.int32)
        self.lengths = np.zeros(0, np.int32)
        self.dead_ends = np.zeros(0, bool)  # steps that end the episode whatever the goal
        self.infos: Array | None = None  # only if the task's rewards read them
        self._step_data: dict[str, Array] = {}  # plugins' numbers; 0 in the rows that are no step
        self._planes = np.zeros((0, layout.is_image.sum()), object)  # keeps the images in memory
        self._stored: deque[int] = deque()  # the episodes' lengths, oldest first
        # Rows are numbered from the start of the run; a number's place is its remainder.
        self.oldest = 0
        self.end = 0
        self.n_transitions = 0

    @classmethod
    def from_state(cls, layout: Layout, state: State) -> "ReplayBuffer":
        """A stored buffer, to read. Until a ring wraps round, its size makes no difference."""
        buffer = cls(layout, capacity=1, horizon=1, dtype=state["states"].dtype)
        buffer.n_rows = max(len(state["states"]), 1)
        buffer.load_state_dict(state)
        return buffer

    @staticmethod
    def bytes_when_full(
        layout: Layout, capacity: int, horizon: int, dtype: Any = np.float32
    ) -> int:
        row: int = np.dtype(dtype).itemsize * layout.state_size + 4 * layout.action_size + 9
        return _rows_for(capacity, horizon) * row

    def add(
        self,
        states: Array,
        actions: Array,
        *,
        dead_end: bool = False,
        infos: Array | None = None,
        notes: Mapping[str, Array] | None = None,
    ) -> None:
        """Store an episode, dropping the oldest ones to make room. `notes` is per-step data."""
        self.add_all(states, actions, np.array([len(actions)]), np.array([dead_end]), infos, notes)

    def add_all(
        self,
        states: Array,
        actions: Array,
        lengths: Array,
        dead_ends: Array,
        infos: Array | None = None,
        step_data: Mapping[str, Array] | None = None,
    ) -> None:
        """Store several episodes, whose arrays are given concatenated."""
        first = self.end
        for length in lengths.tolist():
            self._make_room(length)
        self._grow_to(self.end)
        # Of more than fits, the first episodes are gone already.
        is_kept = np.arange(first, self.end) >= self.oldest
        rows = np.arange(first, self.end)[is_kept] % self.n_rows
        ends = np.repeat(np.cumsum(lengths + 1) - 1, lengths + 1)
        steps_left = ends - np.arange(len(ends))
        length = np.repeat(lengths, lengths + 1)
        is_dead_end = np.repeat(dead_ends, lengths + 1) & (steps_left == 1)
        step_rows = rows[steps_left[is_kept] > 0]
        kept_steps = is_kept[steps_left > 0]
        self.states[rows] = states[is_kept]
        self.actions[step_rows] = actions[kept_steps]
        self.step_numbers[rows] = (length - steps_left)[is_kept]
        self.lengths[rows] = length[is_kept]
        self.dead_ends[rows] = is_dead_end[is_kept]
        if infos is not None:
            if self.infos is None:
                self.infos = np.empty(len(self.states), object)
            self.infos[step_rows] = infos[kept_steps]
        for name, values in (step_data or {}).items():
            if name not in self._step_data:
                self._step_data[name] = np.zeros((len(self.states), *values.shape[1:]), np.float32)
            self._step_data[name][step_rows] = values[kept_steps]
        self._hold_images(rows)

    def reserve(self, n_rows: int) -> None:
        """Make room for so many rows at once, so that filling them copies nothing."""
        self._resize(min(max(n_rows, len(self.states)), self.n_rows))

    def __len__(self) -> int:
        return self.n_transitions

    def draw(self, count: int, rng: np.random.Generator, by: str | None = None) -> "Steps":
        """Sample stored steps uniformly, or in proportion to the per-step data named `by`."""
        priorities = None if by is None else self.step_data(by)[: self.end]
        if priorities is not None and priorities.any():
            if priorities.ndim > 1 or priorities.min() < 0:
                raise InputError(f"To sample by {by!r}, store one number a step, from 0 up.")
            sums = priorities.cumsum(dtype=np.float64)
            return self._steps(sums.searchsorted(rng.random(count) * sums[-1], side="right"))
        numbers = rng.integers(self.oldest, self.end, count)
        missed = np.flatnonzero(~self._is_step(numbers))  # an episode's last row is no step
        while len(missed):
            numbers[missed] = rng.integers(self.oldest, self.end, len(missed))
            missed = missed[~self._is_step(numbers[missed])]
        return self._steps(numbers)

    def has_step_data(self, name: str) -> bool:
        return name in self._step_data

    def step_data(self, name: str) -> Array:
        if name not in self._step_data:
            raise InputError(
                f"No per-step data is named {name!r}.{did_you_mean(name, self._step_data)}"
            )
        return self._step_data[name]

    def steps_since(self, end: int) -> "Steps":
        """Every step still stored that was added after `self.end` had the given value."""
        numbers = np.arange(max(end, self.oldest), self.end)
        return self._steps(numbers[self._is_step(numbers)])

    def rows_in_order(self) -> Array:
        """The rows that hold a state, from the oldest to the newest."""
        rows: Array = np.arange(self.oldest, self.end) % self.n_rows
        return rows

    def planes_in(self, rows: Array) -> list[Array]:
        """The images of these rows. They stay in memory for as long as the list does."""
        return [*self._planes[rows].ravel()]

    def state_dict(self) -> State:
        used = min(self.end, self.n_rows)
        columns: State = {name: column[:used] for name, column in self._columns().items()}
        step_data = {name: column[:used] for name, column in self._step_data.items()}
        if self._planes.size:
            columns["planes"] = in_chunks(self._planes[self.rows_in_order()])
        return {
            "counts": [self.oldest, self.end, self.n_transitions],
            "notes": step_data,
            **columns,
        }

    def load_state_dict(self, state: State) -> None:
        self.oldest, self.end, self.n_transitions = state["counts"]
        for name in {*self._columns(), "infos"} & state.keys():
            like = getattr(self, name)
            shape = (-1,) if like is None else (len(state[name]), *like.shape[1:])
            setattr(
                self, name, np.asarray(state[name], getattr(like, "dtype", object)).reshape(shape)
            )
        self._step_data = dict(state["notes"])
        _held = hold(state.get("planes", ()))  # until `_hold_images` takes them over
        rows = self.rows_in_order()
        self._stored = deque(self.lengths[rows[self.step_numbers[rows] == 0]].tolist())
        self._planes = np.zeros((len(self.states), self._planes.shape[1]), object)
        self._hold_images(rows)

    def release(self) -> None:
        """Give the memory back now. A run's objects may outlive it, in a cycle or a traceback."""
        self._resize(0)
        self.oldest = self.end = self.n_transitions = 0
        self._stored.clear()

    def _make_room(self, length: int) -> None:
        """Count an episode in, and the oldest ones out."""
        while (
            self.n_transitions + length > self.capacity
            or self.end - self.oldest + length + 1 > self.n_rows
        ):
            if not self._stored:
                raise InputError(f"An episode of {length} steps does not fit --buffer-size.")
            dropped = self._stored.popleft()
            for column in self._step_data.values():
                rows = np.arange(self.oldest, self.oldest + dropped) % self.n_rows
                column[rows[rows < len(column)]] = 0
            self.oldest += dropped + 1
            self.n_transitions -= dropped
        self._stored.append(length)
        self.end += length + 1
        self.n_transitions += length

    def _hold_images(self, rows: Array) -> None:
        if self._planes.size:
            planes = planes_at(self.states[rows][:, self.layout.is_image])
            self._planes[rows] = np.fromiter(planes, object).reshape(
                len(rows), self._planes.shape[1]
            )

    def _grow_to(self, n_rows: int) -> None:
        if len(self.states) < min(n_rows, self.n_rows):
            size = self.n_rows
            while size // 2 >= n_rows:  # in halves, so that copying never needs more than the whole
                size //= 2
            self._resize(size)

    def _resize(self, size: int) -> None:
        def resized(old: Array) -> Array:
            new = np.zeros((size, *old.shape[1:]), old.dtype)
            new[: len(old)] = old[:size]
            return new

        for name, column in self._columns().items():
            setattr(self, name, resized(column))
        self._planes = resized(self._planes)
        self._step_data = {name: resized(column) for name, column in self._step_data.items()}

    def _columns(self) -> dict[str, Array]:
        names = ("states", "actions", "step_numbers", "lengths", "dead_ends", "infos")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def _is_step(self, numbers: Array) -> Array:
        rows = numbers % self.n_rows
        is_step: Array = self.step_numbers[rows] < self.lengths[rows]
        return is_step

    def _steps(self, numbers: Array) -> "Steps":
        rows = numbers % self.n_rows
        t = self.step_numbers[rows]
        return Steps(self, rows - t, t, self.lengths[rows])


@dataclass(frozen=True)
class Steps:
    """Some stored steps. Step `t` of an episode leads from its state t to its state t + 1."""

    buffer: ReplayBuffer
    first_row: Array
    t: Array
    length: Array
    weights: Array | None = None  # of each step in the critic's loss

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, which: Array) -> "Steps":
        weights = None if self.weights is None else self.weights[which]
        return Steps(self.buffer, self.first_row[which], self.t[which], self.length[which], weights)

    @property
    def is_dead_end(self) -> Array:
        """Whether each step is a terminal failure, which ends its episode under any goal."""
        ends: Array = self.buffer.dead_ends[self.rows_at(self.t)]
        return ends

    @property
    def infos(self) -> Array | None:
        """Each step's `info`, if the buffer keeps them."""
        return None if self.buffer.infos is None else self.buffer.infos[self.rows_at(self.t)]

    def weighted(self, weights: Array) -> "Steps":
        return replace(self, weights=np.asarray(weights, np.float32))

    def read(self, name: str) -> Array:
        values: Array = self.buffer.step_data(name)[self.rows_at(self.t)]
        return values

    def write(self, name: str, values: Array) -> None:
        if not np.isfinite(values).all():
            raise InputError(f"The per-step data {name!r} cannot hold NaN or infinity.")
        self.buffer.step_data(name)[self.rows_at(self.t)] = values

    def rows_at(self, t: Array) -> Array:
        rows: Array = (self.first_row + t) % self.buffer.n_rows
        return rows

    def states_at(self, t: Array) -> Array:
        """Return a copy of state `t` of each step's episode, for `t` from 0 to `length`."""
        if np.any((t < 0) | (t > self.length)):  # there lie the rows of other episodes
            raise InputError(
                "A state was asked for outside its episode. "
                "Keep t from 0 to steps.length, as np.minimum(t, steps.length) does."
            )
        return self.buffer.states.take(self.rows_at(t), axis=0)

    def actions_at(self, t: Array) -> Array:
        """Return a copy of action `t` of each step's episode, for `t` from 0 to `length` - 1."""
        if np.any((t < 0) | (t >= self.length)):
            raise InputError(
                "An action was asked for outside its episode. "
                "Keep t below steps.length, as np.minimum(t, steps.length - 1) does."
            )
        return self.buffer.actions.take(self.rows_at(t), axis=0)

    def action_sequences(self, count: int, ends: Array) -> Array:
        """Return so many actions from each step on, repeating the last before state `ends`."""
        times = [np.minimum(self.t + ahead, ends - 1) for ahead in range(count)]
        return np.stack([self.actions_at(t) for t in times], axis=1)

    def past_at(self, t: Array, n_steps: int) -> Past:
        """Return copies of so many steps before state `t` of each step's episode."""
        earlier = t[:, None] - np.arange(n_steps, 0, -1)
        is_real = earlier >= 0
        rows = (self.first_row[:, None] + earlier * is_real) % self.buffer.n_rows
        actions = self.buffer.actions.take(rows, axis=0)
        actions[~is_real] = 0
        return Past(self.buffer.states.take(rows, axis=0), actions, is_real)

    def achieved_at(self, t: Array) -> Array:
        return self.states_at(t)[:, self.buffer.layout.achieved]

    def desired_at(self, t: Array) -> Array:
        return self.states_at(t)[:, self.buffer.layout.desired]

    def observation_at(self, t: Array) -> Array:
        return self.states_at(t)[:, self.buffer.layout.observation]

    def draw_others(self, count: int, rng: np.random.Generator) -> "Steps":
        """Sample steps from anywhere in the same buffer."""
        return self.buffer.draw(count, rng)


def _rows_for(capacity: int, horizon: int) -> int:
    return capacity + -(-capacity // horizon)
