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
    drifting: list[Any] = [x for x in wrappers_of(env) if isinstance(x, NORMALISERS)]
    drifting += [x for x in wrappers_above_the_reward(env) if isinstance(x, _NORMALISES_REWARDS)]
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
            spaces = (
                getattr(one.observation_space, "spaces", {}) for one in (wrapper, wrapper.env)
            )
            outer, inner = (
                getattr(dict(one).get("achieved_goal"), "shape", None) for one in spaces
            )
            if outer and inner and outer != inner:
                raise InputError(
                    f"{type(wrapper).__name__} changes the goals of {task.name} from the shape "
                    f"{inner} to {outer}, but compute_reward comes from beneath it. Leave the "
                    "goals as they are, or give the wrapper a compute_reward."
                ) from error
        raise


def refuse_converted_rewards(oracle: RewardOracle, env: Any, real: Pairs) -> None:
    rewards = np.unique(oracle.rewards(*real.in_hindsight()))[[0, -1]]
    for wrapper in wrappers_above_the_reward(env):
        if isinstance(wrapper, gymnasium.RewardWrapper | gymnasium.vector.VectorRewardWrapper):
            added, again = (
                np.array([_converted(wrapper, x) - x for x in rewards]) for _ in range(2)
            )
            if np.array_equal(added, again) and np.ptp(added) > np.ptp(rewards) / 100:
                raise InputError(
                    f"{type(wrapper).__name__} rescales the rewards of {oracle.task.name}, but not "
                    "those of compute_reward, so hindsight rewards would be wrong. Give it a "
                    "compute_reward, or drop it: her measures the unit of the rewards itself."
                )


def _converted(wrapper: Any, reward: float) -> Any:
    return (
        wrapper.rewards(np.full(wrapper.num_envs, reward))[0]
        if is_batch(wrapper)
        else wrapper.reward(reward)
    )


class _Recorder:
    """Stands beneath a wrapper, and notes the observations of an episode."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self.seen: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, **options: Any) -> Any:
        return self._noted(self._env.reset(**options))

    def step(self, action: Any) -> Any:
        return self._noted(self._env.step(action))

    def _noted(self, outcome: Any) -> Any:
        seen = row_of(as_numpy(outcome[0]), 0) if is_batch(self._env) else outcome[0]
        self.seen.append(copy.deepcopy(seen))
        return outcome


def refuse_converted_goals(oracle: RewardOracle, env: Any) -> None:
    """A wrapper may convert the goals, and leave them to a `compute_reward` from beneath it."""
    task, wrappers = oracle.task, wrappers_above_the_reward(env)
    if not wrappers or task.layout.has_goal_image:
        return
    if isinstance(env, Batched) and isinstance(env.envs.unwrapped, AsyncVectorEnv):
        wrappers = [one for one in wrappers if is_batch(one)]  # the others are in other processes
        if not wrappers:
            return
    above, owner = wrappers[-1], wrappers[-1].env
    if is_batch(owner):
        (beneath_all := Batched(owner)).reset(seed=0)  # which shows it the batch's kind of array
    else:
        beneath_all = owner
    try:
        inner = replace(task, layout=layout_of(beneath_all, task.name, (), task.layout.image_axes))
    except InputError:
        return  # the wrappers are what makes it a goal task
    above.env = recorder = _Recorder(owner)
    try:
        episode = random_episode(task, env, 0, longest=1)
    finally:
        above.env = owner
    if episode.terminated and is_batch(owner):
        return  # it may show the next episode already
    step, layout = Pairs.of([episode], task.layout), inner.layout
    # A wrapper may take several steps in one, or in its reset.
    goals = [layout.state_of(one)[None, layout.desired] for one in recorder.seen]
    achieved = layout.state_of(recorder.seen[-1])[None, layout.achieved]
    is_renewed = not np.array_equal(*episode.states[:, task.layout.desired])
    same_step = Pairs(achieved, goals[0] if is_renewed else goals[-1], step.infos)
    (beneath := RewardOracle(inner, beneath_all)).examine(same_step)
    _, converted = oracle.rewards_on_the_way(step)
    _, original = beneath.rewards_on_the_way(same_step)
    # Other units move the whole curve of reward against distance. Sensor noise only bends it.
    differs = abs(converted - original) > np.ptp([converted, original]) / 4
    if np.ptp(original) and differs.sum() >= POINTS_IN_AN_OCTAVE:
        raise InputError(
            f"A wrapper of {task.name} changes the goals, but compute_reward comes from beneath it "
            "and reads them in the old units, so hindsight rewards would be wrong. Give the "
            "wrapper a compute_reward that converts them back."
        )
