"""OGBench's medium point maze, on its five pairs of start and goal. Needs `pip install ogbench`."""

from typing import Any

import gymnasium
import numpy as np
import ogbench

import her


class Seeded(gymnasium.Wrapper[Any, Any, Any, Any]):
    """OGBench's reset draws from NumPy's global generator and from the action space."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        np.random.seed(seed)  # noqa: NPY002
        self.action_space.seed(seed)
        return self.env.reset(seed=seed, options=options)


def make() -> her.Env:
    maze = ogbench.make_env_and_datasets("pointmaze-medium-navigate-v0", env_only=True)
    return her.GoalWrapper(
        Seeded(maze), achieved=[0, 1], desired=lambda seen, info: info["goal"], tolerance=1.0
    )
