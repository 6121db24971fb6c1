"""A Gymnasium `VectorEnv`, with NumPy arrays and with the true last observation of each episode."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial, update_wrapper
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.building.layers import layers_of, limits_kept_by
from her.envs.building.make import Env, VectorEnv
from her.envs.building.nests import (
    as_numpy,
    at_their_ends,
    by_row,
    final_key_of,
    like,
    plain_outcome,
    row_of,
)
from her.envs.building.sharing import SharedInstance

Outcome = tuple[Any, Array, Array, Array, dict[str, Any]]


class Batched(gymnasium.Env[Any, Any]):
    """A batch of environments. The checks and `her eval` take one, and get its first row."""

    def __init__(self, envs: VectorEnv, max_episode_steps: int | None = None) -> None:
        self.envs = envs
        self.metadata = envs.metadata
        self.render_mode = envs.render_mode
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space
        self._mode = _autoreset_mode(envs)
        self._limit = max_episode_steps
        self._example: Any = np.empty(0)  # of the simulator's own kind of array
        self._ended = np.zeros(envs.num_envs, bool)  # rows that wait for a reset from outside
        self._latest: Any = None  # the observation, while some rows wait

    def reset_all(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._example, info = self.envs.reset(**options)
        observation, info = plain_outcome((self._example, info))
        self._ended[:] = False
        return observation, by_row(info, self.envs.num_envs)

    def step_all(self, rows: Array, commands: Array) -> Outcome:
        """The other rows repeat the first command, which is valid in any action space."""
        if len(rows) < self.envs.num_envs:
            given = commands
            commands = given[:1].repeat(self.envs.num_envs, axis=0)
            commands[rows] = given
        outcome = self._step(like(self._example, commands))
        observation, rewards, terminated, truncated, info = plain_outcome(outcome)
        terminated = np.asarray(terminated, bool).ravel()
        truncated = np.asarray(truncated, bool).ravel()
        info = by_row(info, self.envs.num_envs)
        ended = terminated | truncated
        if self._mode is AutoresetMode.DISABLED:
            self._ended |= ended
            self._latest = copy.deepcopy(observation) if self._ended.any() else None
        if ended.any():
            observation, info = self._after_endings(observation, info, ended)
        return observation, np.ravel(rewards), terminated, truncated, info

    def reset(self, **options: Any) -> Any:
        given = {name: value for name, value in options.items() if value is not None}
        return row_of(self.reset_all(**given), 0)

    def step(self, action: Any) -> Any:
        first_row = np.zeros(1, int)
        outcome = self.step_all(first_row, np.array([action]))
        return row_of(outcome, 0)

    def render(self) -> Any:
        frames = as_numpy(self.envs.render())
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.envs.close()
        if isinstance(self.envs.unwrapped, AsyncVectorEnv) and "single" in vars(self):
            self.single.close()

    @property
    def time_limits(self) -> Iterator[int | None]:
        yield self._limit
        for layer in layers_of(self.envs):
            yield from limits_kept_by(layer)
            spec = getattr(layer, "spec", None)
            yield getattr(spec, "max_episode_steps", None)
        if self.single:
            yield from time_limits_of(self.single)

    def has_wrapper_attr(self, name: str) -> bool:
        with suppress(AttributeError):
            return self.get_wrapper_attr(name) is not None
        return False

    def get_wrapper_attr(self, name: str) -> Any:
        """From the outermost layer that has it. Its functions get the simulator's own arrays."""
        owners = (layer for layer in layers_of(self.envs) if hasattr(layer, name))
        owner = next(owners, None)
        if owner:
            found = getattr(owner, name)
            if name.startswith("compute_"):
                return update_wrapper(partial(self._with_own_arrays, found), found)
            return found
        if self.single is None or name == "set_goal":
            raise AttributeError(name)
        return self.single.get_wrapper_attr(name)

    def _with_own_arrays(self, function: Callable[..., Any], *arguments: Any) -> Any:
        *goals, info = arguments
        converted_goals = like(self._example, tuple(goals))
        return as_numpy(function(*converted_goals, info))

    @cached_property
    def single(self) -> Any:
        """One of the plain environments that the batch is made of, if it is made of such."""
        inner = self.envs.unwrapped
        if isinstance(inner, AsyncVectorEnv):
            # Its environments are in other processes, so another is built here.
            env = inner.env_fns[0]()
            env.reset(seed=0)
            return env
        return inner.envs[0] if isinstance(inner, SyncVectorEnv) else None

    def _after_endings(self, observation: Any, info: Any, ended: Array) -> tuple[Any, Any]:
        if final_key_of(info):
            return at_their_ends(observation, info, ended)
        if self._mode is AutoresetMode.SAME_STEP:
            raise InputError(
                "The batch resets a row in the step that ends its episode, but gives no "
                "info['final_obs'], so the last transition would be false. Put the observation "
                "there, or reset in the next step."
            )
        return observation, info

    def _step(self, commands: Any) -> Any:
        """Step all rows. Those that have ended are reset first only if the batch insists."""
        if not self._ended.any():
            return self.envs.step(commands)
        if isinstance(self.envs.unwrapped, SyncVectorEnv | AsyncVectorEnv):
            self._reset_ended_rows()
            return self.envs.step(commands)
        try:
            return self.envs.step(commands)
        except Exception as error:  # a fault with another cause comes again in the second step
            running = ~self._ended
            seen = self._reset_ended_rows()
            if not data_equivalence(row_of(seen, running), row_of(self._latest, running)):
                raise InputError(
                    f"{type(self.envs.unwrapped).__name__} cannot step a row whose episode has "
                    f"ended ({error!r}), and cannot reset that row alone. Let it ignore the "
                    "actions of such rows, which her does not look at."
                ) from error
        return self.envs.step(commands)

    def _reset_ended_rows(self) -> Any:
        mask = self._ended
        self._ended = np.zeros_like(mask)
        options = {"reset_mask": like(self._example, mask)}
        observation = self.envs.reset(options=options)[0]
        return as_numpy(observation)


def _autoreset_mode(envs: VectorEnv) -> AutoresetMode:
    try:
        return AutoresetMode(envs.metadata.get("autoreset_mode"))
    except ValueError:
        raise InputError(
            f"{type(envs.unwrapped).__name__} does not say when it resets a row whose episode has "
            "ended, so a false transition could be stored. Set its metadata['autoreset_mode'] to "
            "a gymnasium.vector.AutoresetMode."
        ) from None


def batched_in(env: Env) -> Batched | None:
    if isinstance(env, SharedInstance):
        env = env.env
    return env if isinstance(env, Batched) else None


def time_limits_of(env: Env) -> Iterator[int | None]:
    yield env.spec.max_episode_steps if env.spec else None
    while isinstance(env, gymnasium.Wrapper):
        yield from limits_kept_by(env)
        env = env.env
    if isinstance(env, Batched):
        yield from env.time_limits


def wrappers_of(env: Any) -> Iterator[Any]:
    """Yield a task's wrappers from the outermost, through a batch and into its environments."""
    batched = env if isinstance(env, Batched) else None
    outermost = batched.envs if batched else env
    for layer in layers_of(outermost):
        if not isinstance(layer, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
            break
        yield layer
    if batched and batched.single:
        yield from wrappers_of(batched.single)


def wrappers_above_the_reward(env: Any) -> list[Any]:
    """The wrappers from the outermost to the last that has no `compute_reward` of its own."""
    above = []
    for wrapper in wrappers_of(env):
        if hasattr(wrapper, "compute_reward"):
            break
        above.append(wrapper)
    return above
