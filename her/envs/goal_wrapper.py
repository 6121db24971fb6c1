"""Makes a goal task of any environment, or of any batch of them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.building.make import Env, VectorEnv, is_batch
from her.envs.building.nests import as_numpy, at_their_ends, by_row, final_key_of, like
from her.envs.scales import checked_tolerance, is_within
from her.envs.spaces.forms import Form, flatten
from her.envs.spaces.layout import ENTRIES
from her.envs.spaces.reading import form_of

Part = slice | Sequence[int] | Callable[[Any, dict[str, Any]], Any]


class _Goals:
    """What the wrapper of one environment and that of a batch have in common."""

    set_goal: Any = None  # it hides any such method of the inner task, which has other goals

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        return is_within(achieved_goal - desired_goal, self.goal_tolerance) - 1.0

    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        """It hides any such function of the inner task, which is about other goals."""
        return np.zeros(np.shape(achieved_goal)[:-1], bool)

    def _declare(
        self, env: Any, parts: dict[str, Any], tolerance: Any, rows: tuple[int, ...] = ()
    ) -> spaces.Dict:
        """Returns the space of one environment's observations."""
        self._space = env.single_observation_space if rows else env.observation_space
        self._parts, self._rows = parts, rows
        if parts["observation"] is None:
            entries, desired = np.arange(spaces.flatdim(self._space)), parts["desired"]
            hidden: Any = [] if callable(desired) else _select(entries, desired, "desired")
            parts["observation"] = np.setdiff1d(entries, hidden).tolist()
        # Only a real observation tells how many numbers a function gives.
        needs_reset = any(map(callable, parts.values()))
        first: Any = as_numpy(env.reset()) if needs_reset else (env.observation_space.sample(), {})
        sizes = {key: one.shape[-1] for key, one in self._split(*first).items()}
        if (goals := (sizes["achieved_goal"], sizes["desired_goal"]))[0] != goals[1] or 0 in goals:
            raise InputError(f"GoalWrapper's two goals need one size above 0, not {goals}.")
        self.goal_tolerance = checked_tolerance(tolerance, goals[0])
        return spaces.Dict(
            {x: spaces.Box(-np.inf, np.inf, (n,), np.float64) for x, n in sizes.items()}
        )

    def _split(self, observation: Any, info: dict[str, Any]) -> dict[str, Array]:
        flat = None if all(map(callable, self._parts.values())) else self._flat(observation)
        values = (
            part(observation, info) if callable(part) else _select(flat, part, name)
            for name, part in self._parts.items()
        )
        arrays = (np.array(one, np.float64).reshape(*self._rows, -1) for one in values)
        return dict(zip(ENTRIES, arrays, strict=True))

    def _flat(self, observation: Any) -> Any:
        if self._rows:
            return flatten(self._form, observation)
        return spaces.flatten(self._space, observation)

    @cached_property
    def _form(self) -> Form:
        return form_of(self._space, "The observation")


class GoalWrapper(_Goals, gymnasium.Wrapper[Any, Any, Any, Any]):
    """Makes a goal task of any environment, with a reward of 0 at the goal and -1 elsewhere.

    Each part is a slice or a list of indices into the flattened observation, or a function of
    `(observation, info)`, where `info` also holds what the last reset gave. `tolerance` is a
    Euclidean distance, or a limit for each entry. `observation` must not reveal the desired goal,
    which hindsight replaces. By default it is every entry but the indices in `desired`.
    """

    def __init__(
        self,
        env: Env,
        *,
        achieved: Part,
        desired: Part,
        tolerance: float | Sequence[float],
        observation: Part | None = None,
    ) -> None:
        if is_batch(env):
            raise InputError("GoalWrapper takes one environment. Use her.VectorGoalWrapper.")
        super().__init__(env)
        parts = {"observation": observation, "achieved": achieved, "desired": desired}
        self.observation_space = self._declare(env, parts, tolerance)

    def reset(self, **options: Any) -> tuple[dict[str, Array], dict[str, Any]]:
        observation, self._reset_info = self.env.reset(**options)
        return self._split(observation, self._reset_info), self._reset_info

    def step(self, action: Any) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        entries = self._split(observation, self._reset_info | info)
        reward = float(self.compute_reward(entries["achieved_goal"], entries["desired_goal"], info))
        return entries, reward, terminated, truncated, {**info, "is_success": reward == 0}


class VectorGoalWrapper(_Goals, gymnasium.vector.VectorWrapper):
    """`GoalWrapper` for a batch. A function gets NumPy arrays with a row for each environment.

    It gives and takes NumPy arrays, whatever the library of the batch is.
    """

    _example: Any  # of the batch's own arrays
    _reset_info: dict[str, Any]

    def __init__(
        self,
        envs: VectorEnv,
        *,
        achieved: Part,
        desired: Part,
        tolerance: float | Sequence[float],
        observation: Part | None = None,
    ) -> None:
        super().__init__(envs)
        parts = {"observation": observation, "achieved": achieved, "desired": desired}
        self.single_observation_space = self._declare(envs, parts, tolerance, (envs.num_envs,))
        self.observation_space = batch_space(self.single_observation_space, envs.num_envs)

    def reset(self, **options: Any) -> tuple[dict[str, Array], dict[str, Any]]:
        if "reset_mask" in (options.get("options") or {}):  # the other rows keep their reset's info
            observation, info = as_numpy(self.env.reset(**like(self._example, options)))
            return self._split(observation, self._reset_info), info
        self._example, info = self.env.reset(**options)
        observation, self._reset_info = as_numpy((self._example, info))
        return self._split(observation, self._reset_info), self._reset_info

    def step(self, actions: Any) -> Any:
        observation, _, *ends, info = as_numpy(self.env.step(like(self._example, actions)))
        last = entries = self._split(observation, self._reset_info | info)
        if key := final_key_of(info):
            info, ended = by_row(info, self.num_envs), np.logical_or(*ends)
            observation, info = at_their_ends(observation, info, ended)
            info[key] = last = self._split(observation, self._reset_info | info)
        rewards = self.compute_reward(last["achieved_goal"], last["desired_goal"], info)
        reported = {"is_success": rewards == 0, "_is_success": np.ones(self.num_envs, bool)}
        return entries, rewards, *ends, info | reported


def _select(flat: Any, indices: Any, name: str) -> Any:
    try:
        return flat[..., indices if isinstance(indices, slice) else np.array(indices, np.intp)]
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"GoalWrapper's `{name}` must be a slice, a list of indices below {flat.shape[-1]} or "
            f"a function of (observation, info), not {indices!r}."
        ) from error
