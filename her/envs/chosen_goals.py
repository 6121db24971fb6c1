"""Tests on goals that the user lists. Gymnasium has no way to set a goal, so this finds one."""

from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.goal_functions import plain_info
from her.envs.make import Env
from her.envs.task import Task

_SEEDS = range(3)
_FIX = "Keep its goal in an attribute, as the array that `desired_goal` shows."


class ChosenGoals(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Each episode takes the next of the goals.

    A task that holds its goal in an attribute gets it there, and judges it as its own. Any other
    is judged by its reward, which must then tell success from failure.
    """

    def __init__(self, env: Env, task: Task, goals: Iterable[Array]) -> None:
        super().__init__(env)
        self._task, self._goals = task, iter(goals)
        self._holders = _holders_of_the_goal(env)

    def reset(self, **options: Any) -> Any:
        observation, info = self.env.reset(**options)
        self._goal = next(self._goals)
        for owner, name in self._holders:
            setattr(owner, name, self._goal.astype(getattr(owner, name).dtype))
        return {**observation, "desired_goal": self._goal}, info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not np.allclose(observation["desired_goal"], self._goal, rtol=1e-6, atol=0):
            if terminated:
                raise InputError(f"{self._task.name} ends episodes by a goal of its own. {_FIX}")
            reward, success = self._judged(observation, info)
            observation = {**observation, "desired_goal": self._goal}
            info = {**info, self._task.success_key: success}
        return observation, reward, terminated, truncated, info

    def _judged(self, observation: Any, info: Any) -> tuple[float, bool]:
        achieved = np.array([observation["achieved_goal"]] * 3)
        goals = np.array([self._goal, observation["desired_goal"], achieved[0]])
        infos = np.array([plain_info(info)] * 3)
        chosen, own, reached = self._task.rewards(self.env, achieved, goals, infos)
        tells_success = bool(info[self._task.success_key]) == (own == reached)
        if not tells_success or len({chosen, own, reached}) > 2:
            raise InputError(f"The reward of {self._task.name} does not tell success. {_FIX}")
        return float(chosen), bool(chosen == reached)


def _holders_of_the_goal(env: Env) -> list[tuple[Any, str]]:
    """The attributes of the task, or of its parts, that equal the goal after every reset."""
    task, found = env.unwrapped, None
    for seed in _SEEDS:
        goal = env.reset(seed=seed)[0]["desired_goal"]
        owners = [task, *(one for one in vars(task).values() if hasattr(one, "__dict__"))]
        holders = {
            (id(owner), name): (owner, name)
            for owner in owners
            for name, value in vars(owner).items()
            if isinstance(value, np.ndarray)
            and value.shape == goal.shape
            and np.allclose(value, goal, rtol=1e-6, atol=0)
        }
        found = (
            holders if found is None else {key: one for key, one in found.items() if key in holders}
        )
    return list((found or {}).values())
