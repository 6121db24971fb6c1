"""Keeps the gripper near the object in some training episodes, so that the object gets moved."""

import numpy as np

from her.base.arrays import Array
from her.config.settings import Config
from her.plugins.fetch.columns import ObjectColumns

_ACTION_PER_METRE = 10.0
_OPEN = 1.0
_OFFSET = slice(ObjectColumns().offset, ObjectColumns().offset + 3)


class Leash:
    """For one episode. Its steps count like any others, and evaluation never uses it."""

    def __init__(self, config: Config, rng: np.random.Generator) -> None:
        self._radius, self._grasps = config.leash_radius, config.leash_grasp
        self._aim = np.append(rng.normal(0, config.leash_spread, 2), 0)  # from the object

    @classmethod
    def draw(cls, config: Config, rng: np.random.Generator) -> "Leash | None":
        """A leash, in the configured share of episodes."""
        return (
            cls(config, rng) if config.leash_share and rng.random() < config.leash_share else None
        )

    def __call__(self, state: Array, action: Array) -> Array:
        """The policy's move near the object. Further off, a move towards it with open fingers."""
        to_object = state[_OFFSET]
        if to_object @ to_object > self._radius**2:
            return np.append((_ACTION_PER_METRE * (to_object + self._aim)).clip(-1, 1), _OPEN)
        return np.append(action[:3], -_OPEN) if self._grasps else action
