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
        task = run.condition.config.env_name
        known = merged(by_task[task], now)
        names = edited(stored, known)
        if names:
            raise InputError(
                f"The study's {run} was trained with another version of {', '.join(names)}. Undo "
                "the edit, or give the new version another --output. If the edit leaves the "
                "experiment as it is, as when it fixes a crash, add --accept-edits."
            )
        by_task[task] = merged(known, stored)


def accept_edits_in(runs: Sequence[PlannedRun]) -> None:
    for run, stored, now in _started(runs, with_files=True):
        if edited(stored, now):
            status_of(run)  # This refuses a run that has other settings.
            with lock(run.folder):
                accept_edits(run.folder, run.config, now)


def drop_if_outdated(trials: Sequence[PlannedRun], folder: Path) -> None:
    """Delete the runs of --quick after an edit. They are no results, and are there to try one."""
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
    behaviour_by_task: dict[tuple[str, str], str | None] = {}
    now_by_condition: dict[str, Sources] = defaultdict(dict)
    for run in runs:
        if not holds_run(run.folder):
            continue
        config = run.condition.config
        name = run.condition.name
        stored = stored_sources(run.folder, config)
        task = (config.env_name, task_key(config))
        if with_files and name not in now_by_condition:
            is_the_users = ":" in config.env_name or config.env_kwargs or config.env_wrappers
            if is_the_users and task not in behaviour_by_task and has_behaviour(stored, config):
                behaviour_by_task[task] = _behaviour_in_new_process(config)
            now_by_condition[name] = sources_of(config, behaviour_by_task.get(task))
        started.append((run, stored, now_by_condition[name]))
    return started


def _behaviour_in_new_process(config: Config) -> str | None:
    """This process would not import an edited module again."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_behaviour_now, config).result()


def _behaviour_now(config: Config) -> str | None:
    from her.envs.checks.repeating import behaviour_of
    from her.job.task_facts import declared_task

    with suppress(Exception):  # The next run will say what is wrong with the task.
        task = declared_task(config)
        if not task.is_single:  # Measuring takes steps, which a real robot must be spared.
            return behaviour_of(task)
    return None
