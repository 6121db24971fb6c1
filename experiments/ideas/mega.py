"""Pursue the rarest goal that has been achieved and still seems in reach (Pitis et al. 2020).

her train --plugins experiments/ideas/mega.py:Mega --env-name PointMaze_UMaze-v3
"""

from dataclasses import dataclass

import numpy as np

import her


@dataclass
class Mega(her.Plugin):
    share: float = 0.8  # of the episodes; the others pursue the task's own goal
    candidates: int = 100
    out_of_reach: float = 0.3  # the fraction of candidates, lowest in value, that is passed over
    bandwidth: float = 0.2  # of the density's kernel, in standard deviations of the goals

    def choose_goal(self, state: her.Array, rng: np.random.Generator) -> her.Array | None:
        if not len(self.worker.buffer) or rng.random() >= self.share:
            return None
        goals = self.achieved_goals(self.candidates, rng)
        states = np.tile(state, (len(goals), 1))
        states[:, self.run.layout.desired] = goals
        values = self.run.values(states)
        goals = goals[values >= np.quantile(values, self.out_of_reach)]
        rarest: her.Array = goals[self.density(goals, self.achieved_goals(1000, rng)).argmin()]
        return rarest

    def achieved_goals(self, count: int, rng: np.random.Generator) -> her.Array:
        steps = self.worker.buffer.draw(count, rng)
        return steps.achieved_at(steps.t + 1)

    def density(self, goals: her.Array, seen: her.Array) -> her.Array:
        """A Gaussian kernel estimate, up to a factor."""
        spreads = seen.std(axis=0)
        gaps = (goals[:, None] - seen) / (self.bandwidth * np.where(spreads > 0, spreads, 1))
        densities: her.Array = np.exp(-(gaps**2).sum(axis=2) / 2).mean(axis=1)
        return densities
