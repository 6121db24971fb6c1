"""Calls a task's `compute_reward` or `compute_terminated` on many pairs of goals."""

import dis
import inspect
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple, NoReturn

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.building.make import Env
from her.envs.building.nests import mapped
from her.envs.episodes import Episode
from her.envs.spaces.forms import unflatten
from her.envs.spaces.layout import Layout
from her.envs.task import Task

_PAIRS_OF_EACH_KIND = 250


class Pairs(NamedTuple):
    """The arguments of a goal function, a row each."""

    achieved: Array
    desired: Array
    infos: Array | None  # an array of dicts, if they were kept

    @classmethod
    def of(cls, episodes: Sequence[Episode], layout: Layout) -> "Pairs":
        """Each step, with the goal that the agent saw before it."""
        infos = [one.infos for one in episodes if one.infos is not None]
        return cls(
            np.concatenate([one.states[1:, layout.achieved] for one in episodes]),
            np.concatenate([one.states[:-1, layout.desired] for one in episodes]),
            np.concatenate(infos) if infos else None,
        )

    def take(self, rows: Any, desired: Array | None = None) -> "Pairs":
        """Select these rows, with other desired goals if any are given."""
        infos = None if self.infos is None else self.infos[rows]
        return Pairs(self.achieved[rows], self.desired[rows] if desired is None else desired, infos)

    def in_hindsight(self) -> "Pairs":
        """Steps with their own goals, with goals from just after, from anywhere, and reached."""
        rng, count = np.random.default_rng(0), len(self.achieved)
        steps, anywhere = rng.integers(count, size=(2, _PAIRS_OF_EACH_KIND))
        soon = np.minimum(steps + rng.integers(1, 10, len(steps)), count - 1)
        goals = [self.desired[steps], *(self.achieved[other] for other in (soon, anywhere, steps))]
        return self.take(np.tile(steps, len(goals)), np.concatenate(goals))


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
    """One of the two functions, taken from the outermost wrapper that has it."""

    def __init__(self, task: Task, env: Env, name: str) -> None:
        self._task, self._env, self._name = task, env, name
        self.takes_batches, self.reads_info = False, True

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
        answers, errors = {}, []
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
            goals = [[mapped(itemgetter(row), x) for row in range(len(achieved))] for x in goals]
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
    operands = (one.argval for one in dis.get_instructions(code))
    return any(name in (one if isinstance(one, tuple) else [one]) for one in operands)


def agree(left: Array, right: Array | float, unit: float) -> Array:
    """Which rewards differ by no more than rounding."""
    return np.isclose(left, right, rtol=1e-4, atol=1e-5 * unit)
