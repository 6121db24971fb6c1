"""One instance of a task for all its users in this process, an episode at a time.

It is for tasks that allow no second instance, or whose instances drive one simulator.
"""

import json
from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium

from her.envs.building.make import Env


class Borrowed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Stands for the instance. If that has other arguments, it is closed and built again."""

    _open: ClassVar[dict[str, Env]] = {}
    _borrowers: ClassVar[set[int]] = set()

    def __init__(self, spec: object, build: Callable[[], Env]) -> None:
        self._key, self._build = json.dumps(spec), build
        super().__init__(self.env)
        self._borrowers.add(id(self))

    @property
    def env(self) -> Env:
        if self._key not in self._open:
            self._close_instance()
            self._open[self._key] = self._build()
        return self._open[self._key]

    @env.setter
    def env(self, _: Env) -> None:
        pass

    def close(self) -> None:
        self._borrowers.discard(id(self))
        if not self._borrowers:
            self._close_instance()

    def _close_instance(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
