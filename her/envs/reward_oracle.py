"""Computes the rewards of a task's steps under any goal, and finds which steps succeeded."""

import dis
import inspect
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple, NoReturn

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError, notice
from her.envs.building.make import Env
from her.envs.building.nests import mapped
from her.envs.episodes import Episode
from her.envs.scales import Endings, is_within
from her.envs.spaces.forms import unflatten
from her.envs.spaces.images import rolled
from her.envs.spaces.layout import Layout
from her.envs.spaces.reading import declaration_of
from her.envs.task import Task

POINTS_IN_AN_OCTAVE = 4
_FRACTIONS_OF_THE_WAY = np.logspace(-16, 0, 16 * POINTS_IN_AN_OCTAVE + 1, base=2)
_OTHER_GOALS = 11
_PAIRS_OF_EACH_KIND = 250
_SLACK = 2  # by this factor, typical logged residuals may exceed those of random steps
_ADD_REWARD = "Define compute_reward(achieved_goal, desired_goal, info), or use her.GoalWrapper."


class Pairs(NamedTuple):
    """The arguments of a goal function, a row each."""

    achieved: Array
    desired: Array
    infos: Array | None  # an array of dicts, if they were kept

    @classmethod
    def of(cls, episodes: Sequence[Episode], layout: Layout) -> "Pairs":
        """Each step, with the goal that the agent saw before it."""
        infos = [episode.infos for episode in episodes if episode.infos is not None]
        return cls(
            np.concatenate([episode.states[1:, layout.achieved] for episode in episodes]),
            np.concatenate([episode.states[:-1, layout.desired] for episode in episodes]),
            np.concatenate(infos) if infos else None,
        )

    def take(self, rows: Any, desired: Array | None = None) -> "Pairs":
        """Select these rows, with other desired goals if any are given."""
        infos = None if self.infos is None else self.infos[rows]
        return Pairs(self.achieved[rows], self.desired[rows] if desired is None else desired, infos)

    def in_hindsight(self) -> "Pairs":
        """Steps with their own goals, with goals from just after, from anywhere, and reached."""
        rng = np.random.default_rng(0)
        count = len(self.achieved)
        steps, anywhere = rng.integers(count, size=(2, _PAIRS_OF_EACH_KIND))
        soon = np.minimum(steps + rng.integers(1, 10, len(steps)), count - 1)
        goals = [self.desired[steps], *(self.achieved[other] for other in (soon, anywhere, steps))]
        return self.take(np.tile(steps, len(goals)), np.concatenate(goals))


class RewardOracle:
    """Answers for one environment. It finds out how to call it from the first real steps."""

    def __init__(self, task: Task, env: Env) -> None:
        self.task = task
        self._env = env
        self.rewards = GoalFunction(task, env, "compute_reward")
        self.terminations: GoalFunction | None = None  # None: no goal makes it true
        self.is_ready = False
        self._has_inner_task = bool(declaration_of(env, "her_wraps_a_task") and task.tolerance)

    def examine(self, real: Pairs) -> None:
        """Find out how to call the goal functions, on the first steps that there are."""
        if self.is_ready:
            return
        self.is_ready = True
        trial = real.in_hindsight()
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
        pairs = Pairs.of([episode], self.task.layout)
        achieved, desired, infos = pairs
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
        """Learn from whole episodes and their joined rewards. Successes count if `judged`."""
        last = np.cumsum([*map(len, episodes)]) - 1
        terminated = np.array([episode.terminated for episode in episodes])
        succeeded = np.array([judged and episode.successes[-1] for episode in episodes])
        going_on = np.delete(rewards, last[terminated])
        endings.include_rewards(rewards[last[terminated & succeeded]], going_on)
        if not self._has_inner_task:
            return
        for episode in episodes:
            distances = self._distances(episode)
            endings.include_distances(distances[:-1] if episode.terminated else distances)

    def residuals(self, pairs: Pairs, next_goals: Array, given_by_step: Array) -> Array:
        """Return the goal-independent rewards, which `step` gave beyond `compute_reward`."""
        scales = self.task.scales
        computed = self.rewards(*pairs)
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
        layout = self.task.layout
        next_goals = np.concatenate([episode.states[1:, layout.desired] for episode in episodes])
        rewards = np.concatenate([episode.rewards for episode in episodes])
        return self.residuals(Pairs.of(episodes, layout), next_goals, rewards)

    def trusts(self, recorded: Array, pairs: Pairs) -> bool:
        """Whether these residuals of logged rewards are of the kind that the task itself gives.

        Otherwise the log was made under another reward function, and a notice says so.
        """
        lowest, highest = self.task.residual_range
        at_goal = self.rewards(*pairs) >= self.task.scales.goal_reward
        typical = [np.median(recorded[rows]) for rows in (at_goal, ~at_goal) if rows.any()]
        is_alike = all(_SLACK * lowest <= median <= _SLACK * highest for median in typical)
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
        rng = np.random.default_rng(0)
        is_shown = np.zeros(len(earned), bool)
        held: list[Array] = []
        layout = self.task.layout
        times = np.linspace(0, len(episode), _OTHER_GOALS, dtype=int)
        for distance, t in zip(np.logspace(-2, 3, _OTHER_GOALS), times, strict=True):
            rows = np.flatnonzero(~is_shown)
            if not len(rows):
                break
            goals = steps.desired[rows]
            others = goals + distance * (np.abs(goals) + 1) * rng.standard_normal(goals.shape[1])
            if layout.has_goal_image:
                others[:] = episode.states[t, layout.achieved]
                if t == len(episode):  # an agent that has stayed at its goal has seen no other
                    is_image = layout.is_image[layout.desired]
                    others[:, is_image] = rolled(goals[:, is_image], held)
            # These goals are made up, and the task's own code may reject them in any way.
            with suppress(Exception), np.errstate(all="ignore"):
                is_shown[rows] = self.rewards(*steps.take(rows, others)) < earned[rows]
        return is_shown


