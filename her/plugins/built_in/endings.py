"""The additions that cut episodes short, and that charge for those that the task cuts."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.config.settings import Config
from her.envs.building.make import Env
from her.envs.episodes import Episode
from her.envs.task import Task
from her.plugins.built_in.addition import Addition, Profile
from her.replay.sampling import Transitions

WAS_CUT = "was_cut_by_patience"  # in the last info
_TRUNCATED_EARLY = "truncated early"  # names the per-step data that marks such a step
# Some episodes run on, so that what takes a longer wait is still learnt.
_FRACTION_OF_STEPS_PAST_A_CUT = 1 / 30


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


class Patience(Addition):
    """Cuts a training episode once it has stopped making progress.

    In a long episode the agent soon rests at the goal or against a wall, which teaches nothing.
    Under a dense reward, progress is a new best reward. Under a sparse one, it is any move.
    """

    flag = "patience"
    needs_tolerance = True
    credit = 0.0  # in steps, for episodes that run on

    @classmethod
    def fitted(cls, config: Config, task: Task) -> Config:
        if cls.is_on(config) and task.batch_rows:
            raise InputError(
                "--patience cuts single episodes, and a batch runs in lock-step. Drop it."
            )
        return config

    @classmethod
    def derive(cls, profile: Profile) -> int:
        task = profile.task
        cannot_cut = profile.has_object or task.batch_rows or profile.config.dataset
        if cannot_cut or profile.horizon <= 100 or not task.scales.tolerances:
            return 0
        if task.scales.is_dense:
            return round(20 * max(profile.lookahead, 1))
        return round(max(50, profile.horizon / 12))

    def wrap(self, env: Env) -> Env:
        return _CutWithoutProgress(env, self)


class _CutWithoutProgress(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, plugin: Patience) -> None:
        super().__init__(env)
        self._plugin = plugin
        self._layout = plugin.run.layout
        self._scales = plugin.run.scales

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._place = self._achieved(observation)  # at the latest progress
        self._start: Array | None = self._place  # until the achieved goal has moved
        self._best_reward = -float("inf")
        self._waited = 0
        self._allowed = self._plugin.run.config.patience
        self._runs_on = self._plugin.credit > self._allowed
        self._is_past_a_cut = False
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        place = self._achieved(observation)
        if self._start is not None and self._scales.has_moved(self._start, place):
            self._start = None
        if self._start is not None:
            self._allowed += 1  # a task that is slow to respond gets that much more time

        self._waited += 1
        if self._is_progress(place, float(reward)):
            self._place = place
            self._best_reward = float(reward)
            self._waited = 0

        self._plugin.credit += _FRACTION_OF_STEPS_PAST_A_CUT - self._is_past_a_cut
        self._is_past_a_cut |= self._waited >= self._allowed
        if self._is_past_a_cut and not self._runs_on:
            truncated = True
            info = {**info, WAS_CUT: True}
        return observation, reward, terminated, truncated, info

    def _is_progress(self, place: Array, reward: float) -> bool:
        if self._scales.is_dense:
            return reward > self._best_reward
        return bool(self._scales.tolerances_apart(self._place, place) > 1)

    def _achieved(self, observation: Any) -> Array:
        return self._layout.state_of(observation)[self._layout.achieved]
