"""The addition that charges for the episodes that a task cuts short."""

from dataclasses import replace

import numpy as np

from her.base.arrays import Array
from her.config.settings import Config
from her.envs.episodes import Episode
from her.envs.task import Task
from her.plugins.built_in.addition import Addition
from her.plugins.built_in.patience import WAS_CUT
from her.replay.sampling import Transitions

_TRUNCATED_EARLY = "truncated early"  # names the per-step data that marks such a step


class TruncationCost(Addition):
    """Keeps the agent from where a task truncates its episodes, as when it goes out of bounds.

    The state after such a step is never acted from, so its value stays a guess, and often a high
    one. The step is replayed as if it had met a wall: it gets nowhere, and costs more.
    """

    flag = "truncation_cost"
    longest = 0  # a truncation before this step is no time limit

    @classmethod
    def fitted(cls, config: Config, task: Task) -> Config:
        """Where a log ends says nothing of the task."""
        return replace(config, truncation_cost=0.0) if config.dataset else config

    def store(self, episode: Episode, rng: np.random.Generator) -> dict[str, Array]:
        if episode.was_kept:  # its length says nothing of this task's time limit
            return {}
        self.longest = max(self.longest, len(episode))
        was_cut = episode.infos is not None and WAS_CUT in episode.infos[-1]
        has_own_end = episode.terminated or episode.successes[-1] or len(episode) == self.longest
        if has_own_end or was_cut or episode.was_interrupted:
            return {}
        return {_TRUNCATED_EARLY: np.arange(len(episode)) == len(episode) - 1}

    def reshape(self, step: Transitions) -> None:
        if step.steps.buffer.has_step_data(_TRUNCATED_EARLY):
            is_early = step.steps.read(_TRUNCATED_EARLY) > 0
            step.next_states[is_early] = step.states[is_early]
            step.rewards[is_early] -= self.run.config.truncation_cost * self.run.scales.reward
