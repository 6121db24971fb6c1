"""Gives a task its goals from outside."""

from collections.abc import Callable, Iterable
from typing import Any

import gymnasium
import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.building.library import library_goal_setter
from her.envs.building.make import Env
from her.envs.spaces.forms import flatten, unflatten
from her.envs.task import Task


def goal_setter(env: Env) -> Callable[[Any], Any] | None:
    if env.has_wrapper_attr("set_goal"):
        return env.get_wrapper_attr("set_goal")  # type: ignore[no-any-return]
    return library_goal_setter(env)


class ChosenGoals(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Each episode takes the next of the goals. The task itself rewards it and shows it."""

    def __init__(self, env: Env, task: Task, goals: Iterable[Array]) -> None:
        super().__init__(env)
        self._name, self._form, self._goals = (
            task.name,
            task.layout.forms["desired_goal"],
            iter(goals),
        )
        self._goal_form = task.layout.goal_form  # one frame, if the observations are stacked
        self._change: tuple[Array, Array] | None = None  # which the next step must confirm

    def reset(self, **options: Any) -> Any:
        observation, info = self.env.reset(**options)
        own, goal = flatten(self._form, observation["desired_goal"]), next(self._goals)
        self._change = None
        if np.allclose(own, goal, rtol=1e-12, atol=0):
            return observation, info
        if (set_goal := goal_setter(self.env)) is None:
            raise InputError(
                f"{self._name} has no set_goal(goal), so it cannot be given a goal. Define that "
                "method, or replay episodes by the `seed` column that --csv writes."
            )
        self._change = own, goal
        fresh = set_goal(unflatten(self._goal_form, goal))
        if self._form != self._goal_form:  # the task's own observation is not stacked
            fresh = None
        return fresh or {**observation, "desired_goal": unflatten(self._form, goal)}, info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        if self._change:
            (own, goal), self._change = self._change, None
            shown = flatten(self._form, observation["desired_goal"])
            if (
                np.linalg.norm(shown - goal)
                > np.linalg.norm(own - goal) / 2 + 1e-6 * abs(goal).max()
            ):
                raise InputError(
                    f"{self._name} was given the goal {goal}, but shows {shown}. Define "
                    "set_goal(goal) on the outermost wrapper that holds or converts the goal."
                )
        return observation, *rest
