"""Makes a goal task of any environment, or of any batch of them."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from her.base.arrays import Array
from her.base.errors import InputError, warn
from her.envs.building.make import Env, VectorEnv, is_batch
from her.envs.building.nests import (
    at_their_ends,
    by_row,
    final_key_of,
    like,
    plain_outcome,
)
from her.envs.episodes import INNER_SUCCESS, success_in, successes_by_row
from her.envs.scales import checked_tolerance, is_within
from her.envs.spaces.image_axes import readings_of
from her.envs.spaces.inner_entries import InnerEntries, InnerEntry
from her.envs.spaces.layout import ENTRIES

Part = slice | Sequence[int] | Callable[[Any, dict[str, Any]], Any]
_warn_once = cache(warn)  # a job builds many instances


class Sources(NamedTuple):
    """Where a wrapper's entries come from, by their names."""

    space: spaces.Space[Any]  # of the inner task's observations
    indices: dict[str, Array]  # into such an observation, flattened
    functions: dict[str, Any]  # of (observation, info)
    images: tuple[str, ...]
    takes_batches: bool  # its functions do


class _Goals:
    """What the wrapper of one environment and that of a batch have in common."""

    set_goal: Any = None  # it hides any such method of the inner task, which has other goals
    her_wraps_a_task = True  # whose terminations may be for a success by its own measure

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        return is_within(achieved_goal - desired_goal, self.goal_tolerance) - 1.0

    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        """It hides any such function of the inner task, which is about other goals."""
        return np.zeros(np.shape(achieved_goal)[:-1], bool)

    def her_sources(self) -> Sources:
        """For splitting logged observations as these are."""
        everything = np.arange(self._inner.size)
        functions = {key: part for key, part in self._parts.items() if callable(part)}
        indices = {
            key: _select(everything, part, key).ravel()
            for key, part in self._parts.items()
            if key not in functions
        }
        images = tuple(self._images)
        return Sources(self._space, indices, functions | self._images, images, bool(self._rows))

    def _declare(
        self, env: Any, parts: dict[str, Any], tolerance: Any, rows: tuple[int, ...] = ()
    ) -> spaces.Dict:
        """Return the space of one environment's observations.

        `parts` has the wrapper's arguments by name, and `rows` is the shape of a batch.
        """
        self._space = env.single_observation_space if rows else env.observation_space
        self._inner = InnerEntries(self._space, rows)
        self._rows = rows
        self._images: dict[str, Any] = {}  # for each entry, the function that gives it
        image_spaces: dict[str, Any] = {}
        if parts["observation"] is None:
            parts["observation"] = self._default_observation(parts["desired"])
            for name, entry in self._inner_images().items():
                self._images[name] = partial(_entry_of, entry)
                image_spaces[name] = entry.space

        # Only a real observation tells what a function gives.
        first_reset: Any = None
        if any(callable(part) for part in parts.values()):
            first_reset = plain_outcome(env.reset())
        if callable(parts["observation"]):
            seen = np.asarray(parts["observation"](*first_reset))
            picture = _image_space_of(seen[0] if rows else seen)
            if picture:
                self._images["image"] = parts["observation"]
                image_spaces["image"] = picture
                parts["observation"] = []

        sizes = self._sizes_of(parts, first_reset)
        self.goal_tolerance = checked_tolerance(tolerance, sizes["achieved_goal"])
        self._parts = dict(zip(ENTRIES, parts.values(), strict=True))
        if self._images and not sizes["observation"]:
            del sizes["observation"]
            del self._parts["observation"]
        vectors = {}
        for key, size in sizes.items():
            vectors[key] = spaces.Box(-np.inf, np.inf, (size,), np.float64)
        return spaces.Dict({**vectors, **image_spaces})

    def _inner_images(self) -> dict[str, InnerEntry]:
        """The inner task's images, by the keys that they get in the wrapper's observations."""
        images = {}
        for entry in self._inner.all:
            if entry.may_be_image and entry.name != "desired_goal":
                needs_a_name = entry.name == "" or entry.name in ENTRIES
                name = "image" if needs_a_name else entry.name
                images[name] = entry
        return images

    def _sizes_of(self, parts: dict[str, Any], first_reset: Any) -> dict[str, int]:
        """The count of numbers in each of the three entries, for one environment."""
        sizes = {}
        for key, (name, part) in zip(ENTRIES, parts.items(), strict=True):
            if callable(part):
                sizes[key] = np.size(part(*first_reset)) // math.prod(self._rows)
            else:
                sizes[key] = _select(np.arange(self._inner.size), part, name).size
        goal_sizes = (sizes["achieved_goal"], sizes["desired_goal"])
        if sizes["achieved_goal"] != sizes["desired_goal"] or 0 in goal_sizes:
            raise InputError(f"GoalWrapper's two goals need one size above 0, not {goal_sizes}.")
        return sizes

    def _default_observation(self, desired: Part) -> list[int]:
        """The indices of all numbers but the desired goal and the images."""
        indices = np.arange(self._inner.size)
        is_kept = np.zeros(self._inner.size, bool)
        for entry in self._inner.all:
            is_kept[entry.indices] = entry.holds_numbers and not entry.may_be_image
            if not entry.holds_numbers:
                kind = type(entry.space).__name__
                _warn_once(f"GoalWrapper leaves out {entry.name!r}, since it is a {kind}.")
        if not callable(desired):
            is_kept[_select(indices, desired, "desired")] = False
        return indices[is_kept].tolist()  # type: ignore[no-any-return]

    def _split(self, observation: Any, info: dict[str, Any]) -> dict[str, Array]:
        """Turn an observation of the inner task into the entries of a goal task."""
        flat = None  # it is made only if some part is given by indices
        entries = {}
        for key, part in self._parts.items():
            if callable(part):
                values = part(observation, info)
            else:
                if flat is None:
                    flat = self._inner.flat(observation)
                values = _select(flat, part, key)
            entries[key] = np.array(values, np.float64).reshape(*self._rows, -1)
        for key, image_of in self._images.items():
            entries[key] = np.array(image_of(observation, info))
        return entries

    def _shown(self, entries: dict[str, Array]) -> dict[str, Array]:
        """Remember the goal that the agent sees now. Its next step is scored against that one."""
        self._goal = entries["desired_goal"].copy()
        return entries


