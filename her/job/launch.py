"""A job that is opened, trained and closed in one call, as `her train` and `her.train` do it."""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from her.base.errors import InputError
from her.base.files import PathLike, user_path
from her.config.settings import Config, by_field_name
from her.job.resuming import resumed_config
from her.job.turn import signals_passed_on, taking_a_turn
from her.store.stages import undo_an_unsaved_stage
from mpi_utils.guard import StopSignals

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
    return _call(lambda: config, vars(config), on_start, on_epoch)


def resume(
    path: PathLike,
    *,
    allow_import: bool = False,
    on_start: Listener | None = None,
    on_epoch: Listener | None = None,
    **changes: Any,
) -> Path:
    """Resume the run in a folder, or extend it, as in `resume(path, n_epochs=100)`."""
    changes = by_field_name(changes)
    read_config = partial(config_to_resume, path, changes, allow_import=allow_import)
    return _call(read_config, changes, on_start, on_epoch)


def config_to_resume(path: PathLike, changes: dict[str, Any], *, allow_import: bool) -> Config:
    if "run_dir" in changes and user_path(changes["run_dir"]) != user_path(path):
        raise InputError("A run is resumed in its own folder: leave out --run-dir.")
    changes = {**changes, "run_dir": path, "resume_if_exists": True}
    undo_an_unsaved_stage(user_path(path))
    return resumed_config(user_path(path), changes, allow_import=allow_import)


def run_job(
    read_config: Callable[[], Config],
    own: Mapping[str, Any],
    signals: StopSignals,
    on_start: Listener | None = None,
    on_epoch: Listener | None = None,
) -> Outcome:
    """Rank 0 reads the config. `own` has this rank's settings, for the objects among them."""
    with taking_a_turn(signals) as turn:
        config = turn.agreed_config(read_config, own)
        # Imported only now, so that a rank whose import fails can still end the job.
        from her.job.job import Job

        job = turn.held.enter_context(closing(Job(config, turn)))
        is_root = turn.world.is_root
        if on_start and is_root:
            on_start(job.run.plan.settings.by_name())
        finished = job.train(turn, on_epoch if is_root else None)
    return Outcome(job.run.folder, finished)


def _call(
    read_config: Callable[[], Config],
    own: Mapping[str, Any],
    on_start: Listener | None,
    on_epoch: Listener | None,
) -> Path:
    for name, listener in {"on_start": on_start, "on_epoch": on_epoch}.items():
        if not (listener is None or callable(listener)):
            raise InputError(f"{name} takes a function of one dict, not {listener!r}.")
    with signals_passed_on() as signals:
        return run_job(read_config, own, signals, on_start, on_epoch).folder
