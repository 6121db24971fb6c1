"""All runs of a study come from one version of the user's code and data."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from her.base.errors import InputError
from her.store.folder import holds_run, lock
from her.store.sources import Sources, accept_edits, edited, merged, sources_of, stored_sources
from her.study.plan import PlannedRun
from her.study.status import status_of

ADVICE = (
    "Undo the edit, or give the new version another --output. If the edit leaves the experiment "
    "as it is, as when it mends a crash, add --accept-edits."
)


def require_one_version(runs: Sequence[PlannedRun]) -> None:
    """Runs must agree with the files and, since those may be gone, with each other."""
    by_task: dict[str, Sources] = defaultdict(dict)
    for run, now in _started(runs):
        stored, task = stored_sources(run.folder), run.condition.config.env_name
        known = merged(by_task[task], now)
        if names := edited(stored, known):
            raise InputError(
                f"The study's {run} was trained with another version of {', '.join(names)}. "
                + ADVICE
            )
        by_task[task] = merged(known, stored)


def accept_edits_in(runs: Sequence[PlannedRun]) -> None:
    for run, now in _started(runs):
        if edited(stored_sources(run.folder), now):
            status_of(run)  # refuses a run with other settings
            with lock(run.folder):
                accept_edits(run.folder, now)


def drop_if_outdated(trials: Sequence[PlannedRun], folder: Path) -> None:
    """The runs of --quick are no results, and it is there to try an edit."""
    try:
        require_one_version(trials)
        for run in trials:
            status_of(run)
    except InputError:
        shutil.rmtree(folder)


def _started(runs: Sequence[PlannedRun]) -> list[tuple[PlannedRun, Sources]]:
    """Each with the digests of its files as they are now."""
    started = [run for run in runs if holds_run(run.folder)]
    configs = {run.condition.name: run.condition.config for run in started}
    now = {name: sources_of(config) for name, config in configs.items()}
    return [(run, now[run.condition.name]) for run in started]
