"""What has been measured of a task: its units, and how its episodes end.

Nothing else in her is a length or a reward.
"""

import math
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError

IGNORED = 1e30  # the tolerance of an entry that is declared not to count
UNNOTICED = 1e20  # that of one which the reward did not notice at the start
BY_COLUMN = ("centres", "spreads", "floors")  # the scales that have an entry for each of a state
NETWORK_FORMAT = 4  # under 3, the encoder has no statistics, and DQN has no joint actions


@dataclass(frozen=True)
class Scales:
    """A wrong scale may slow learning, and changes no best policy. Empty ones were not measured."""

    reward: float = 1.0  # the reward unit: what a step away from the goal costs
    goal_reward: float = 0.0  # the critic learns rewards relative to this one
    goal_is_absorbing: bool = False  # a success that ends the episode counts as staying there
    hit_and_miss: tuple[float, float] | None = None  # the two rewards, if there are just two
    is_dense: bool = False  # the rewards have more than a few levels
    gamma: float = 0.0
    # For each entry of a state:
    centres: tuple[float, ...] = ()
    spreads: tuple[float, ...] = ()
    floors: float | tuple[float, ...] = 0.0  # the normaliser's minimum standard deviations
    needs_float64: bool = False  # some entry lies far from 0 for how little it varies
    # For each entry of a goal:
    tolerances: tuple[float, ...] = ()
    min_move: float | tuple[float, ...] = 0.0  # or one distance
    idle_entries: tuple[int, ...] = ()  # those that random actions leave at rest, as an object's
    steps_to_cross: float = IGNORED  # the range of the goals, at the pace of random actions
    network_format: int = NETWORK_FORMAT  # a run keeps the stock networks that it began with

    @property
    def goal_value(self) -> float:
        """The return from the goal on, which is 0 to the critic."""
        return self.goal_reward / (1 - self.gamma) if self.goal_is_absorbing else self.goal_reward

    def critics_rewards(self, rewards: Array, discounts: Array) -> Array:
        """Shift and scale rewards into the critic's units. The best policy stays the same."""
        relative: Array = rewards - (1 - discounts) * self.goal_value
        return relative / self.reward

    def critics_values(self, returns: float) -> float:
        return (returns - self.goal_value) / self.reward

    def returns(self, critics_values: Array, *, ends_at_goal: bool) -> Array:
        """Convert the critic's values into the task's own rewards."""
        relative = critics_values * self.reward
        if ends_at_goal and self.goal_is_absorbing and self.hit_and_miss:
            hit, miss = self.hit_and_miss  # the task gives the first only once
            return hit + relative * ((1 - self.gamma) * hit - miss) / (hit - miss)
        return relative + self.goal_value

    def has_moved(self, before: Array, after: Array) -> Array:
        """For each pair of achieved goals, whether it differs by more than `min_move`."""
        change = after - before
        least = self.min_move
        if not isinstance(least, float):
            change = change / np.array(least)
            least = 1.0
        moved: Array = np.vecdot(change, change) > least**2
        return moved

    def tolerances_apart(self, goals: Array, others: Array) -> Array:
        offsets = (goals - others) / np.array(self.tolerances)
        distances: Array = np.sqrt(np.vecdot(offsets, offsets))
        return distances

    @property
    def dtype(self) -> type[np.floating]:
        """The float type of states, until they are centred."""
        return np.float64 if self.needs_float64 else np.float32


@dataclass
class Endings:
    """What the real episodes so far show of how a task ends. Gymnasium declares none of it.

    These are extremes of the rewards that `compute_reward` gave to real steps, and of distances.
    """

    lowest_ending_in_success: float = math.inf
    lowest_going_on: float = math.inf
    highest_going_on: float = -math.inf
    nearest_going_on: float = math.inf  # to the goal, in tolerances, and under a GoalWrapper only

    def include_rewards(self, ending_in_success: Array, going_on: Array) -> None:
        """Learn from the steps that ended an episode in success, and from those that went on."""
        lowest_ending = ending_in_success.min(initial=math.inf)
        self.merge([lowest_ending, going_on.min(initial=math.inf), going_on.max(initial=-math.inf)])

    def include_distances(self, distances: Array) -> None:
        """Learn from how near to its goal each step that went on has come."""
        self.nearest_going_on = float(distances.min(initial=self.nearest_going_on))

    def merge(self, row: Array | list[float]) -> None:
        """Take in another's `as_row()`."""
        self.lowest_ending_in_success = min(self.lowest_ending_in_success, float(row[0]))
        self.lowest_going_on = min(self.lowest_going_on, float(row[1]))
        self.highest_going_on = max(self.highest_going_on, float(row[2]))
        self.include_distances(np.asarray(row[3:]))

    def as_row(self) -> Array:
        return np.array(astuple(self))

    def seen(self) -> dict[str, float]:
        """The extremes that some step has set. JSON has no infinity for the others."""
        return {name: value for name, value in vars(self).items() if math.isfinite(value)}

    @property
    def ends_at_goal(self) -> bool:
        return self.lowest_ending_in_success < math.inf

    def end_in_success(self, rewards: Array) -> Array:
        """Which rewards are as high as one that ended in success, and above all that went on."""
        return (rewards >= self.lowest_ending_in_success) & (rewards > self.highest_going_on)


def checked_tolerance(tolerance: Any, goal_size: int) -> tuple[float, ...]:
    """One Euclidean distance, or a limit for each entry of a goal."""
    limits = np.ravel(tolerance)
    if limits.dtype.kind not in "iuf" or len(limits) not in (1, goal_size) or not all(limits > 0):
        raise InputError(
            f"A goal tolerance is a number above 0, or {goal_size} of them, not {tolerance!r}."
        )
    return tuple(np.minimum(limits, IGNORED, dtype=np.float64).tolist())


def is_within(offsets: Array, tolerance: tuple[float, ...]) -> Array:
    if len(tolerance) == 1:
        return np.asarray(np.linalg.norm(offsets, axis=-1) <= tolerance[0])
    return np.asarray((np.abs(offsets) <= tolerance).all(axis=-1))
