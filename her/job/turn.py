"""The time for which her has control: ranks fail together, and signals ask it to save and stop."""

import math
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from her.base.errors import InputError
from her.config.settings import Config, with_objects_of
from her.job.watchdog import watchdog
from mpi_utils.guard import StopSignals, abort_on_failure, agree_on
from mpi_utils.launcher import has_ended, launcher_processes
from mpi_utils.world import World

UNFINISHED_STATUS = 75


class Turn:
    def __init__(self, signals: StopSignals, note_progress: Callable[[], None]) -> None:
        self._started = time.monotonic()
        self._launchers = launcher_processes()
        self._signals = signals
        self._note_progress = note_progress
        self.held = ExitStack()  # what lasts until the turn ends, such as the folder's lock
        self.world = World.start()

    def agreed_config(self, read: Callable[[], Config], own: Mapping[str, Any]) -> Config:
        """Rank 0's config, with the environment and the classes of this rank's `own` settings."""
        config = None
        with agree_on(InputError, self.world):
            if self.world.is_root:
                config = read()
        return with_objects_of(self.world.broadcast(config), own)

    def must_stop(self, max_minutes: float | None) -> bool:
        """Call it after each cycle."""
        self._note_progress()
        if any(map(has_ended, self._launchers)):
            self._signals.received = signal.SIGHUP
        is_late = time.monotonic() > self._started + 60 * (max_minutes or math.inf)
        return self._signals.received is not None or is_late


@contextmanager
def taking_a_turn(signals: StopSignals) -> Iterator[Turn]:
    """Wrong input raises on all ranks. Any other failure on one of several ends them all."""
    with watchdog() as note_progress:
        turn = Turn(signals, note_progress)
        with turn.held, abort_on_failure(turn.world):
            yield turn


@contextmanager
def signals_passed_on() -> Iterator[StopSignals]:
    """For a call from Python. A signal is meant for the whole program, so it is raised after."""
    with StopSignals().listening() as signals:
        yield signals
    if signals.received == signal.SIGINT:
        raise KeyboardInterrupt
    if signals.received is not None:
        raise SystemExit(UNFINISHED_STATUS)
