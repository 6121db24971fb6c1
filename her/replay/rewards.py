"""What a sampled step is worth under its goal. All changes to a reward are made here, in order."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from her.base.arrays import Array
from her.envs.endings import Endings
from her.envs.reward_oracle import RewardOracle
from her.replay.buffer import RESIDUAL
from her.replay.relabel import Transitions


@dataclass
class RewardRange:
    """The extremes of the rewards so far, which bound the critic's targets."""

    lowest: float = 0.0
    highest: float = 0.0

    def include(self, rewards: Array) -> None:
        self.lowest = float(rewards.min(initial=self.lowest))
        self.highest = float(rewards.max(initial=self.highest))

    def include_steps(self, rewards: Array, discounts: Array, gamma: float) -> None:
        """Make room for the values that these steps could add up to, if repeated for ever."""
        usual = np.float32(gamma)
        with np.errstate(divide="ignore", invalid="ignore"):
            # Just short of it, so that rounding alone never widens the bounds.
            weights = np.where(discounts == usual, 1, 0.999999 * (1 - usual) / (1 - discounts))
            self.include(np.where(rewards == 0, 0, rewards * weights))

    def return_bounds(self, gamma: float, clip_return: float | str) -> tuple[float, float]:
        if clip_return == "none":
            return -math.inf, math.inf
        if isinstance(clip_return, str):
            return self.lowest / (1 - gamma), self.highest / (1 - gamma)
        # A number replaces the size of the bounds. A sign that no reward has had stays ruled out.
        return -clip_return if self.lowest < 0 else 0.0, clip_return if self.highest > 0 else 0.0


@dataclass(frozen=True)
class Rewarder:
    oracle: RewardOracle
    endings: Endings
    charges_failures: bool
    reshape: Callable[[Transitions], None]
    seen: RewardRange = field(default_factory=RewardRange)

    def __call__(self, step: Transitions) -> None:
        """Fill in the rewards and discounts, in the task's own units."""
        steps, scales, layout = step.steps, self.oracle.task.scales, step.steps.buffer.layout
        after = step.next_states
        pairs = after[:, layout.achieved], after[:, layout.desired], steps.infos
        earned = self.oracle.rewards(*pairs)
        self.seen.include(earned)
        ends_in_success, failed = self.endings.end_in_success(earned), steps.is_dead_end
        ended = failed | ends_in_success
        if self.oracle.terminations:
            ended |= self.oracle.terminations(*pairs).astype(bool)
        step.is_reached = ends_in_success | (earned >= scales.goal_reward)
        step.discounts[:] = np.where(ended, 0, scales.gamma)

        # A penalty for a crash, say, holds under any goal.
        residuals = steps.read(RESIDUAL) if steps.buffer.has_note(RESIDUAL) else 0 * earned
        step.rewards[:] = earned + residuals
        self.reshape(step)
        if ended.any():
            value = np.where(
                failed, self._after_failure(earned, residuals), self._after_goal(earned, step)
            )
            step.rewards += np.where(ended & (step.discounts == 0), value, 0)
        self.seen.include_steps(step.rewards, step.discounts, scales.gamma)

    def _after_goal(self, earned: Array, step: Transitions) -> Array:
        """An episode that its goal ends counts as staying there, so ending is never a loss."""
        scales = self.oracle.task.scales
        later = np.where(step.is_reached, np.maximum(earned, scales.goal_reward), earned)
        return np.asarray(scales.goal_is_absorbing * later * scales.gamma / (1 - scales.gamma))

    def _after_failure(self, earned: Array, residuals: Array) -> Array:
        """A terminal failure misses the goal at every later step, so it is never a way out."""
        scales, lowest = self.oracle.task.scales, self.endings.lowest_going_on
        if scales.hit_and_miss:  # known even before any step has gone on
            lowest = min(lowest, scales.hit_and_miss[1])
        later, steps = earned, scales.gamma / (1 - scales.gamma)
        if math.isfinite(lowest):
            later = np.full_like(earned, lowest) if scales.hit_and_miss else earned.clip(lowest)
        # The task's own penalty counts towards the charge. Both together make the agent timid.
        charge = np.maximum(scales.goal_reward - later, 0) * steps
        value = later * steps + np.clip(-residuals, 0, charge)
        return np.asarray(
            self.charges_failures * (value if scales.goal_is_absorbing else value.clip(max=0))
        )
