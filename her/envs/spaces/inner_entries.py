"""The arrays in the observations of a task with no goal keys, for `GoalWrapper` to share out."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from her.base.arrays import Array
from her.envs.spaces.forms import Form, flatten
from her.envs.spaces.image_axes import readings_of
from her.envs.spaces.reading import form_of


class InnerEntry(NamedTuple):
    path: tuple[Any, ...]
    space: spaces.Space[Any]
    indices: range  # in the flattened observation. It is empty if the space has no fixed size.

    @property
    def name(self) -> str:
        return "_".join(map(str, self.path))

    @property
    def may_be_image(self) -> bool:
        return isinstance(self.space, spaces.Box) and bool(readings_of(self.space))

    @property
    def holds_numbers(self) -> bool:
        kinds = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary
        return isinstance(self.space, kinds)

    def of(self, observation: Any) -> Any:
        return reduce(getitem, self.path, observation)


class InnerEntries:
    """Flattens observations in Gymnasium's order, without the entries that have no fixed size."""

    def __init__(self, space: spaces.Space[Any], rows: tuple[int, ...]) -> None:
        self.all: list[InnerEntry] = []
        self.size = 0
        self._rows = rows
        for path, leaf in _leaves_of(space):
            first = self.size
            with suppress(NotImplementedError, ValueError):
                self.size += spaces.flatdim(leaf)
            self.all.append(InnerEntry(path, leaf, range(first, self.size)))

    def flat(self, observation: Any) -> Array:
        parts = [self._flat(entry, observation) for entry in self.all if entry.indices]
        return np.concatenate(parts, axis=-1)

    def _flat(self, entry: InnerEntry, observation: Any) -> Any:
        if not entry.holds_numbers:  # text keeps its indices, and gives the networks nothing
            return np.zeros((*self._rows, len(entry.indices)))
        value = entry.of(observation)
        if self._rows:
            return flatten(self._forms[entry.path], value)
        return spaces.flatten(entry.space, value)

    @cached_property
    def _forms(self) -> dict[tuple[Any, ...], Form]:
        numeric = [entry for entry in self.all if entry.holds_numbers]
        return {entry.path: form_of(entry.space, "The observation") for entry in numeric}


def _leaves_of(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield path, space
        return
    parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    for key, part in parts:
        yield from _leaves_of(part, (*path, key))
