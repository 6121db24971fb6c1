"""Mixes goals that the task has asked for into the hindsight goals (Pitis et al. 2020).

Future goals lie wherever the agent happened to go. These show it the goals that it will be set.
"""

from dataclasses import dataclass

import numpy as np

from her.base.arrays import Array
from her.plugins.plugin import Plugin
from her.replay.buffer import Steps
from her.replay.strategies import future


@dataclass
class DesiredGoals(Plugin):
    share: float

    def relabel(self, steps: Steps, rng: np.random.Generator) -> Array:
        goals = future(steps, rng)
        chosen = np.flatnonzero(rng.random(len(steps)) < self.share)
        others = steps.draw_others(len(chosen), rng)
        goals[chosen] = others.desired_at(others.t)
        return goals
