"""The instance of a task that a job keeps open, and that its users share an episode at a time.

The checks and the evaluation share it. Where a task has only one instance, the workers do too.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from typing import Any

import gymnasium

from her.base.imports import target_of
from her.envs.building.make import Env, is_live

# A task's name, options and wrappers, and its `num_envs`.
Arguments = tuple[str, dict[str, Any], tuple[str, ...], int | None]


class Holder:
    """Holds one open instance. A request with other arguments closes it, and builds another."""

    def __init__(self) -> None:
        self._arguments: Arguments | None = None
        self._env: Env | None = None

    def instance(self, arguments: Arguments, build: Callable[[], Env]) -> Env:
        if self._env is None or not self._holds(arguments):
            self.close()
            self._env = build()
            self._arguments = arguments
        return self._env

    def close(self) -> None:
        """A live environment is left open, for the user who built it."""
        env = self._env
        self._env = None
        if env is not None and self._arguments and not is_live(self._arguments[0]):
            env.close()

    def _holds(self, arguments: Arguments) -> bool:
        held = self._arguments
        if held is arguments:
            return True
        if held is None or _key_of(held) != _key_of(arguments):
            return False
        self._arguments = arguments  # so that the next step of its user needs no comparison
        return True


_OF_THE_JOB: ContextVar[Holder | None] = ContextVar("holder", default=None)  # threads share none
_OUTSIDE_A_JOB = Holder()


@contextmanager
def kept_open() -> Iterator[Holder]:
    """Keep the shared instance open until the outermost of these blocks ends."""
    holder = _OF_THE_JOB.get()
    if holder:
        yield holder
        return
    with closing(Holder()) as holder, held_by(holder):
        yield holder


@contextmanager
def held_by(holder: Holder) -> Iterator[None]:
    """Let this holder keep the shared instance, also after the block."""
    token = _OF_THE_JOB.set(holder)
    try:
        yield
    finally:
        _OF_THE_JOB.reset(token)


def _key_of(arguments: Arguments) -> str:
    """Two lambdas, or two live environments, may have one name."""
    name, _, wrappers, _ = arguments
    objects = [id(target_of(reference)) for reference in (name, *wrappers)]
    return json.dumps([arguments, objects], sort_keys=True)


class SharedInstance(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Stands for the shared instance with these arguments. A job closes it only at its end."""

    def __init__(self, arguments: Arguments, build: Callable[[], Env]) -> None:
        self._holder = _OF_THE_JOB.get() or _OUTSIDE_A_JOB
        self._arguments = arguments
        self._build = build
        super().__init__(self.env)

    @property
    def env(self) -> Env:
        return self._holder.instance(self._arguments, self._build)

    @env.setter
    def env(self, _: Env) -> None:
        pass

    def close(self) -> None:
        if self._holder is _OUTSIDE_A_JOB:
            self._holder.close()
