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
        self._name = task.name
        self._goals = iter(goals)
        self._form = task.layout.forms["desired_goal"]
        self._goal_form = task.layout.goal_form  # one frame, if the observations are stacked
        # The task's goal and the one that replaced it, until the next step confirms the change.
        self._change: tuple[Array, Array] | None = None

    def reset(self, **options: Any) -> Any:
        observation, info = self.env.reset(**options)
        old_goal = flatten(self._form, observation["desired_goal"])
        goal = next(self._goals)
        self._change = None
        if np.allclose(old_goal, goal, rtol=1e-12, atol=0):
            return observation, info
        set_goal = goal_setter(self.env)
        if set_goal is None:
            raise InputError(
                f"{self._name} has no set_goal(goal), so it cannot be given a goal. Define that "
                "method, or replay episodes by the `seed` column that --csv writes."
            )
        self._change = (old_goal, goal)
        new_observation = set_goal(unflatten(self._goal_form, goal))
        # What set_goal returns is a single frame, so it cannot stand for a stack of them.
        is_stacked = self._form != self._goal_form
        if is_stacked or not new_observation:
            new_observation = {**observation, "desired_goal": unflatten(self._form, goal)}
        return new_observation, info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        if self._change:
            old_goal, goal = self._change
            self._change = None
            self._require_the_new_goal(observation, old_goal, goal)
        return observation, *rest

    def _require_the_new_goal(self, observation: Any, old_goal: Array, goal: Array) -> None:
        """The goal that the task shows may be noisy, so it need only be half way to the new one."""
        shown = flatten(self._form, observation["desired_goal"])
        rounding = 1e-6 * abs(goal).max()
        allowed_error = np.linalg.norm(old_goal - goal) / 2 + rounding
        if np.linalg.norm(shown - goal) > allowed_error:
            raise InputError(
                f"{self._name} was given the goal {goal}, but shows {shown}. Define "
                "set_goal(goal) on the outermost wrapper that holds or converts the goal."
            )
