"""The additions that choose which stored steps are replayed."""

import numpy as np
import torch

from her.base.arrays import Array
from her.plugins.built_in.addition import Addition, Profile
from her.replay.buffer import ReplayBuffer, Steps
from her.replay.sampling import final, future

_CANDIDATES_PER_STEP = 4
_KERNELS = 128
_KERNEL_WIDTH = 0.5  # in deviations of the desired goals
_MOST_TIMES_THE_MEDIAN = 20


class MovingShare(Addition):
    """Takes a part of each sample from steps after which the achieved goal moves."""

    flag = "moving_share"

    def draw(self, buffer: ReplayBuffer, count: int, rng: np.random.Generator) -> Steps:
        steps = buffer.draw((1 + _CANDIDATES_PER_STEP) * count, rng)
        candidates = steps[np.arange(count, len(steps))]
        reached = self._later_goals(candidates, rng)
        has_moved = self.run.scales.has_moved(candidates.achieved_at(candidates.t), reached)
        moving = np.flatnonzero(has_moved)
        # No more than there are, so that the first few moving steps do not fill every batch.
        n_picked = min(round(getattr(self.run.config, self.flag) * count), len(moving))
        picked = count + self._pick(moving, n_picked, reached, buffer, rng)
        uniform = np.arange(count - n_picked)
        return steps[rng.permutation(np.concatenate([picked, uniform]))]

    def _later_goals(self, steps: Steps, rng: np.random.Generator) -> Array:
        return final(steps, rng)

    def _pick(
        self,
        rows: Array,
        count: int,
        reached: Array,
        buffer: ReplayBuffer,
        rng: np.random.Generator,
    ) -> Array:
        return rows[:count]


class WantedShare(MovingShare):
    """Prefers the moves that lead to goals which are often desired and seldom achieved.

    The one episode in a hundred that lifts a cube is then replayed often, with no word of lifting.
    """

    flag = "wanted_share"
    needs_tolerance = True

    @classmethod
    def derive(cls, profile: Profile) -> float:
        has_rival = profile.config.moving_share or "draw" in profile.users_methods
        return 0.5 if profile.has_object and not has_rival else 0.0

    def _later_goals(self, steps: Steps, rng: np.random.Generator) -> Array:
        return future(steps, rng)

    def _pick(
        self,
        rows: Array,
        count: int,
        reached: Array,
        buffer: ReplayBuffer,
        rng: np.random.Generator,
    ) -> Array:
        if not count:
            return rows[:0]
        others = buffer.draw(_KERNELS, rng)
        weights = self._rarity(reached[rows], others.desired_at(others.t))
        return rng.choice(rows, count, p=weights / weights.sum())

    def _rarity(self, reached: Array, wanted: Array) -> Array:
        """At each reached goal, the density of the desired ones over that of the reached ones."""
        widths = np.maximum(_KERNEL_WIDTH * wanted.std(axis=0), self.run.scales.tolerances)
        reached = (reached - wanted[0]) / widths
        wanted = (wanted - wanted[0]) / widths
        # Each density counts one kernel at the goal itself, which keeps the ratio finite.
        ratios = (_density(reached, wanted) + 1e-3) / (_density(reached, reached[:_KERNELS]) + 1)
        capped: Array = np.minimum(ratios, _MOST_TIMES_THE_MEDIAN * np.median(ratios))
        return capped.astype(np.float64)


def _density(at: Array, kernels: Array) -> Array:
    """Sum Gaussian kernels at each point. It uses torch, whose threads a rank limits."""
    points = torch.from_numpy(at.astype(np.float32))
    centres = torch.from_numpy(kernels.astype(np.float32))
    # The exponent is -|point - centre|² / 2, expanded so that one product gives all pairs.
    exponents = torch.addmm(points.square().sum(1) / -2, centres, points.T)
    exponents -= centres.square().sum(1, keepdim=True) / 2
    exponents.clamp_(-50, 0)  # short of denormals, which are slow
    return exponents.exp_().sum(0).numpy()
