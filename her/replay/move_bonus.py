"""Makes a failed step cost less if it moved the achieved goal, so that the agent learns to move it.

Hindsight teaches nothing until the achieved goal moves, and a reward for one goal says nothing of
the others. This bonus holds for every goal, so each chance contact teaches where to find the next.
"""

from dataclasses import dataclass

import numpy as np

from her.envs.layout import Layout
from her.envs.reward_range import RewardRange
from her.replay.sampler import Transitions

_SMALLEST_MOVE = 1e-3  # in the goal's units; an object at rest in a simulator trembles by less


@dataclass(frozen=True)
class MoveBonus:
    layout: Layout
    reward_range: RewardRange
    share: float

    def __call__(self, step: Transitions) -> None:
        """Close a share of the gap to the highest reward, so that success still pays best."""
        achieved = self.layout.achieved
        moves = np.abs(step.next_states[:, achieved] - step.states[:, achieved])
        moved = moves.max(axis=1) > _SMALLEST_MOVE
        step.rewards[moved] += self.share * (self.reward_range.highest - step.rewards[moved])
