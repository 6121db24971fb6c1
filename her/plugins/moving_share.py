"""Replays more of the steps after which the achieved goal still moves.

After any other step, a hindsight goal is reached already, whatever the action.
"""

from dataclasses import dataclass

import numpy as np

from her.base.arrays import Array
from her.plugins.plugin import Plugin
from her.replay.buffer import ReplayBuffer, Steps

_SMALLEST_MOVE = 1e-3  # in the goal's units; an object at rest in a simulator trembles by less
# A bounded search, so that the first few moving steps do not fill every batch.
_CANDIDATES_PER_STEP = 4


def has_moved(before: Array, after: Array) -> Array:
    moved: Array = np.vecdot(after - before, after - before) > _SMALLEST_MOVE**2
    return moved


@dataclass
class MovingShare(Plugin):
    share: float

    def draw(self, buffer: ReplayBuffer, count: int, rng: np.random.Generator) -> Steps:
        """Up to `share` of the steps are picked for a move that follows. The rest are uniform."""
        steps = buffer.draw((1 + _CANDIDATES_PER_STEP) * count, rng)
        spare = steps[np.arange(count, len(steps))]
        moves = has_moved(spare.achieved_at(spare.t), spare.achieved_at(spare.length))
        picked = count + np.flatnonzero(moves)[: round(self.share * count)]
        return steps[rng.permutation(np.concatenate([picked, np.arange(count - len(picked))]))]
