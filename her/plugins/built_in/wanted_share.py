"""Replays more of the steps that lead to goals which are often wanted and seldom achieved.

The one episode in a hundred that lifts a cube is then replayed often, with no word of lifting.
"""

from dataclasses import dataclass

import numpy as np
import torch

from her.base.arrays import Array
from her.plugins.plugin import Plugin
from her.replay.buffer import ReplayBuffer, Steps
from her.replay.strategies import final, future

_CANDIDATES_PER_STEP = 4
_KERNELS = 128
_KERNEL_WIDTH = 0.5  # in deviations of the desired goals
_MOST_TIMES_THE_MEDIAN = 20


@dataclass
class WantedShare(Plugin):
    share: float
    is_weighted: bool = True  # or else any step will do after which the achieved goal moves

    def draw(self, buffer: ReplayBuffer, count: int, rng: np.random.Generator) -> Steps:
        """Up to `share` of the steps are picked by where the goal moves. The rest are uniform."""
        steps = buffer.draw((1 + _CANDIDATES_PER_STEP) * count, rng)
        spare = steps[np.arange(count, len(steps))]
        reached = (future if self.is_weighted else final)(spare, rng)
        moving = np.flatnonzero(self.run.scales.has_moved(spare.achieved_at(spare.t), reached))
        # No more than there are, so that the first few moving steps do not fill every batch.
        n_picked = min(round(self.share * count), len(moving))
        if n_picked and self.is_weighted:
            asked = buffer.draw(_KERNELS, rng)
            weights = self._rarity(reached[moving], asked.desired_at(asked.t))
            moving = rng.choice(moving, n_picked, p=weights / weights.sum())
        picked = count + moving[:n_picked]
        return steps[rng.permutation(np.concatenate([picked, np.arange(count - n_picked)]))]

    def _rarity(self, reached: Array, wanted: Array) -> Array:
        """At each reached goal, the density of the wanted ones over that of the reached ones."""
        widths = np.maximum(_KERNEL_WIDTH * wanted.std(axis=0), self.run.scales.tolerances)
        reached, wanted = ((one - wanted[0]) / widths for one in (reached, wanted))
        # Each density counts one kernel at the goal itself, which keeps the ratio finite.
        ratios = (_density(reached, wanted) + 1e-3) / (_density(reached, reached[:_KERNELS]) + 1)
        capped: Array = np.minimum(ratios, _MOST_TIMES_THE_MEDIAN * np.median(ratios))
        return capped.astype(np.float64)


def _density(points: Array, centres: Array) -> Array:
    """Sum Gaussian kernels at each point. It uses torch, whose threads a rank limits."""
    p, c = (torch.from_numpy(one.astype(np.float32)) for one in (points, centres))
    exponents = torch.addmm(p.square().sum(1) / -2, c, p.T).sub_(c.square().sum(1, True) / 2)
    return exponents.clamp_(-50, 0).exp_().sum(0).numpy()  # -|p - c|² / 2, short of denormals
