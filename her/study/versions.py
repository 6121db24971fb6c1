"""All runs of a study come from one version of the user's task, code and data."""

import multiprocessing
import shutil
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

from her.base.errors import InputError
from her.config.settings import Config
from her.store.folder import holds_run, lock
from her.store.sources import (
    Sources,
    accept_edits,
    edited,
    has_behaviour,
    merged,
    sources_of,
    stored_sources,
    task_key,
)
from her.study.plan import PlannedRun
from her.study.status import status_of


def require_one_version(runs: Sequence[PlannedRun], *, with_files: bool = True) -> None:
    """Runs must agree with each other, and with the files from which further ones would start."""
    by_task: dict[str, Sources] = defaultdict(dict)
    for run, stored, now in _started(runs, with_files):
        known = merged(by_task[task := run.condition.config.env_name], now)
        if names := edited(stored, known):
            raise InputError(
                f"The study's {run} was trained with another version of {', '.join(names)}. Undo "
                "the edit, or give the new version another --output. If the edit leaves the "
                "experiment as it is, as when it fixes a crash, add --accept-edits."
            )
        by_task[task] = merged(known, stored)


def accept_edits_in(runs: Sequence[PlannedRun]) -> None:
    for run, stored, now in _started(runs, with_files=True):
        if edited(stored, now):
            status_of(run)  # refuses a run with other settings
            with lock(run.folder):
                accept_edits(run.folder, run.config, now)


def drop_if_outdated(trials: Sequence[PlannedRun], folder: Path) -> None:
    """The runs of --quick are no results, and it is there to try an edit."""
    try:
        require_one_version(trials)
        for run in trials:
            status_of(run)
    except InputError:
        shutil.rmtree(folder)


def _started(
    runs: Sequence[PlannedRun], with_files: bool
) -> list[tuple[PlannedRun, Sources, Sources]]:
    """List the started runs, each with its stored digests and those of its files today."""
    started = []
    behaviours: dict[tuple[str, str], str | None] = {}  # by task
    now: dict[str, Sources] = defaultdict(dict)  # by condition
    for run in (run for run in runs if holds_run(run.folder)):
        config, name = run.condition.config, run.condition.name
        stored, task = stored_sources(run.folder, config), (config.env_name, task_key(config))
        if with_files and name not in now:
            is_the_users = ":" in config.env_name or config.env_kwargs or config.env_wrappers
            if is_the_users and task not in behaviours and has_behaviour(stored, config):
                # In a new process, since this one would not import an edited module again.
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    behaviours[task] = process.submit(_behaviour_now, config).result()
            now[name] = sources_of(config, behaviours.get(task))
        started.append((run, stored, now[name]))
    return started


def _behaviour_now(config: Config) -> str | None:
    from her.envs.checks.repeating import behaviour_of
    from her.job.task_facts import declared_task

    with suppress(Exception):  # the next run will say what is wrong with the task
        task = declared_task(config)
        return None if task.is_single else behaviour_of(task)  # which takes steps
    return None
