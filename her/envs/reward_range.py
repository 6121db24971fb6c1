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
    lowest_reshaped: float = 0.0
    highest_reshaped: float = 0.0

    def include(self, rewards: Array) -> None:
        self.lowest = float(rewards.min(initial=self.lowest))
        self.highest = float(rewards.max(initial=self.highest))

    def include_reshaped(self, rewards: Array, discounts: Array, gamma: float) -> None:
        """Make room for the values that these steps could add up to, if repeated for ever."""
        usual = np.float32(gamma)
        with np.errstate(divide="ignore", invalid="ignore"):
            # Just short of it, so that rounding alone never widens the bounds.
            weights = np.where(discounts == usual, 1, 0.999999 * (1 - usual) / (1 - discounts))
            per_step = np.where(rewards == 0, 0, rewards * weights)
        self.lowest_reshaped = float(per_step.min(initial=self.lowest_reshaped))
        self.highest_reshaped = float(per_step.max(initial=self.highest_reshaped))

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
        lowest = min(self.lowest, self.lowest_reshaped)
        highest = max(self.highest, self.highest_reshaped)
        if isinstance(clip_return, str):
            return lowest / (1 - gamma), highest / (1 - gamma)
        # A number replaces the size of the bounds. A sign that no reward has had stays ruled out.
        return -clip_return if lowest < 0 else 0.0, clip_return if highest > 0 else 0.0

    def as_row(self) -> Array:
        return np.array(dataclasses.astuple(self))

    def merge(self, rows: Array) -> None:
        """Take in the `as_row()` of every worker."""
        for field, column in zip(dataclasses.fields(self), rows.T, strict=True):
            extreme = column.min() if field.name.startswith("lowest") else column.max()
            setattr(self, field.name, float(extreme))

    def state_dict(self) -> State:
        return {"extremes": self.as_row()}

    def load_state_dict(self, state: State) -> None:
        self.merge(state["extremes"][None])
