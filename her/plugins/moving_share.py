"""Replays more of the steps after which the achieved goal still moves.

After any other step, a hindsight goal is reached already, whatever the action.
"""

from dataclasses import dataclass

import numpy as np

from her.plugins.plugin import Plugin
from her.replay.buffer import ReplayBuffer, Steps

# A bounded search, so that the first few moving steps do not fill every batch.
_CANDIDATES_PER_STEP = 4


@dataclass
class MovingShare(Plugin):
    share: float

    def draw(self, buffer: ReplayBuffer, count: int, rng: np.random.Generator) -> Steps:
        """Up to `share` of the steps are picked for a move that follows. The rest are uniform."""
        steps = buffer.draw((1 + _CANDIDATES_PER_STEP) * count, rng)
        spare = steps[np.arange(count, len(steps))]
        moves = self.run.scales.has_moved(
            spare.achieved_at(spare.t), spare.achieved_at(spare.length)
        )
        picked = count + np.flatnonzero(moves)[: round(self.share * count)]
        return steps[rng.permutation(np.concatenate([picked, np.arange(count - len(picked))]))]
