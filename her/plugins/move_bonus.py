"""Makes a step cost less if it moved the achieved goal, so that the agent learns to move it.

Hindsight teaches nothing until the achieved goal moves, and a reward for one goal says little of
the others. This bonus holds for every goal, so each chance contact teaches where to find the next.
"""

from dataclasses import dataclass

from her.plugins.plugin import Plugin
from her.replay.relabel import Transitions


@dataclass
class MoveBonus(Plugin):
    share: float

    def reshape(self, step: Transitions) -> None:
        """Only costs shrink. A positive bonus could make wandering pay better than finishing."""
        achieved = self.run.layout.achieved
        moved = self.run.scales.has_moved(step.states[:, achieved], step.next_states[:, achieved])
        at_goal = (1 - self.run.config.gamma) * self.run.scales.goal_value
        costly = moved & (step.rewards < at_goal)
        step.rewards[costly] = at_goal + (step.rewards[costly] - at_goal) * (1 - self.share)
