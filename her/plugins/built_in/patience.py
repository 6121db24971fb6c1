"""Cuts a training episode once it has stopped making progress.

In a long episode the agent soon rests at the goal or against a wall, and the rest teaches nothing.
A dense reward says what progress is: a new best. Under a sparse one, any move of the goal counts.
"""

from dataclasses import dataclass
from typing import Any

import gymnasium

from her.base.arrays import Array
from her.envs.building.make import Env
from her.plugins.plugin import Plugin

# Some episodes run on, so that what takes a longer wait is still learnt.
_FRACTION_OF_STEPS_PAST_A_CUT = 1 / 30
WAS_CUT = "was_cut_by_patience"  # in the last info


@dataclass
class Patience(Plugin):
    steps: int
    credit: float = 0.0  # in steps, for episodes that run on

    def wrap(self, env: Env) -> Env:
        return _CutWithoutProgress(env, self)


class _CutWithoutProgress(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, plugin: Patience) -> None:
        super().__init__(env)
        self._plugin, self._layout, self._scales = plugin, plugin.run.layout, plugin.run.scales

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._place = self._achieved(observation)
        self._start: Array | None = self._place  # until the achieved goal has moved
        self._best, self._waited, self._allowed = -float("inf"), 0, self._plugin.steps
        self._runs_on, self._is_past_a_cut = self._plugin.credit > self._plugin.steps, False
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        place = self._achieved(observation)
        self._waited += 1
        if self._start is not None and self._scales.has_moved(self._start, place):
            self._start = None
        # A task that is slow to respond gets that much more time.
        self._allowed += self._start is not None
        if self._is_progress(place, float(reward)):
            self._place, self._best, self._waited = place, float(reward), 0
        self._plugin.credit += _FRACTION_OF_STEPS_PAST_A_CUT - self._is_past_a_cut
        self._is_past_a_cut |= self._waited >= self._allowed
        if self._is_past_a_cut and not self._runs_on:
            truncated, info = True, {**info, WAS_CUT: True}
        return observation, reward, terminated, truncated, info

    def _is_progress(self, place: Array, reward: float) -> bool:
        if self._scales.is_dense:
            return reward > self._best
        return bool(self._scales.tolerances_apart(self._place, place) > 1)

    def _achieved(self, observation: Any) -> Array:
        return self._layout.state_of(observation)[self._layout.achieved]
