"""All that training knows about a task."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from her.base.arrays import Array
from her.envs.fetch_stepping import stepped_directly
from her.envs.goal_functions import CallStyle, GoalFunction
from her.envs.layout import Layout
from her.envs.make import Env, make_env, wrapped


def build_env(name: str, kwargs: dict[str, Any], wrappers: tuple[str, ...] = ()) -> Env:
    """An environment for training or evaluation."""
    # The start-up check does the work of Gymnasium's, which would warn once for each instance.
    env = make_env(name, **{"disable_env_checker": True, **kwargs})
    return wrapped(stepped_directly(env), wrappers)


@dataclass(frozen=True)
class Task:
    """What the start-up check found. It is plain data, so that all ranks can share one finding."""

    name: str
    kwargs: dict[str, Any]
    layout: Layout
    horizon: int
    success_key: str
    wrappers: tuple[str, ...] = ()
    reward_style: CallStyle = "batches"
    termination_style: CallStyle | None = None  # None: no goal makes `compute_terminated` true
    info_bytes: int = 0  # memory for one step's `info`; 0 if no goal function reads it
    observes_achieved_goal: bool = True

    @property
    def reads_info(self) -> bool:
        return self.info_bytes > 0

    def cut_to(self, horizon: int | None) -> "Task":
        """The same task, with episodes no longer than this."""
        return replace(self, horizon=min(self.horizon, horizon or self.horizon))

    def build(self) -> Env:
        return build_env(self.name, self.kwargs, self.wrappers)

    def rewards(self, env: Env, achieved: Array, desired: Array, infos: Array | None) -> Array:
        return GoalFunction(env, "compute_reward", self.reward_style)(achieved, desired, infos)

    def terminations(self, env: Env, achieved: Array, desired: Array, infos: Array | None) -> Array:
        if self.termination_style is None:
            return np.zeros(len(achieved), dtype=bool)
        function = GoalFunction(env, "compute_terminated", self.termination_style)
        return function(achieved, desired, infos).astype(bool)
