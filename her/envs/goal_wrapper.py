"""Makes a goal task of any environment."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.building.make import Env
from her.envs.scales import checked_tolerance, is_within

Part = slice | Sequence[int] | Callable[[Any, dict[str, Any]], Any]


class GoalWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Gives a reward of 0 where the achieved goal is within the tolerance, and -1 elsewhere.

    Each part is a slice or a list of indices into the flattened observation, or a function of
    `(observation, info)`, where `info` also holds what the last reset gave. `tolerance` is a
    Euclidean distance, or a limit for each entry. `observation` must not reveal the desired goal,
    which hindsight replaces. By default it is every entry but the indices in `desired`.
    """

    set_goal: Any = None  # it hides any such method of the inner task, which has other goals

    def __init__(
        self,
        env: Env,
        *,
        achieved: Part,
        desired: Part,
        tolerance: float | Sequence[float],
        observation: Part | None = None,
    ) -> None:
        super().__init__(env)
        if observation is None:
            entries = np.arange(spaces.flatdim(env.observation_space))
            hidden: Any = [] if callable(desired) else self._select(entries, desired, "desired")
            observation = np.setdiff1d(entries, hidden).tolist()
        self._parts = {"observation": observation, "achieved": achieved, "desired": desired}
        # Only a real observation tells how many numbers a function gives.
        needs_reset = any(map(callable, self._parts.values()))
        example = self._split(*env.reset() if needs_reset else (env.observation_space.sample(), {}))
        sizes = len(example["achieved_goal"]), len(example["desired_goal"])
        if sizes[0] != sizes[1] or not sizes[0]:
            raise InputError(f"GoalWrapper's two goals need one size above 0, not {sizes}.")
        self.goal_tolerance = checked_tolerance(tolerance, sizes[0])
        self.observation_space = spaces.Dict(
            {key: spaces.Box(-np.inf, np.inf, x.shape, np.float64) for key, x in example.items()}
        )

    def reset(self, **options: Any) -> tuple[dict[str, Array], dict[str, Any]]:
        observation, self._reset_info = self.env.reset(**options)
        return self._split(observation, self._reset_info), self._reset_info

    def step(self, action: Any) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        entries = self._split(observation, self._reset_info | info)
        reward = float(self.compute_reward(entries["achieved_goal"], entries["desired_goal"], info))
        return entries, reward, terminated, truncated, {**info, "is_success": reward == 0}

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        return is_within(achieved_goal - desired_goal, self.goal_tolerance) - 1.0

    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        """It hides any such function of the inner task, which is about other goals."""
        return np.zeros(np.shape(achieved_goal)[:-1], bool)

    def _split(self, observation: Any, info: dict[str, Any]) -> dict[str, Array]:
        flat: Any = spaces.flatten(self.env.observation_space, observation)
        values = (
            part(observation, info) if callable(part) else self._select(flat, part, name)
            for name, part in self._parts.items()
        )
        observed, achieved, desired = (np.array(one, np.float64).ravel() for one in values)
        return {"observation": observed, "achieved_goal": achieved, "desired_goal": desired}

    @staticmethod
    def _select(flat: Array, indices: Any, name: str) -> Array:
        try:
            return flat[indices if isinstance(indices, slice) else np.array(indices, np.intp)]
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(
                f"GoalWrapper's `{name}` must be a slice, a list of indices below {len(flat)} or a "
                f"function of (observation, info), not {indices!r}."
            ) from error
