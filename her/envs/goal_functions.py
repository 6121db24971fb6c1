"""Calls a task's `compute_reward` or `compute_terminated` on many pairs of goals."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NoReturn

import numpy as np

from her.base.arrays import Array
from her.envs.forms import unflatten
from her.envs.layout import Layout
from her.envs.make import Env

CallStyle = Literal["batches", "rows"]


class InfoNeededError(Exception):
    """A goal function read `info` where none was kept. No KeyError, which `get` would swallow."""


class _NoInfo(Mapping[str, Any]):
    """Stands in for `info`, and raises if it is read."""

    def _refuse(self) -> NoReturn:
        raise InfoNeededError(
            "compute_reward or compute_terminated read `info`, which it never did in the start-up "
            "check, so none was stored. Make it read `info` on every call."
        )

    def __getitem__(self, key: object) -> Any:
        self._refuse()

    def __iter__(self) -> Iterator[str]:
        self._refuse()

    def __len__(self) -> int:
        self._refuse()


@dataclass(frozen=True)
class GoalFunction:
    """One of the two functions, taken from the outermost wrapper that has it."""

    env: Env
    layout: Layout
    name: Literal["compute_reward", "compute_terminated"]
    style: CallStyle

    def __call__(self, achieved: Array, desired: Array, infos: Array | None) -> Array:
        """One number for each row. `infos` is an array of dicts, if the function reads them."""
        function = self.env.get_wrapper_attr(self.name)
        unflat = partial(unflatten, self.layout.goal_form)  # it copies, so the task may modify them
        if self.style == "batches":
            results = function(
                unflat(achieved), unflat(desired), _NoInfo() if infos is None else infos
            )
        else:
            rows = zip(
                achieved,
                desired,
                [_NoInfo()] * len(achieved) if infos is None else infos,
                strict=True,
            )
            results = [function(unflat(one), unflat(other), info) for one, other, info in rows]
        return np.array(results, dtype=np.float32).reshape(len(achieved))


def plain_info(info: Mapping[Any, Any]) -> dict[str, Any]:
    """A copy of the entries that a checkpoint can hold: numbers, text, arrays, and their nests."""
    return {
        key: _copy(value)
        for key, value in info.items()
        if isinstance(key, str) and _is_plain(value)
    }


def _is_plain(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, bool | int | float | str | Mapping)


def _copy(value: Any) -> Any:
    if isinstance(value, Mapping):
        return plain_info(value)
    if isinstance(value, list | tuple):
        return [_copy(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) else value
