"""Computes the rewards of a task's steps under any goal, and finds which steps succeeded."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.base.notices import notice
from her.envs.building.make import Env
from her.envs.endings import Endings
from her.envs.episodes import Episode
from her.envs.goal_functions import GoalFunction, Pairs, agree
from her.envs.scales import is_within
from her.envs.spaces.images import rolled
from her.envs.spaces.reading import declaration_of
from her.envs.task import Task

POINTS_IN_AN_OCTAVE = 4
_FRACTIONS_OF_THE_WAY = np.logspace(-16, 0, 16 * POINTS_IN_AN_OCTAVE + 1, base=2)
_OTHER_GOALS = 11
_SLACK = 2  # by this factor, typical logged residuals may exceed those of random steps
_ADD_REWARD = "Define compute_reward(achieved_goal, desired_goal, info), or use her.GoalWrapper."


class RewardOracle:
    def __init__(self, task: Task, env: Env) -> None:
        self.task, self._env = task, env
        self.rewards = GoalFunction(task, env, "compute_reward")
        self.terminations: GoalFunction | None = None  # None: no goal makes it true
        self.is_ready = False
        self._has_inner_task = bool(declaration_of(env, "her_wraps_a_task") and task.tolerance)

    def examine(self, real: Pairs) -> None:
        """Find out how to call the goal functions, on the first steps that there are."""
        if self.is_ready:
            return
        trial, self.is_ready = real.in_hindsight(), True
        try:
            if not self._env.has_wrapper_attr("compute_reward"):
                raise NotImplementedError
            self.rewards.examine(trial)
        except NotImplementedError:
            raise InputError(f"{self.task.name} has no reward for goals. {_ADD_REWARD}") from None
        function = GoalFunction(self.task, self._env, "compute_terminated")
        with suppress(NotImplementedError):
            if self._env.has_wrapper_attr("compute_terminated") and function.examine(trial).any():
                self.terminations = function

    @property
    def reads_info(self) -> bool:
        return self.rewards.reads_info or bool(self.terminations and self.terminations.reads_info)

    def rewards_on_the_way(self, pairs: Pairs) -> tuple[Array, Array]:
        """Offsets that grow from each achieved goal to its desired one, and the rewards there.

        The shapes are (pairs, points, goal size) and (pairs, points).
        """
        fractions = np.arange(2) if self.task.layout.has_goal_image else _FRACTIONS_OF_THE_WAY
        offsets = fractions[:, None] * (pairs.desired - pairs.achieved)[:, None]
        goals = pairs.achieved[:, None] + offsets
        rows = np.repeat(np.arange(len(goals)), goals.shape[1])
        rewards = self.rewards(*pairs.take(rows, np.concatenate(goals)))
        return offsets, rewards.reshape(goals.shape[:2])

    def with_successes(self, episode: Episode, endings: Endings) -> Episode:
        """Fill in successes from `info`, or else by the declared tolerance, or else by reward."""
        if episode.reports_success:
            return self._with_inner_success(episode, endings)
        achieved, desired, infos = pairs = Pairs.of([episode], self.task.layout)
        self.examine(pairs)
        earned = self.rewards(*pairs)
        if self.task.tolerance:
            reached = is_within(achieved - desired, self.task.tolerance)
        else:
            reached = earned >= self.rewards(desired, desired, infos)
            if episode.terminated and self.task.scales.is_dense:
                # No step goes on with a reward this high, so it is the goal that ended the episode.
                highest = earned[:-1].max(initial=endings.highest_going_on)
                reached[-1] |= earned[-1] > highest >= endings.lowest_going_on
        reached[reached] = self._owe_it_to_the_goal(pairs.take(reached), earned[reached], episode)
        return replace(episode, successes=reached)

    def learn_endings(
        self, endings: Endings, rewards: Array, episodes: list[Episode], *, judged: bool = True
    ) -> None:
        """Add whole episodes, whose joined rewards these are, to what is known of the endings."""
        endings.include(rewards, episodes, judged=judged)
        for episode in episodes if self._has_inner_task else ():
            distances = self._distances(episode)
            endings.include_distances(distances[:-1] if episode.terminated else distances)

    def residuals(self, pairs: Pairs, next_goals: Array, given_by_step: Array) -> Array:
        """Return the goal-independent rewards, which `step` gave beyond `compute_reward`."""
        scales, computed = self.task.scales, self.rewards(*pairs)
        is_explained = agree(given_by_step, computed, scales.reward)
        if (next_goals != pairs.desired).any():
            # Tasks differ in whether a step is rewarded for the old goal or the new one.
            by_new = self.rewards(pairs.achieved, next_goals, pairs.infos)
            is_explained |= agree(given_by_step, by_new, scales.reward)
        if scales.hit_and_miss and not is_explained.all():
            # Sensor noise puts some steps on the other side of the threshold.
            other_level = sum(scales.hit_and_miss) - computed
            is_explained |= agree(given_by_step, other_level, scales.reward)
        return np.where(is_explained, np.float32(0), given_by_step - computed)

    def residuals_of(self, *episodes: Episode) -> Array:
        pairs, desired = Pairs.of(episodes, self.task.layout), self.task.layout.desired
        next_goals = np.concatenate([one.states[1:, desired] for one in episodes])
        return self.residuals(pairs, next_goals, np.concatenate([x.rewards for x in episodes]))

    def trusts(self, recorded: Array, pairs: Pairs) -> bool:
        """Whether these residuals of logged rewards are of the kind that the task itself gives.

        Otherwise the log was made under another reward function, and a notice says so.
        """
        lowest, highest = self.task.residual_range
        at_goal = self.rewards(*pairs) >= self.task.scales.goal_reward
        typical = [np.median(recorded[rows]) for rows in (at_goal, ~at_goal) if rows.any()]
        is_alike = all(_SLACK * lowest <= one <= _SLACK * highest for one in typical)
        if not recorded.any() or (self.task.has_residuals and is_alike):
            return True
        notice(
            f"The recorded rewards are not those that {self.task.name} has given, so the logged "
            "steps get the rewards of its compute_reward."
        )
        return False

    def is_terminal_failure(self, episode: Episode) -> bool:
        """Whether it ended without success, and would have under any goal."""
        if not episode.has_failed:
            return False
        if self.terminations is None:
            return True
        last = Pairs.of([episode], self.task.layout).take([-1])
        if_reached = self.terminations(last.achieved, last.achieved, last.infos)
        return bool(if_reached[0] or not self.terminations(*last)[0])

    def _with_inner_success(self, episode: Episode, endings: Endings) -> Episode:
        """A wrapped task that ends nearer to the goal than any step has gone on, ends for that."""
        if not (self._has_inner_task and episode.has_failed and episode.inner_success is None):
            return episode
        *before, last = self._distances(episode)
        is_nearest = last < min([*before, endings.nearest_going_on]) < math.inf
        return replace(episode, inner_success=bool(is_nearest))

    def _distances(self, episode: Episode) -> Array:
        achieved, desired, _ = Pairs.of([episode], self.task.layout)
        offsets = (achieved - desired) / np.array(self.task.tolerance)
        return np.asarray(np.linalg.norm(offsets, axis=1))

    def _owe_it_to_the_goal(self, steps: Pairs, earned: Array, episode: Episode) -> Array:
        """Which steps earn less under some other goal. A crash earns the same under all."""
        rng, is_shown = np.random.default_rng(0), np.zeros(len(earned), bool)
        held: list[Array] = []
        layout, times = self.task.layout, np.linspace(0, len(episode), _OTHER_GOALS, dtype=int)
        for reach, t in zip(np.logspace(-2, 3, _OTHER_GOALS), times, strict=True):
            if not len(rows := np.flatnonzero(~is_shown)):
                break
            goals = steps.desired[rows]
            others = goals + reach * (np.abs(goals) + 1) * rng.standard_normal(goals.shape[1])
            if layout.has_goal_image:
                others[:] = episode.states[t, layout.achieved]
                if t == len(episode):  # an agent that has stayed at its goal has seen no other
                    is_image = layout.is_image[layout.desired]
                    others[:, is_image] = rolled(goals[:, is_image], held)
            # These goals are made up, and the task's own code may reject them in any way.
            with suppress(Exception), np.errstate(all="ignore"):
                is_shown[rows] = self.rewards(*steps.take(rows, others)) < earned[rows]
        return is_shown
