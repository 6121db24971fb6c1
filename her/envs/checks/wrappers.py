"""Refuses a wrapper that converts goals or rewards, and leaves `compute_reward` as it was."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from her.base.errors import InputError
from her.envs.checks.rollouts import random_episode
from her.envs.goal_functions import Pairs
from her.envs.judge import POINTS_IN_AN_OCTAVE, Judge
from her.envs.spaces.reading import layout_of


def refuse_converted_rewards(judge: Judge, env: Any, real: Pairs) -> None:
    rewards = np.unique(judge.rewards(*real.in_hindsight()))[[0, -1]]
    while isinstance(env, gymnasium.Wrapper) and not hasattr(env, "compute_reward"):
        if isinstance(env, gymnasium.RewardWrapper):
            added, again = (np.array([env.reward(x) - x for x in rewards]) for _ in range(2))
            if np.array_equal(added, again) and np.ptp(added) > np.ptp(rewards) / 100:
                raise InputError(
                    f"{type(env).__name__} rescales the rewards of {judge.task.name}, but not "
                    "those of compute_reward, so hindsight rewards would be wrong. Give it a "
                    "compute_reward, or drop it: her measures the unit of the rewards itself."
                )
        env = env.env


class _Recorder(gymnasium.ObservationWrapper[Any, Any, Any]):
    def observation(self, observation: Any) -> Any:
        self.state = layout_of(self.env, "", keys=()).state_of(observation)
        return observation


def refuse_converted_goals(judge: Judge, env: Any) -> None:
    """A wrapper may convert the goals, and leave them to a `compute_reward` from beneath it."""
    task, above, owner = judge.task, None, env
    while isinstance(owner, gymnasium.Wrapper) and not hasattr(owner, "compute_reward"):
        above, owner = owner, owner.env
    try:
        inner = replace(task, layout=layout_of(owner, task.name, keys=()))
    except InputError:
        return  # the wrappers are what makes it a goal task
    if above is None:
        return
    above.env = recorder = _Recorder(owner)
    try:
        step = Pairs.of([random_episode(task, env, 0, longest=1)], task.layout)
    finally:
        above.env = owner
    state, layout = recorder.state[None], inner.layout
    same_step = Pairs(state[:, layout.achieved], state[:, layout.desired], step.infos)
    (beneath := Judge(inner, owner)).examine(same_step)
    _, converted = judge.rewards_on_the_way(step)
    _, original = beneath.rewards_on_the_way(same_step)
    # Other units move the whole curve of reward against distance. Sensor noise only bends it.
    differs = abs(converted - original) > np.ptp([converted, original]) / 4
    if np.ptp(original) and differs.sum() >= POINTS_IN_AN_OCTAVE:
        raise InputError(
            f"A wrapper of {task.name} changes the goals, but compute_reward comes from beneath it "
            "and reads them in the old units, so hindsight rewards would be wrong. Give the "
            "wrapper a compute_reward that converts them back."
        )
