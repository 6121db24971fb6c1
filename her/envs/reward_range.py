"""What the rewards seen so far say about a task. Gymnasium declares none of it."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from her.base.arrays import Array, State


@dataclass
class RewardRange:
    """The extremes of the rewards, and the reward from which on a step ends its episode.

    The second serves tasks that end on success without saying so in `compute_terminated`.
    """

    lowest: float = 0.0
    highest: float = 0.0
    lowest_ending_in_success: float = math.inf
    highest_going_on: float = -math.inf

    def include(self, rewards: Array) -> None:
        self.lowest = float(rewards.min(initial=self.lowest))
        self.highest = float(rewards.max(initial=self.highest))

    def include_episode(self, rewards: Array, *, ended_by_success: bool) -> None:
        """Learn from the real rewards of a whole episode."""
        self.include(rewards)
        self.highest_going_on = float(rewards[:-1].max(initial=self.highest_going_on))
        if ended_by_success:
            self.lowest_ending_in_success = min(self.lowest_ending_in_success, float(rewards[-1]))

    def ends_episode(self, rewards: Array) -> Array:
        """Which rewards are as high as one that ended an episode, and above all that did not."""
        return (rewards >= self.lowest_ending_in_success) & (rewards > self.highest_going_on)

    def return_bounds(self, gamma: float, clip_return: float | str) -> tuple[float, float]:
        """The interval that the critic's targets are clipped to."""
        if clip_return == "none":
            return -math.inf, math.inf
        if isinstance(clip_return, str):
            return self.lowest / (1 - gamma), self.highest / (1 - gamma)
        # A number replaces the size of the bounds. A sign that no reward has had stays ruled out.
        return -clip_return if self.lowest < 0 else 0.0, clip_return if self.highest > 0 else 0.0

    def as_row(self) -> Array:
        return np.array(dataclasses.astuple(self))

    def merge(self, rows: Array) -> None:
        """Take in the `as_row()` of every worker."""
        self.lowest, _, self.lowest_ending_in_success, _ = rows.min(axis=0).tolist()
        _, self.highest, _, self.highest_going_on = rows.max(axis=0).tolist()

    def state_dict(self) -> State:
        return {"extremes": self.as_row()}

    def load_state_dict(self, state: State) -> None:
        self.merge(state["extremes"][None])
