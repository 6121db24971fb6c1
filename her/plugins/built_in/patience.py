"""The addition that spends no steps where nothing happens."""

import math
from typing import Any

import gymnasium
import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.config.settings import Config
from her.envs.building.make import Env
from her.envs.episodes import success_in
from her.envs.scales import Scales
from her.envs.task import Task
from her.plugins.built_in.addition import Addition, Profile

WAS_CUT = "was_cut_by_patience"  # in the last info
# Some episodes stay whole, so that what takes a longer wait is still seen and learnt.
_FRACTION_OF_STEPS_PAST_A_CUT = 1 / 10
_LEAST_MOVE = 0.4  # in tolerances
_MEMORY_IN_EPISODES = 100
_PATIENCE_AT_THE_GOAL = 1 / 3
_MEMORY_IN_HOLDS = 10
_MOST_LOST = 0.15  # of the steps after a rest at the goal
_EPISODES_BEFORE_A_CUT = 2  # that have gained ground
_GAIN_TO_KEEP = 0.6
_MARGIN = 1.3
_SHORTEST_PATIENCE = 10


class Patience(Addition):
    """Cuts a training episode once it has waited too long for progress.

    An agent that has wandered off, lost its object or come to rest at the goal learns little more.
    `auto` learns what is too long from what happens in the episodes that go on.
    """

    flag = "patience"
    needs_tolerance = True
    credit = 0.0  # in steps, for episodes that stay whole

    def __init__(self) -> None:
        self.learnt = self.run.horizon
        self.n_gaining = 0
        # These are sums over episodes, in which the older ones fade. The first two have an entry
        # for each length of a wait.
        self.gains = np.zeros(self.run.horizon + 1)
        self.n_allowed = np.zeros(self.run.horizon + 1)
        self.holding = np.zeros(2)

    @classmethod
    def is_on(cls, config: Config) -> bool:
        return bool(config.patience)

    @classmethod
    def fitted(cls, config: Config, task: Task) -> Config:
        if config.patience not in (0, "auto") and task.batch_rows:
            raise InputError(
                "--patience cuts single episodes, and a batch runs in lock-step. Drop it."
            )
        return config

    @classmethod
    def derive(cls, profile: Profile) -> int | str:
        task = profile.task
        can_cut = task.scales.tolerances and not (task.batch_rows or profile.config.dataset)
        return "auto" if can_cut else 0

    def wrap(self, env: Env) -> Env:
        return _CutWithoutProgress(env, self)

    def columns(self) -> dict[str, float]:
        if not self.run.config.learns_patience:
            return {}
        return {"allowed_wait": self.learnt, "holding_rate": float(self.must_practise_holding)}

    def allowed_wait(self, steps_before_a_move: int) -> int:
        """A fixed patience begins with the first move, and grows by the time that this took."""
        settings = self.run.config
        return self.learnt if settings.learns_patience else settings.patience + steps_before_a_move

    @property
    def must_practise_holding(self) -> bool:
        """Whether episodes that rest at the goal go on to lose it, or none has shown otherwise."""
        lost, held = self.holding
        return bool(lost >= _MOST_LOST * (lost + held))

    def learn_from(self, course: "_Course", longest_allowed: int) -> None:
        """Find the wait that would keep most of an uncut episode's gain, and allow some more.

        Each gain is divided by the episodes that could have shown it. So the few whole ones speak
        for all that were cut, and a patience that is too short grows again.
        """
        fading = 1 - 1 / _MEMORY_IN_EPISODES
        self.gains = fading * self.gains + course.gains
        self.n_allowed *= fading
        self.n_allowed[: longest_allowed + 1] += 1
        if course.holding.any():
            self.holding = (1 - 1 / _MEMORY_IN_HOLDS) * self.holding + course.holding
        self.n_gaining += bool(course.gains.any())
        if self.n_gaining >= _EPISODES_BEFORE_A_CUT:
            kept = np.cumsum(self.gains / np.maximum(self.n_allowed, 1))
            needed = int(kept.searchsorted(_GAIN_TO_KEEP * kept[-1]))
            patience = max(math.ceil(_MARGIN * needed), _SHORTEST_PATIENCE)
            self.learnt = min(patience, self.run.horizon)


