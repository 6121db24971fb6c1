"""A reward for training that tells a near miss from a wide one."""

from dataclasses import dataclass

import numpy as np

from her.plugins.plugin import Plugin
from her.replay.relabel import Transitions


@dataclass
class DistanceReward(Plugin):
    radius: float

    def reshape(self, step: Transitions) -> None:
        """In place of the task's reward: a miss costs up to one reward unit, at the radius."""
        after, layout = step.next_states, self.run.layout
        miss = np.linalg.norm(after[:, layout.desired] - after[:, layout.achieved], axis=1)
        scales = self.run.scales
        at_goal = (1 - scales.gamma) * scales.goal_value
        step.rewards = at_goal - scales.reward * np.minimum(miss / self.radius, 1)
