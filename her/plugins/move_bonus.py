"""Makes a step cost less if it moved the achieved goal, so that the agent learns to move it.

Hindsight teaches nothing until the achieved goal moves, and a reward for one goal says little of
the others. This bonus holds for every goal, so each chance contact teaches where to find the next.
"""

from dataclasses import dataclass

from her.envs.layout import Layout
from her.plugins.moving_share import has_moved
from her.replay.relabel import Transitions


@dataclass(frozen=True)
class MoveBonus:
    layout: Layout
    share: float

    def __call__(self, step: Transitions) -> None:
        """Only costs shrink. A positive bonus could make wandering pay better than finishing."""
        achieved = self.layout.achieved
        moved = has_moved(step.states[:, achieved], step.next_states[:, achieved])
        step.rewards[moved & (step.rewards < 0)] *= 1 - self.share
