"""Meta-World's reach task, with its own test of success. Needs `pip install metaworld`."""

from typing import Any

import gymnasium
import metaworld

import her


class Seeded(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Meta-World's reset ignores its seed."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self.get_wrapper_attr("seed")(seed)
        return self.env.reset()


def make() -> her.Env:
    task = metaworld.ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE["reach-v3-goal-observable"](seed=0)
    task._freeze_rand_vec, task.seeded_rand_vec = False, True  # a new goal in each episode
    return her.GoalWrapper(
        gymnasium.wrappers.TimeLimit(Seeded(task), task.max_path_length),
        achieved=lambda seen, info: task.tcp_center,
        desired=slice(-3, None),
        tolerance=0.05,
        observation=[0, 1, 2, 3, 18, 19, 20, 21],  # the hand, now and a step ago; no object counts
    )
