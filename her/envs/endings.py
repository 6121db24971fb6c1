"""What the real episodes so far show of how a task ends. Gymnasium declares none of it."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING

import numpy as np

from her.base.arrays import Array

if TYPE_CHECKING:
    from her.envs.episodes import Episode


@dataclass
class Endings:
    """Extremes of the rewards that `compute_reward` gave to real steps, and of their distances."""

    lowest_ending_in_success: float = math.inf
    lowest_going_on: float = math.inf
    highest_going_on: float = -math.inf
    nearest_going_on: float = math.inf  # to the goal, in tolerances, and under a GoalWrapper only

    def include(
        self, rewards: Array, episodes: "Sequence[Episode]", *, judged: bool = True
    ) -> None:
        """Learn from the rewards of whole episodes, joined. Their successes count if `judged`."""
        last = np.cumsum([*map(len, episodes)]) - 1
        terminated = np.array([one.terminated for one in episodes])
        succeeded = np.array([judged and one.successes[-1] for one in episodes])
        going_on = np.delete(rewards, last[terminated])
        ending = rewards[last[terminated & succeeded]].min(initial=math.inf)
        self.merge([ending, going_on.min(initial=math.inf), going_on.max(initial=-math.inf)])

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