class _Course:
    """How one episode has gone so far.

    It makes progress when its achieved goal gets nearer to the desired one than ever, or further
    from where it began. The latter is its ground, which counts under any goal.
    """

    def __init__(self, start: Array, goal: Array, scales: Scales, horizon: int) -> None:
        self.steps = 0
        self.steps_before_progress = 0
        self.steps_at_goal = 0  # in a row
        self.waited = 0  # since the latest progress
        self.gains = np.zeros(horizon + 1)  # of ground, in tolerances, by the longest wait before
        self.holding = np.zeros(2)  # the steps after a rest at the goal: away from it, and at it
        self.has_rested_at_goal = False
        self._distance = scales.tolerances_apart
        self._start = start
        self._goal = goal
        self._ground = 0.0
        self._nearest = float(self._distance(start, goal))
        self._longest_wait = 0

    def add(self, place: Array, goal: Array, *, is_success: bool) -> None:
        has_lost_the_goal = self.steps_at_goal and not is_success
        self.steps += 1
        self.steps_at_goal = self.steps_at_goal + 1 if is_success else 0
        self.waited += 1
        self._longest_wait = min(max(self._longest_wait, self.waited), len(self.gains) - 1)
        self.holding[int(is_success)] += self.has_rested_at_goal
        miss = float(self._distance(place, goal))
        ground = float(self._distance(place, self._start))
        if has_lost_the_goal or self._distance(goal, self._goal) > 1:  # the pursuit begins anew
            self._goal = goal
            self._nearest = math.inf
        if miss < self._nearest - _LEAST_MOVE or ground > self._ground + _LEAST_MOVE:
            self.gains[self._longest_wait] += max(ground - self._ground, 0)
            self._ground = max(ground, self._ground)
            self._nearest = min(miss, self._nearest)
            if not is_success:
                self.waited = 0
        self.steps_before_progress += self.waited == self.steps


class _CutWithoutProgress(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, plugin: Patience) -> None:
        super().__init__(env)
        self._plugin = plugin
        self._run = plugin.run

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._course = _Course(*self._goals_in(observation), self._run.scales, self._run.horizon)
        self._is_whole = self._plugin.credit > self._plugin.allowed_wait(0)
        self._is_past_a_cut = False
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        plugin = self._plugin
        course = self._course
        horizon = self._run.horizon
        is_success = bool(success_in(info) > 0)
        course.add(*self._goals_in(observation), is_success=is_success)

        allowed = plugin.allowed_wait(course.steps_before_progress)
        if allowed < horizon:
            plugin.credit += _FRACTION_OF_STEPS_PAST_A_CUT - self._is_past_a_cut
        if is_success and self._run.config.learns_patience:
            has_rested = course.steps_at_goal >= _PATIENCE_AT_THE_GOAL * allowed
            course.has_rested_at_goal |= has_rested
            self._is_past_a_cut |= has_rested and not plugin.must_practise_holding
        else:
            self._is_past_a_cut |= course.waited >= allowed

        is_over = terminated or truncated or course.steps == horizon
        is_cut = self._is_past_a_cut and not (self._is_whole or is_over)
        if is_over or is_cut:
            plugin.learn_from(course, horizon if self._is_whole else allowed)
        if is_cut:
            return observation, reward, terminated, True, {**info, WAS_CUT: True}
        return observation, reward, terminated, truncated, info

    def _goals_in(self, observation: Any) -> tuple[Array, Array]:
        layout = self._run.layout
        state = layout.state_of(observation)
        return state[layout.achieved], state[layout.desired]
