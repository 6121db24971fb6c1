"""Keeps the agent from where a task truncates its episodes, as when it goes out of bounds.

The state after such a step is never acted from, so its value stays a guess, and often a high one.
The step is replayed as if it had met a wall: it gets nowhere, and costs more.
"""

from dataclasses import dataclass

import numpy as np

from her.base.arrays import Array
from her.envs.episodes import Episode
from her.plugins.built_in.patience import WAS_CUT
from her.plugins.plugin import Plugin
from her.replay.relabel import Transitions

_NOTE = "truncated early"


@dataclass
class TruncationCost(Plugin):
    cost: float
    longest: int = 0  # a truncation before this step is no time limit

    def store(self, episode: Episode, rng: np.random.Generator) -> dict[str, Array]:
        self.longest = max(self.longest, len(episode))
        was_cut = episode.infos is not None and WAS_CUT in episode.infos[-1]
        was_cut |= episode.was_interrupted
        is_explained = episode.terminated or episode.successes[-1] or was_cut
        if is_explained or len(episode) == self.longest:
            return {}
        return {_NOTE: np.arange(len(episode)) == len(episode) - 1}

    def reshape(self, step: Transitions) -> None:
        if step.steps.buffer.has_note(_NOTE):
            is_early = step.steps.read(_NOTE) > 0
            step.next_states[is_early] = step.states[is_early]
            step.rewards[is_early] -= self.cost * self.run.scales.reward
