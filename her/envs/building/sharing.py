"""The instance of a task that a job keeps open, and that its users share an episode at a time.

The checks and the evaluation share it. Where a task has only one instance, the workers do too.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import gymnasium

from her.envs.building.make import Env


class Holder:
    """Holds one open instance. A request with other arguments closes it, and builds another."""

    def __init__(self) -> None:
        self._key: str | None = None
        self._env: Env | None = None

    def instance(self, key: str, build: Callable[[], Env]) -> Env:
        if self._env is None or key != self._key:
            self.close()
            self._env = build()
            self._key = key
        return self._env

    def close(self) -> None:
        env = self._env
        self._env = None
        if env is not None:
            env.close()


_OF_THE_JOB: ContextVar[Holder | None] = ContextVar("holder", default=None)  # threads share none
_OUTSIDE_A_JOB = Holder()


@contextmanager
def kept_open() -> Iterator[Holder]:
    """Keep the shared instance open until the outermost of these blocks ends."""
    holder = _OF_THE_JOB.get()
    if holder:
        yield holder
        return
    holder = Holder()
    token = _OF_THE_JOB.set(holder)
    try:
        yield holder
    finally:
        _OF_THE_JOB.reset(token)
        holder.close()


def key_of(arguments: object) -> str:
    return json.dumps(arguments, sort_keys=True)


class SharedInstance(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Stands for the shared instance with these arguments. A job closes it only at its end."""

    def __init__(self, arguments: object, build: Callable[[], Env]) -> None:
        self._holder = _OF_THE_JOB.get() or _OUTSIDE_A_JOB
        self._key = key_of(arguments)
        self._build = build
        super().__init__(self.env)

    @property
    def env(self) -> Env:
        return self._holder.instance(self._key, self._build)

    @env.setter
    def env(self, _: Env) -> None:
        pass

    def close(self) -> None:
        if self._holder is _OUTSIDE_A_JOB:
            self._holder.close()
