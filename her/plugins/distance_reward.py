"""A reward for training that tells a near miss from a wide one."""

from dataclasses import dataclass

import numpy as np

from her.plugins.plugin import Plugin
from her.replay.relabel import Transitions


@dataclass
class DistanceReward(Plugin):
    radius: float

    def reshape(self, step: Transitions) -> None:
        """From 0 at the goal down to -1 at the radius and beyond, in place of the task's reward."""
        after, layout = step.next_states, self.run.layout
        miss = np.linalg.norm(after[:, layout.desired] - after[:, layout.achieved], axis=1)
        step.rewards = -np.minimum(miss / self.radius, 1)
