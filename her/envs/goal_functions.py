"""Calls a task's `compute_reward` or `compute_terminated` on many pairs of goals."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple, NoReturn

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.building.make import Env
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


class _NoInfo(dict[str, Any]):
    """Stands in for an `info` that was not kept. A KeyError would be swallowed by `get`."""

    def _refuse(self, *_: object) -> NoReturn:
        raise InputError(
            "compute_reward or compute_terminated read `info`, which it did not on the first "
            "episodes, so none was kept. Make it read `info` on every call."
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
        function = self._env.get_wrapper_attr(self._name)
        if infos is None or not self.reads_info:
            infos = np.empty(len(achieved), object)
            infos.fill(_NoInfo())
        unflat = partial(unflatten, self._task.layout.goal_form)  # a copy, which the task may alter
        if self.takes_batches:
            results = function(unflat(achieved), unflat(desired), infos)
        else:
            rows = zip(achieved, desired, infos, strict=True)
            results = [function(unflat(one), unflat(other), info) for one, other, info in rows]
        return np.array(results, dtype=np.float32).reshape(len(achieved))

    def examine(self, trial: Pairs) -> Array:
        """Adopt the fastest way to call it that agrees with the plainest. Returns the answers."""
        answers, errors = {}, []
        for way in product((False, True), (True, False)):  # the plainest first
            self.takes_batches, self.reads_info = way
            try:
                answers[way] = self(*trial)
            except NotImplementedError:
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
        agreeing = (
            way for way, one in answers.items() if agree(one, plain, abs(plain).max()).all()
        )
        self.takes_batches, self.reads_info = max(agreeing, key=lambda way: (way[0], not way[1]))
        return plain


def agree(left: Array, right: Array | float, unit: float) -> Array:
    """Which rewards differ by no more than rounding."""
    return np.isclose(left, right, rtol=1e-4, atol=1e-5 * unit)
