"""Keeps the gripper near the object in some training episodes, so that the object gets moved."""

import numpy as np

from her.arrays import Array
from her.config import Config
from her.fetch.columns import ObjectColumns

_ACTION_PER_METRE = 10.0
_OFFSET = slice(ObjectColumns().offset, ObjectColumns().offset + 3)


class Leash:
    """For one episode. Its steps count like any others, and evaluation never uses it."""

    def __init__(self, config: Config, rng: np.random.Generator) -> None:
        self._radius = config.leash_radius if rng.random() < config.leash_share else np.inf
        self._aim = np.append(rng.normal(0, config.leash_spread, 2), 0)  # from the object

    def __call__(self, t: int, state: Array, action: Array) -> Array:
        """The policy's action near the object. Further off, a move towards it with open fingers."""
        to_object = state[_OFFSET]
        if to_object @ to_object <= self._radius**2:
            return action
        return np.append((_ACTION_PER_METRE * (to_object + self._aim)).clip(-1, 1), 1.0)
