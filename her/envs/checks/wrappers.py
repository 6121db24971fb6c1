"""Refuses a wrapper that converts goals or rewards, and leaves `compute_reward` as it was."""

import copy
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv

from her.base.errors import InputError
from her.envs.building.make import is_batch
from her.envs.building.nests import as_numpy, row_of
from her.envs.building.vector import Batched, wrappers_above_the_reward
from her.envs.checks.rollouts import random_episode
from her.envs.goal_functions import Pairs
from her.envs.reward_oracle import POINTS_IN_AN_OCTAVE, RewardOracle
from her.envs.spaces.reading import layout_of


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
    """Stands beneath a wrapper, and notes the latest step's outcome."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def step(self, action: Any) -> Any:
        outcome = self._env.step(action)
        self.seen = copy.deepcopy(
            row_of(as_numpy(outcome[0]), 0) if is_batch(self._env) else outcome[0]
        )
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
        inner = replace(task, layout=layout_of(beneath_all, task.name, keys=()))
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
    state = layout.state_of(recorder.seen)[None]
    same_step = Pairs(state[:, layout.achieved], state[:, layout.desired], step.infos)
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
