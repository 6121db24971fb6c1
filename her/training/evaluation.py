"""Scores a policy, with no noise, in environments of its own."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from her.agent.policy import Policy
from her.base.seeding import draw_seeds
from her.envs.episodes import Episode, run_episodes
from her.envs.make import Env
from her.envs.task import Task

_LOCK_STEP_ENVS = 4
_NUMBERS = (int, float, np.generic, np.ndarray)


class Evaluator:
    def __init__(self, task: Task, episodes: int, envs: list[Env] | None = None) -> None:
        self.task, self._episodes = task, episodes
        self._envs = envs or task.build_some(min(episodes, _LOCK_STEP_ENVS))

    def play(self, policy: Policy, rng: np.random.Generator) -> Iterator[Episode]:
        for first in range(0, self._episodes, len(self._envs)):
            seeds = draw_seeds(rng, min(len(self._envs), self._episodes - first))
            yield from run_episodes(
                self.task, self._envs, seeds, lambda _t, _, x: policy.act(x), keep_infos=True
            )

    def close(self) -> None:
        for env in self._envs:
            env.close()


def measures_of(episode: Episode, task: Task) -> dict[str, float]:
    """Named as their means are in the log."""
    layout, states = task.layout, episode.states
    measures = {
        "success_rate": float(episode.successes[-1]),
        "success_any": float(episode.successes.any()),
        "mean_return": float(episode.rewards.sum()),
        # The goal of the last step, which is not the one that it may have revealed.
        "final_distance": float(
            np.linalg.norm(states[-1, layout.achieved] - states[-2, layout.desired])
        ),
    }
    assert episode.infos is not None
    by_step = [dict(_numbers_in(info, "info")) for info in episode.infos]
    for name, mean in means_of(by_step).items():
        if name != f"info_{task.success_key}":
            measures[name] = mean
            measures[f"{name}_final"] = next(one[name] for one in by_step[::-1] if name in one)
    return measures


def means_of(rows: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each over the rows that have it. No row is kept."""
    sums: dict[str, tuple[float, int]] = {}
    for row in rows:
        for name, value in row.items():
            total, count = sums.get(name, (0.0, 0))
            sums[name] = total + value, count + 1
    return {name: total / count for name, (total, count) in sums.items()}


def _numbers_in(info: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    for key, value in info.items():
        name = prefix + "_" + re.sub(r"\W+", "_", key.lower())
        if isinstance(value, Mapping):
            yield from _numbers_in(value, name)
        elif isinstance(value, _NUMBERS) and np.size(value) == 1 and math.isfinite(np.sum(value)):
            yield name, float(np.asarray(value).item())
