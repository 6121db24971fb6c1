"""Scores a policy, with no noise, in environments of its own."""

from typing import NamedTuple

import numpy as np

from her.envs.check import inspect_task
from her.envs.task import Task, build_env
from her.errors import InputError
from her.policy import Policy
from her.rollout import run_episodes
from her.seeding import Purpose, draw_seeds, stream

_LOCK_STEP_ENVS = 4


class Score(NamedTuple):
    episodes: int
    success_rate: float  # at the last step
    success_any: float  # at any step
    mean_return: float


class Evaluator:
    def __init__(self, task: Task, episodes: int) -> None:
        self._task, self._episodes = task, episodes
        self._envs = [task.build() for _ in range(min(episodes, _LOCK_STEP_ENVS))]

    def score(self, policy: Policy, rng: np.random.Generator) -> Score:
        seeds, outcomes = draw_seeds(rng, self._episodes), []
        for first in range(0, len(seeds), len(self._envs)):
            some = seeds[first : first + len(self._envs)]
            for one in run_episodes(self._task, self._envs, some, lambda _t, _, s: policy.act(s)):
                outcomes.append((one.successes[-1], one.successes.any(), one.rewards.sum()))
        return Score(len(outcomes), *map(float, np.array(outcomes, np.float64).mean(axis=0)))

    def close(self) -> None:
        for env in self._envs:
            env.close()


def score_policy(
    policy: Policy, env_name: str, env_kwargs: dict[str, object], episodes: int, seed: int
) -> Score:
    """Score a stored policy on episodes that no training run or its evaluation has seen."""
    with build_env(env_name, env_kwargs) as env:
        task = inspect_task(env, env_name, env_kwargs)
    if task.layout != policy.layout:
        raise InputError(
            f"The policy was trained on {policy.env_name} with {policy.layout}, "
            f"but {env_name} has {task.layout}."
        )
    evaluator = Evaluator(task, episodes)
    try:
        return evaluator.score(policy, stream(seed, Purpose.SCORING))
    finally:
        evaluator.close()
