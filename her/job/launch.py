"""One job, from start-up to its last checkpoint. Commands and Python calls both come here."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from her.base.errors import InputError
from her.base.files import PathLike, user_path
from her.config.settings import Config, by_field_name
from her.job.resuming import resumed_config
from her.job.watchdog import watchdog
from mpi_utils.guard import StopSignals, abort_on_failure, agree_on
from mpi_utils.launcher import has_ended, launcher_processes
from mpi_utils.world import World

UNFINISHED_STATUS = 75
Listener = Callable[[dict[str, Any]], object]


class Outcome(NamedTuple):
    folder: Path
    finished: bool


def train(
    config: Config, on_epoch: Listener | None = None, *, on_start: Listener | None = None
) -> Path:
    """Train, and return the run folder. Under mpirun, call it on every rank.

    On rank 0, `on_start` gets the settings before training, with the values that are used in place
    of "auto". `on_epoch` gets each row of the log, and stops the run by returning True.
    """
    if not isinstance(config, Config):
        raise InputError(f"train takes a her.Config, not a {type(config).__name__}.")
    return _call(lambda: config, on_start, on_epoch)


def resume(
    path: PathLike,
    *,
    allow_import: bool = False,
    on_start: Listener | None = None,
    on_epoch: Listener | None = None,
    **changes: Any,
) -> Path:
    """Resume the run in a folder, or extend it, as in `resume(path, n_epochs=100)`."""
    read_config = partial(config_to_resume, path, by_field_name(changes), allow_import=allow_import)
    return _call(read_config, on_start, on_epoch)


def config_to_resume(path: PathLike, changes: dict[str, Any], *, allow_import: bool) -> Config:
    if "run_dir" in changes and user_path(changes["run_dir"]) != user_path(path):
        raise InputError("A run is resumed in its own folder: leave out --run-dir.")
    changes = {**changes, "run_dir": path, "resume_if_exists": True}
    return resumed_config(user_path(path), changes, allow_import=allow_import)


def run_job(
    read_config: Callable[[], Config],
    signals: StopSignals,
    on_start: Listener | None = None,
    on_epoch: Listener | None = None,
) -> Outcome:
    """Wrong input raises on all ranks. Any other failure on one of several ends them all."""
    started = time.monotonic()
    launchers = launcher_processes()
    with watchdog() as note_progress, ExitStack() as cleanup, _joined_world() as world:
        config = None
        with agree_on(InputError, world):
            if world.is_root:
                config = read_config()
        config = world.broadcast(config)
        deadline = started + 60 * (config.max_minutes or math.inf)

        # Imported only now, so that a rank whose import fails can still end the job.
        from her.job.console import console_for
        from her.job.resources import compute_settings
        from her.job.startup import open_run

        cleanup.enter_context(compute_settings(config.threads))
        run = open_run(config, world, cleanup)

        def stop_requested() -> bool:
            note_progress()
            if any(map(has_ended, launchers)):
                signals.received = signal.SIGHUP
            return signals.received is not None or time.monotonic() > deadline

        if on_start and world.is_root:
            on_start(run.plan.settings.by_name())
        with console_for(run) as console:
            finished = run.train(console, stop_requested, on_epoch)
    return Outcome(run.folder, finished)


@contextmanager
def _joined_world() -> Iterator[World]:
    world = World.start()
    with abort_on_failure(world):
        yield world


def _call(
    read_config: Callable[[], Config], on_start: Listener | None, on_epoch: Listener | None
) -> Path:
    for name, listener in {"on_start": on_start, "on_epoch": on_epoch}.items():
        if not (listener is None or callable(listener)):
            raise InputError(f"{name} takes a function of one dict, not {listener!r}.")
    with StopSignals().listening() as signals:
        outcome = run_job(read_config, signals, on_start, on_epoch)
    # The run is saved. The signal was meant for the whole program, so it must not be swallowed.
    if signals.received == signal.SIGINT:
        raise KeyboardInterrupt
    if signals.received is not None:
        raise SystemExit(UNFINISHED_STATUS)
    return outcome.folder