class GoalWrapper(_Goals, gymnasium.Wrapper[Any, Any, Any, Any]):
    """Makes a goal task of any environment, with a reward of 0 at the goal and -1 elsewhere.

    Each part is a slice or a list of indices into the flattened observation, or a function of
    `(observation, info)`, where `info` also holds what the last reset gave. `tolerance` is a
    Euclidean distance, or a limit for each entry. `observation` must not reveal the desired goal,
    which hindsight replaces. By default it is every number but the indices in `desired`, and
    images stay images, under their own keys or as `image`.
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
        entries = self._split(observation, self._reset_info)
        return self._shown(entries), self._reset_info

    def step(self, action: Any) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        entries = self._split(observation, self._reset_info | info)
        reward = float(self.compute_reward(entries["achieved_goal"], self._goal, info))
        reported: dict[str, Any] = {"is_success": reward == 0}
        if terminated and not np.isnan(success_in(info)):
            reported[INNER_SUCCESS] = success_in(info)
        return self._shown(entries), reward, terminated, truncated, {**info, **reported}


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
        resets_some_rows = "reset_mask" in (options.get("options") or {})
        if resets_some_rows:
            # The other rows go on, so they keep the info of their own reset.
            outcome = self.env.reset(**like(self._example, options))
            observation, info = plain_outcome(outcome)
        else:
            self._example, info = self.env.reset(**options)
            observation, info = plain_outcome((self._example, info))
            self._reset_info = info
        entries = self._split(observation, self._reset_info)
        return self._shown(entries), info

    def step(self, actions: Any) -> Any:
        outcome = self.env.step(like(self._example, actions))
        observation, _, terminated, truncated, info = plain_outcome(outcome)
        entries = self._split(observation, self._reset_info | info)
        reached = entries
        final_key = final_key_of(info)
        if final_key:
            # Rows that ended already show their next episode, so score where they ended.
            info = by_row(info, self.num_envs)
            ended = np.logical_or(terminated, truncated)
            observation, info = at_their_ends(observation, info, ended)
            reached = self._split(observation, self._reset_info | info)
            info[final_key] = reached
        rewards = self.compute_reward(reached["achieved_goal"], self._goal, info)
        reported = {"is_success": rewards == 0, "_is_success": np.ones(self.num_envs, bool)}
        if np.any(terminated):
            reported[INNER_SUCCESS] = successes_by_row(info, self.num_envs)
        return self._shown(entries), rewards, terminated, truncated, info | reported


def _entry_of(entry: InnerEntry, observation: Any, info: Any) -> Any:
    return entry.of(observation)


def _image_space_of(array: Array) -> spaces.Box | None:
    """The space of what a function gave, if that may be an image."""
    space: spaces.Box
    if array.dtype == np.uint8:
        space = spaces.Box(0, 255, array.shape, np.uint8)
    elif array.dtype.kind == "f":
        space = spaces.Box(-np.inf, np.inf, array.shape, array.dtype.type)
    else:
        return None
    return space if readings_of(space) else None


def _select(flat: Any, indices: Any, name: str) -> Any:
    try:
        if isinstance(indices, slice):
            return flat[..., indices]
        return flat[..., np.array(indices, np.intp)]
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"GoalWrapper's `{name}` must be a slice, a list of indices below {flat.shape[-1]} or "
            f"a function of (observation, info), not {indices!r}."
        ) from error
