"""A reward for training that tells a near miss from a wide one."""

from dataclasses import dataclass

import numpy as np

from her.envs.layout import Layout
from her.envs.reward_range import RewardRange
from her.replay.relabel import Transitions


@dataclass(frozen=True)
class DistanceReward:
    layout: Layout
    reward_range: RewardRange
    radius: float

    def __call__(self, step: Transitions) -> None:
        """From 0 at the goal down to -1 at the radius and beyond, in place of the task's reward."""
        after = step.next_states
        miss = np.linalg.norm(
            after[:, self.layout.desired] - after[:, self.layout.achieved], axis=1
        )
        step.rewards[:] = -np.minimum(miss / self.radius, 1)
        self.reward_range.include(step.rewards)
