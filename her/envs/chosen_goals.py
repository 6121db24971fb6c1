"""Gives a task a goal from outside. Gymnasium has no way to set one, so this looks for one."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.forms import flatten, unflatten
from her.envs.goal_functions import plain_info
from her.envs.make import Env
from her.envs.task import Task

_SEEDS = range(3)
_FIX = "Keep its goal in an attribute, as `desired_goal` shows it."


class ChosenGoals(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Each episode takes the next of the goals.

    A task that holds its goal in an attribute gets it there, and judges it as its own. Any other
    is judged by its reward, which must then tell success from failure.
    """

    def __init__(self, env: Env, task: Task, goals: Iterable[Array]) -> None:
        super().__init__(env)
        self._task, self._form, self._goals = task, task.layout.goal_form, iter(goals)
        self._replaced: list[Any] = []
        self.holders = self._holders_of_the_goal()
        self.is_obeyed = True  # the task has shown each goal as its own

    def reset(self, **options: Any) -> Any:
        self.restore()
        observation, info = self.env.reset(**options)
        self._goal = next(self._goals)
        self._replaced = [getattr(owner, name) for owner, name in self.holders]
        for (owner, name), old in zip(self.holders, self._replaced, strict=True):
            goal = unflatten(self._form, self._goal)
            setattr(owner, name, goal.astype(old.dtype) if isinstance(old, np.ndarray) else goal)
        return {**observation, "desired_goal": unflatten(self._form, self._goal)}, info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not (self.holders and self._is_same(observation["desired_goal"], self._goal)):
            self.is_obeyed = False
            if terminated:
                raise InputError(f"{self._task.name} ends episodes by a goal of its own. {_FIX}")
            reward, success = self._judged(observation, info)
            observation = {**observation, "desired_goal": unflatten(self._form, self._goal)}
            info = {**info, self._task.success_key or "is_success": success}
        return observation, reward, terminated, truncated, info

    def restore(self) -> None:
        """Give the task its own goal back, which its reset may not draw again."""
        for (owner, name), old in zip(self.holders, self._replaced, strict=False):
            setattr(owner, name, old)
        self._replaced = []

    def _judged(self, observation: Any, info: Any) -> tuple[float, bool]:
        task, state = self._task, self._task.layout.state_of(observation)
        achieved = np.array([state[task.layout.achieved]] * 3)
        goals = np.array([self._goal, state[task.layout.desired], achieved[0]])
        infos = np.array([plain_info(info)] * 3)
        chosen, own, reached = task.rewards(self.env, achieved, goals, infos)
        tells_success = bool(info.get(task.success_key, own == reached)) == (own == reached)
        if not tells_success or len({chosen, own, reached}) > 2:
            raise InputError(f"The reward of {task.name} does not tell success. {_FIX}")
        return float(chosen), bool(chosen == reached)

    def _holders_of_the_goal(self) -> list[tuple[Any, str]]:
        """The attributes of the task, or of its parts, that equal the goal after every reset."""
        task, by_reset = self.env.unwrapped, []
        for seed in _SEEDS:
            goal = flatten(self._form, self.env.reset(seed=seed)[0]["desired_goal"])
            owners = [task, *(one for one in vars(task).values() if hasattr(one, "__dict__"))]
            by_reset.append(
                {
                    (id(owner), name): (owner, name)
                    for owner in owners
                    for name, value in vars(owner).items()
                    if isinstance(value, np.ndarray | dict) and self._is_same(value, goal)
                }
            )
        return [one for key, one in by_reset[0].items() if all(key in x for x in by_reset)]

    def _is_same(self, value: Array | Mapping[str, Any], goal: Array) -> bool:
        with suppress(LookupError, TypeError, ValueError):  # it has another form
            flat = flatten(self._form, value)
            return flat.shape == goal.shape and np.array_equal(*np.float32([flat, goal]))  # type: ignore[arg-type, misc]
        return False
