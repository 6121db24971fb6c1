"""Keeps the gripper near the object in some training episodes, so that the object gets moved."""

from dataclasses import dataclass

import numpy as np

from her.base.arrays import Array
from her.plugins.built_in.fetch.columns import ObjectColumns
from her.plugins.plugin import Plugin, Steer

_ACTION_PER_METRE = 10.0
_OPEN = 1.0
_OFFSET = slice(ObjectColumns().offset, ObjectColumns().offset + 3)


@dataclass
class Leash(Plugin):
    """Pulls the gripper in training. Its steps count like any others."""

    share: float
    radius: float
    spread: float
    grasp: bool

    def steer(self, rng: np.random.Generator) -> Steer | None:
        if rng.random() >= self.share:
            return None
        aim = np.append(rng.normal(0, self.spread, 2), 0)  # from the object

        def pull(t: int, state: Array, action: Array) -> Array:
            """The policy's move near the object. Further off, towards it with open fingers."""
            to_object = state[_OFFSET]
            if to_object @ to_object > self.radius**2:
                return np.append((_ACTION_PER_METRE * (to_object + aim)).clip(-1, 1), _OPEN)
            return np.append(action[:3], -_OPEN) if self.grasp else action

        return pull
