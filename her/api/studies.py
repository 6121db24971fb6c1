"""Runs a study's conditions on its seeds, and writes its report."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from her.base.callers import called, caller
from her.base.errors import InputError
from her.base.files import PathLike, user_path
from her.job.turn import UNFINISHED_STATUS, signals_passed_on
from her.store.folder import QUICK
from mpi_utils.guard import FAILURE_STATUS
from mpi_utils.launcher import detect_launch

if TYPE_CHECKING:
    import pandas as pd

    from her.study.plan import PlannedRun, Study


class Request(NamedTuple):
    """The arguments of `run_study`, which are the flags of `her study`."""

    file: PathLike
    output: PathLike | None
    cores: int | None
    only: int | None
    max_minutes: float | None
    quick: bool
    accept_edits: bool
    pilot: Sequence[PathLike]
    dry_run: bool
    report_only: bool


class Outcome(NamedTuple):
    folder: Path
    status: int  # of the command


def run_study(
    file: PathLike,
    output: PathLike | None = None,
    *,
    cores: int | None = None,
    only: int | None = None,
    max_minutes: float | None = None,
    quick: bool = False,
    accept_edits: bool = False,
    pilot: Sequence[PathLike] = (),
    dry_run: bool = False,
    report_only: bool = False,
    verbose: bool = True,
) -> Path:
    """Do what `her study` does, and return the study's folder, for `load_runs`.

    It returns early once `max_minutes` is up. If runs have crashed, it raises `RuntimeError` after
    it has written the report.
    """
    for flag, number in {"--cores": cores, "--max-minutes": max_minutes}.items():
        if not (number is None or (isinstance(number, int | float) and number > 0)):
            raise InputError(f"{flag} takes a number above 0, not {number!r}.")
    if dry_run and report_only:
        raise InputError("Give --dry-run or --report-only, not both.")
    request = Request(
        file, output, cores, only, max_minutes, quick, accept_edits, pilot, dry_run, report_only
    )
    with called(is_quiet=not verbose), signals_passed_on() as signals:
        folder, status = carry_out(request, lambda: signals.received is not None)
    if status == FAILURE_STATUS:
        raise RuntimeError(f"Some runs have failed. The report in {folder} names their errors.")
    return folder


def carry_out(request: Request, stop_requested: Callable[[], bool]) -> Outcome:
    if request.pilot and not request.dry_run:
        raise InputError("--pilot is for --dry-run.")
    deadline = time.monotonic() + 60 * (request.max_minutes or math.inf)
    launch = detect_launch()
    if launch and launch.size > 1:
        raise InputError("Start a study without mpirun. A condition's `ranks` starts one for it.")

    from her.study.formats import on_one_line
    from her.study.plan import REPORT
    from her.study.report import markdown, write_report
    from her.study.results import Results
    from her.study.versions import accept_edits_in, require_one_version

    study, folder = _study_and_folder(request)
    runs = study.runs(folder)
    chosen = _chosen_runs(runs, request.only)
    if not request.accept_edits:
        require_one_version(runs, with_files=not request.report_only)
    elif not request.dry_run:
        accept_edits_in(runs)
    if request.dry_run:
        _dry_run(request, study, folder, chosen)
        return Outcome(folder, 0)

    if not request.report_only:
        from her.study.runner import run_side_by_side

        run_side_by_side(chosen, _cores(request), deadline, stop_requested)
    elif not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Name the study's with --output.")

    results = Results.load(study, folder)
    # In a job array, the report is left to the job that ends last.
    if request.only is None or _have_all_ended(results.statuses):
        path = write_report(results, folder / REPORT)
        _say(f"\n{markdown(results, on_one_line)}\nWrote {path}")
    if request.report_only:
        return Outcome(folder, 0)
    return Outcome(folder, _exit_status(results.statuses, chosen, stop_requested))


def _study_and_folder(request: Request) -> tuple["Study", Path]:
    from her.study.file import read_study
    from her.study.versions import drop_if_outdated

    study = read_study(user_path(request.file))
    folder = user_path(request.output or f"runs/{study.name}")
    if request.quick:
        study = study.quick()
        folder = folder / QUICK
        if not (request.dry_run or request.report_only):
            drop_if_outdated(study.runs(folder), folder)
    return study, folder


def _chosen_runs(runs: list["PlannedRun"], only: int | None) -> list["PlannedRun"]:
    if only is None:
        return runs
    if not 0 <= only < len(runs):
        raise InputError(f"--only is from 0 to {len(runs) - 1} here, not {only}.")
    return [runs[only]]


def _dry_run(request: Request, study: "Study", folder: Path, runs: list["PlannedRun"]) -> None:
    from her.study.power import what_can_be_shown

    # A dry run accepts no edits, so under --accept-edits the study's own runs may not load.
    power = ""
    if request.pilot or not request.accept_edits:
        power = what_can_be_shown(study, folder, request.pilot)
    _list_runs(runs, _cores(request))
    if power:
        _say(power.removesuffix("\n"))


def _have_all_ended(statuses: "pd.DataFrame") -> bool:
    is_done = statuses["status"] == "done"
    has_ended_early = statuses["cause"] != ""
    return bool((is_done | has_ended_early).all())


def _exit_status(
    statuses: "pd.DataFrame", runs: list["PlannedRun"], stop_requested: Callable[[], bool]
) -> int:
    from her.study.status import status_of

    not_done = [run for run in runs if statuses.at[run.number, "status"] != "done"]
    if not not_done:
        return 0
    # A script may repeat the command while it is unfinished, so errors need another status.
    if all(status_of(run).has_error for run in not_done) and not stop_requested():
        return FAILURE_STATUS
    return UNFINISHED_STATUS


def _cores(request: Request) -> int:
    from her.job.resources import usable_cores

    return int(request.cores or usable_cores())


def _list_runs(runs: list["PlannedRun"], cores: int) -> None:
    from tabulate import tabulate

    from her.study.cost import costs_of
    from her.study.status import status_of

    costs = costs_of(runs)
    rows = []
    hours_left = 0.0
    for run in runs:
        status = status_of(run)
        cost = costs[run.condition.name]
        hours_left += (1 - status.fraction_done) * (cost.core_seconds or 0) / 3600
        minutes = cost.core_seconds and cost.core_seconds / 60
        gib = cost.memory and cost.memory / 2**30
        about = (run.number, run.condition.name, run.seed, run.condition.ranks)
        rows.append([*about, cost.steps, cost.updates, minutes, gib, status.state])
    headers = ["run", "condition", "seed", "ranks", "steps", "updates", "core-minutes", "GiB"]
    table = tabulate(
        rows,
        [*headers, "status"],
        floatfmt=".1f",
        intfmt=",",
        missingval="-",
        disable_numparse=[1],  # A condition's name stays as typed, even if it is a number.
    )
    _say(table)
    _say(
        f"\n{len(runs)} runs. Left to do, as estimated from one short cycle: {hours_left:.1f} "
        f"core-hours, or {hours_left / cores:.1f} hours on {cores} core(s)."
    )
    if any(cost.core_seconds is None for cost in costs.values()):
        _say("That leaves out the runs with no core-minutes, which were not timed.")


def _say(text: str) -> None:
    if not caller().is_quiet:
        print(text)