class MissingInfoError(InputError):
    """A goal function has read the `info` of a step that has none."""


class _NoInfo(dict[str, Any]):
    """Stands in for an `info` that was never recorded. A KeyError would be swallowed by `get`."""

    def _refuse(self, *_: object) -> NoReturn:
        raise MissingInfoError(
            "compute_reward or compute_terminated read `info`, and there is none for this step. "
            "Demonstrations and datasets hold no `info`, so put what it reads into the goal."
        )

    __getitem__ = __contains__ = __iter__ = __len__ = _refuse
    get = keys = values = items = copy = _refuse


class GoalFunction:
    """`compute_reward` or `compute_terminated`, of the outermost wrapper that has it."""

    def __init__(self, task: Task, env: Env, name: str) -> None:
        self._task = task
        self._env = env
        self._name = name
        self.takes_batches = False
        self.reads_info = True

    def __call__(self, achieved: Array, desired: Array, infos: Array | None) -> Array:
        """One number for each row."""
        if self.takes_batches:
            try:
                return self._of_a_batch(achieved, desired, infos)
            except Exception:  # as where a rare branch takes the array of infos for one dict
                if not self.reads_info:
                    raise
        return self._row_by_row(achieved, desired, infos)

    def examine(self, trial: Pairs) -> Array:
        """Adopt batches if they give what single rows do. Returns the answers."""
        self.reads_info = _mentions_its_info(self._env.get_wrapper_attr(self._name))
        answers = {}
        errors = []
        for takes_batches, call in ((False, self._row_by_row), (True, self._of_a_batch)):
            try:
                answers[takes_batches] = call(*trial)
            except (NotImplementedError, MissingInfoError):
                raise
            except Exception as error:  # it is the task's own code, so any error rules this way out
                errors.append(error)
        what = f"{self._task.name}'s {self._name}(achieved_goal, desired_goal, info)"
        if not answers:
            raise InputError(
                f"{what} fails on one step and on a batch: {errors[0]!r}. It must take any two "
                "goals, and of step's info it gets the numbers, text and arrays."
            ) from errors[0]
        plain = next(iter(answers.values()))
        if not np.isfinite(plain).all():
            raise InputError(f"{what} gives NaN or infinity. It must be finite for any two goals.")
        batched = answers.get(True, np.nan)
        self.takes_batches = bool(agree(plain, batched, abs(plain).max()).all())
        return plain

    def _of_a_batch(self, achieved: Array, desired: Array, infos: Array | None) -> Array:
        function = self._env.get_wrapper_attr(self._name)
        results = function(*self._arguments(achieved, desired, infos))
        return np.array(results, dtype=np.float32).reshape(len(achieved))

    def _row_by_row(self, achieved: Array, desired: Array, infos: Array | None) -> Array:
        function = self._env.get_wrapper_attr(self._name)
        *goals, infos = self._arguments(achieved, desired, infos)
        if not isinstance(goals[0], np.ndarray):
            rows = range(len(achieved))
            goals = [[mapped(itemgetter(row), nest) for row in rows] for nest in goals]
        results = list(map(function, *goals, infos))
        return np.array(results, dtype=np.float32).reshape(len(achieved))

    def _arguments(self, achieved: Array, desired: Array, infos: Array | None) -> list[Any]:
        """The goals are copies, which the task may alter."""
        given = np.empty(len(achieved), object)
        given.fill(_NoInfo())
        if infos is not None and self.reads_info:
            np.copyto(given, infos, where=np.not_equal(infos, None))  # type: ignore[call-overload]
        form = self._task.layout.goal_form
        return [unflatten(form, achieved), unflatten(form, desired), given]


def _mentions_its_info(function: Any) -> bool:
    """Whether its code uses its third argument at all. No trial could show that it never does."""
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None)
    place = 3 if inspect.ismethod(function) else 2
    if code is None or code.co_argcount <= place:
        return True
    name = code.co_varnames[place]
    operands = (instruction.argval for instruction in dis.get_instructions(code))
    return any(name in (used if isinstance(used, tuple) else [used]) for used in operands)


def agree(left: Array, right: Array | float, unit: float) -> Array:
    """Which rewards differ by no more than rounding."""
    return np.isclose(left, right, rtol=1e-4, atol=1e-5 * unit)
