"""envpool's port of highway-env's parking. It needs the package envpool."""

from typing import Any

import envpool
import numpy as np
from gymnasium.vector import VectorWrapper

import her

# The reward of highway-env's parking-v0 weighs x, y, the two speeds, and the heading's cos and sin.
_WEIGHTS = np.array([1, 0.3, 0, 0, 0.02, 0.02])


class Parking(VectorWrapper):
    """Adds `compute_reward`, and makes a reset follow its seed."""

    def __init__(self, num_envs: int = 8) -> None:
        super().__init__(_pool(num_envs, seed=0))

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        if seed is not None:  # a pool takes a seed only when it is built, which is quick
            self.env = _pool(self.num_envs, seed % 2**30)
        return self.env.reset()

    def compute_reward(self, achieved_goal: her.Array, desired_goal: her.Array, info: Any) -> Any:
        return -np.sqrt(abs(achieved_goal - desired_goal) @ _WEIGHTS)


def _pool(num_envs: int, seed: int) -> Any:
    return envpool.make_gymnasium("parking-v0", num_envs=num_envs, num_threads=1, seed=seed)
