"""Makes a step cost less if it moved the achieved goal, so that the agent learns to move it.

Hindsight teaches nothing until the achieved goal moves, and a reward for one goal says little of
the others. This bonus holds for every goal, so each chance contact teaches where to find the next.
"""

from dataclasses import dataclass

from her.base.arrays import Array
from her.plugins.plugin import Plugin
from her.plugins.views import RunView
from her.replay.relabel import Transitions


@dataclass
class MoveBonus(Plugin):
    share: float

    def reshape(self, step: Transitions) -> None:
        achieved = self.run.layout.achieved
        moved = self.run.scales.has_moved(step.states[:, achieved], step.next_states[:, achieved])
        waive(step, self.share * moved, self.run)


def waive(step: Transitions, shares: Array, run: RunView) -> None:
    """Only costs shrink. A positive bonus could make wandering earn more than finishing."""
    at_goal = (1 - float(run.config.gamma)) * run.scales.goal_value
    costly = (shares > 0) & (step.rewards < at_goal)
    kept = (1 - shares[costly]).astype(step.rewards.dtype)
    step.rewards[costly] = at_goal + (step.rewards[costly] - at_goal) * kept
