"""Refuses a wrapper that converts goals or rewards, and leaves `compute_reward` as it was."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv
from gymnasium.wrappers import NormalizeReward, vector

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.building.failures import NORMALISERS
from her.envs.building.make import is_batch
from her.envs.building.nests import as_numpy, row_of
from her.envs.building.vector import Batched, wrappers_above_the_reward, wrappers_of
from her.envs.checks.rollouts import random_episode
from her.envs.reward_oracle import POINTS_IN_AN_OCTAVE, Pairs, RewardOracle
from her.envs.spaces.reading import layout_of
from her.envs.task import Task

_NORMALISES_REWARDS = NormalizeReward, vector.NormalizeReward


def refuse_running_statistics(task: Task, env: Any) -> None:
    """What these wrappers give for one state drifts, and neither a replay nor a policy has it."""
    drifting: list[Any] = []
    for wrapper in wrappers_of(env):
        if isinstance(wrapper, NORMALISERS):
            drifting.append(wrapper)
    for wrapper in wrappers_above_the_reward(env):
        if isinstance(wrapper, _NORMALISES_REWARDS):
            drifting.append(wrapper)
    if drifting:
        raise InputError(
            f"{type(drifting[0]).__name__} rescales what {task.name} gives by running statistics, "
            "so stored steps and their hindsight rewards would disagree. Drop it: her normalises "
            "the inputs, and measures the unit of the rewards itself."
        )


@contextmanager
def blaming_reshaped_goals(task: Task, env: Any) -> Iterator[None]:
    """If `compute_reward` fails on goals that a wrapper above it has reshaped, say that."""
    try:
        yield
    except InputError as error:
        for wrapper in wrappers_above_the_reward(env):
            outer = _goal_shape_of(wrapper)
            inner = _goal_shape_of(wrapper.env)
            if outer and inner and outer != inner:
                raise InputError(
                    f"{type(wrapper).__name__} changes the goals of {task.name} from the shape "
                    f"{inner} to {outer}, but compute_reward comes from beneath it. Leave the "
                    "goals as they are, or give the wrapper a compute_reward."
                ) from error
        raise


def _goal_shape_of(env: Any) -> tuple[int, ...] | None:
    entries = dict(getattr(env.observation_space, "spaces", {}))
    return getattr(entries.get("achieved_goal"), "shape", None)


def refuse_converted_rewards(oracle: RewardOracle, env: Any, real: Pairs) -> None:
    """A wrapper may add a constant or noise to the rewards, but may not rescale them."""
    levels = np.unique(oracle.rewards(*real.in_hindsight()))
    extremes = levels[[0, -1]]
    for wrapper in wrappers_above_the_reward(env):
        if not isinstance(wrapper, gymnasium.RewardWrapper | gymnasium.vector.VectorRewardWrapper):
            continue
        added = _added_by(wrapper, extremes)
        is_repeatable = np.array_equal(added, _added_by(wrapper, extremes))
        if is_repeatable and np.ptp(added) > np.ptp(extremes) / 100:
            raise InputError(
                f"{type(wrapper).__name__} rescales the rewards of {oracle.task.name}, but not "
                "those of compute_reward, so hindsight rewards would be wrong. Give it a "
                "compute_reward, or drop it: her measures the unit of the rewards itself."
            )


def _added_by(wrapper: Any, rewards: Array) -> Array:
    return np.array([_converted(wrapper, reward) - reward for reward in rewards])


def _converted(wrapper: Any, reward: float) -> Any:
    if is_batch(wrapper):
        return wrapper.rewards(np.full(wrapper.num_envs, reward))[0]
    return wrapper.reward(reward)


class _Recorder:
    """Stands beneath a wrapper, and records the observations of an episode."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self.seen: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, **options: Any) -> Any:
        return self._recorded(self._env.reset(**options))

    def step(self, action: Any) -> Any:
        return self._recorded(self._env.step(action))

    def _recorded(self, outcome: Any) -> Any:
        observation = outcome[0]
        if is_batch(self._env):
            observation = row_of(as_numpy(observation), 0)
        self.seen.append(copy.deepcopy(observation))
        return outcome


def refuse_converted_goals(oracle: RewardOracle, env: Any) -> None:
    """A wrapper may convert the goals, and leave them to a `compute_reward` from beneath it.

    To find out, take one step, and compare its rewards as seen above and beneath the wrappers.
    """
    task = oracle.task
    wrappers = _wrappers_in_this_process(env)
    if not wrappers or task.layout.has_goal_image:
        return
    lowest_wrapper = wrappers[-1]
    inner_env = _as_one_environment(lowest_wrapper.env)
    try:
        inner_layout = layout_of(inner_env, task.name, (), task.layout.image_axes)
    except InputError:
        return  # the wrappers are what makes it a goal task
    with _recording_beneath(lowest_wrapper) as recorder:
        episode = random_episode(task, env, 0, longest=1)
    if episode.terminated and is_batch(lowest_wrapper.env):
        return  # it may show the next episode already

    step = Pairs.of([episode], task.layout)
    # A wrapper may take several steps in one, or in its reset.
    inner_states = [inner_layout.state_of(observation) for observation in recorder.seen]
    goal_before, goal_after = episode.states[:, task.layout.desired]
    has_new_goal = not np.array_equal(goal_before, goal_after)
    state_with_goal = inner_states[0] if has_new_goal else inner_states[-1]
    inner_step = Pairs(
        achieved=inner_states[-1][None, inner_layout.achieved],
        desired=state_with_goal[None, inner_layout.desired],
        infos=step.infos,
    )
    inner_oracle = RewardOracle(replace(task, layout=inner_layout), inner_env)
    inner_oracle.examine(inner_step)

    _, converted = oracle.rewards_on_the_way(step)
    _, original = inner_oracle.rewards_on_the_way(inner_step)
    # Other units move the whole curve of reward against distance. Sensor noise only bends it.
    differs = abs(converted - original) > np.ptp([converted, original]) / 4
    if np.ptp(original) and differs.sum() >= POINTS_IN_AN_OCTAVE:
        raise InputError(
            f"A wrapper of {task.name} changes the goals, but compute_reward comes from beneath it "
            "and reads them in the old units, so hindsight rewards would be wrong. Give the "
            "wrapper a compute_reward that converts them back."
        )


def _wrappers_in_this_process(env: Any) -> list[Any]:
    """The wrappers above the reward, without those that run in a batch's other processes."""
    wrappers = wrappers_above_the_reward(env)
    if isinstance(env, Batched) and isinstance(env.envs.unwrapped, AsyncVectorEnv):
        return [wrapper for wrapper in wrappers if is_batch(wrapper)]
    return wrappers


def _as_one_environment(env: Any) -> Any:
    if not is_batch(env):
        return env
    first_row = Batched(env)
    first_row.reset(seed=0)  # which shows it the batch's kind of array
    return first_row


@contextmanager
def _recording_beneath(wrapper: Any) -> Iterator[_Recorder]:
    inner_env = wrapper.env
    recorder = _Recorder(inner_env)
    wrapper.env = recorder
    try:
        yield recorder
    finally:
        wrapper.env = inner_env
