"""What a warm start finds out about its task with a few resets, and no step.

The task may be a robot. How it moves is known from the earlier run, but its rewards may be others.
"""

from dataclasses import replace

import numpy as np

from her.base.errors import InputError, warn
from her.envs.building.make import Env
from her.envs.checks.measuring import measure_scales
from her.envs.checks.rollouts import resting_episode
from her.envs.checks.startup import with_needs_of_info
from her.envs.checks.wrappers import refuse_converted_rewards, refuse_running_statistics
from her.envs.reward_oracle import Pairs, RewardOracle
from her.envs.scales import Scales
from her.envs.task import Task

_RESETS = 3
_SAME_DENSE_UNIT = 4  # so few goals measure the unit of a dense reward only to within this factor


def check_at_rest(task: Task, env: Env) -> Task:
    """The task, whose scales are the earlier run's, with the rewards that it gives now."""
    refuse_running_statistics(task, env)
    episodes = [resting_episode(task, env, number) for number in range(_RESETS)]
    planes = {id(plane): plane.nbytes for episode in episodes for plane in episode.planes}
    task = replace(task, image_bytes=task.image_bytes or sum(planes.values()) // _RESETS)
    oracle = RewardOracle(task, env)
    pairs = Pairs.of(episodes, task.layout)
    try:
        oracle.examine(pairs)
        if not np.ptp(oracle.rewards(*pairs.in_hindsight())):
            raise InputError("At rest, compute_reward gives every goal the same reward.")
    except InputError as error:  # if the fault is a real one, the first episode shows it again
        warn(f"The rewards cannot be measured without a step, so they count as unchanged. {error}")
        return task
    refuse_converted_rewards(oracle, env, pairs)
    scales = _with_rewards_of(measure_scales(task, oracle, episodes), task.scales)
    return replace(with_needs_of_info(task, oracle, pairs), scales=scales)


def _with_rewards_of(now: Scales, earlier: Scales) -> Scales:
    ratio = now.reward / earlier.reward
    if now.is_dense and earlier.is_dense and 1 / _SAME_DENSE_UNIT < ratio < _SAME_DENSE_UNIT:
        return replace(earlier, goal_reward=now.goal_reward)
    return replace(
        earlier,
        reward=now.reward,
        goal_reward=now.goal_reward,
        goal_is_absorbing=now.goal_is_absorbing,
        hit_and_miss=now.hit_and_miss,
        is_dense=now.is_dense,
        tolerances=now.tolerances,
    )
