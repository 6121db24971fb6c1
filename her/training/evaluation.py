"""Scores a policy, with no noise, in environments of its own."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from her.agent.policy import Policy
from her.base.seeding import draw_seeds
from her.envs.episodes import Episode, run_episodes
from her.envs.make import Env
from her.envs.task import Task

_LOCK_STEP_ENVS = 4


class Score(NamedTuple):
    episodes: int
    success_rate: float  # at the last step
    success_any: float  # at any step
    mean_return: float

    @classmethod
    def of(cls, episodes: Iterable[Episode]) -> "Score":
        outcomes = [(one.successes[-1], one.successes.any(), one.rewards.sum()) for one in episodes]
        return cls(len(outcomes), *map(float, np.array(outcomes, np.float64).mean(axis=0)))


class Evaluator:
    def __init__(self, task: Task, episodes: int, envs: list[Env] | None = None) -> None:
        self._task, self._episodes = task, episodes
        self._envs = envs or [task.build() for _ in range(min(episodes, _LOCK_STEP_ENVS))]

    def play(self, policy: Policy, rng: np.random.Generator) -> Iterator[Episode]:
        seeds = draw_seeds(rng, self._episodes)
        for first in range(0, len(seeds), len(self._envs)):
            some = seeds[first : first + len(self._envs)]
            yield from run_episodes(self._task, self._envs, some, lambda _t, _, s: policy.act(s))

    def score(self, policy: Policy, rng: np.random.Generator) -> Score:
        return Score.of(self.play(policy, rng))

    def close(self) -> None:
        for env in self._envs:
            env.close()
