"""OGBench's point mazes and its single cube (Park et al. 2025). Needs `pip install ogbench`.

`make` takes the name of a dataset, such as "pointmaze-large-stitch" or "cube-single-noisy". An
episode has one of the task's five evaluation goals: `task_id`, or else one drawn at random.
"""

from typing import Any

import gymnasium
import numpy as np
import ogbench

import her

# An observation has the cube's position from this centre, in tenths of a metre.
_CUBE_ENTRIES = [19, 20, 21]
_CUBE_CENTRE = np.array([0.425, 0.0, 0.0])
_CUBE_SCALE = 10


class Seeded(gymnasium.Wrapper[Any, Any, Any, Any]):
    """OGBench's reset draws from NumPy's global generator and from the action space."""

    def __init__(self, env: gymnasium.Env[Any, Any], task_id: int | None = None) -> None:
        super().__init__(env)
        self._options = {"task_id": task_id} if task_id else None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            np.random.seed(seed % 2**32)  # noqa: NPY002
            self.action_space.seed(seed)
        return self.env.reset(seed=seed, options=options or self._options)


def make(name: str = "pointmaze-medium-navigate", task_id: int | None = None) -> her.Env:
    if not name.startswith(("pointmaze-", "cube-single-")):
        raise ValueError(f"{name!r} is neither a point maze nor the single cube.")
    env = Seeded(ogbench.make_env_and_datasets(f"{name}-v0", env_only=True), task_id)
    if name.startswith("pointmaze-"):
        return her.GoalWrapper(env, achieved=[0, 1], desired=_goal_in_maze, tolerance=1.0)

    def target_of_cube(seen: Any, info: dict[str, Any]) -> Any:
        # Success is judged by this place. The cube in `info["goal"]` has settled a little from it.
        (target,) = env.get_wrapper_attr("cur_task_info")["goal_xyzs"]
        return (target - _CUBE_CENTRE) * _CUBE_SCALE

    return her.GoalWrapper(env, achieved=_CUBE_ENTRIES, desired=target_of_cube, tolerance=0.4)


def _goal_in_maze(seen: Any, info: dict[str, Any]) -> Any:
    return info["goal"]
