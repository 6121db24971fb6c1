"""Seconds spent in each phase of training."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """Time in a phase that is nested in another counts for the inner one only."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(("collect", "update", "allreduce", "eval"), 0.0)

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        start = self._unassigned_clock()
        yield
        self.seconds[phase] += self._unassigned_clock() - start

    def _unassigned_clock(self) -> float:
        return time.perf_counter() - sum(self.seconds.values())
