"""Run several conditions on several seeds, and compare them."""

import argparse
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from her.base.errors import InputError
from her.base.files import user_path
from her.cli.flags import positive_number, whole_number
from her.job.launch import UNFINISHED_STATUS
from her.store.folder import QUICK
from mpi_utils.guard import FAILURE_STATUS, StopSignals
from mpi_utils.launcher import detect_launch

if TYPE_CHECKING:
    import pandas as pd

    from her.study.plan import PlannedRun, Study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="The study file, in TOML.")
    parser.add_argument(
        "-o", "--output", metavar="DIR", help="The folder to use. The default is runs/<study>."
    )
    parser.add_argument(
        "--cores", type=whole_number(1), metavar="N", help="Use this many cores, and not all."
    )
    parser.add_argument(
        "--only", type=whole_number(0), metavar="K", help="Make only run K, counted from 0."
    )
    parser.add_argument(
        "--max-minutes", type=positive_number, metavar="X", help="Save and stop after this long."
    )
    parser.add_argument(
        "--quick", action="store_true", help="Try each condition for a few updates, on one seed."
    )
    parser.add_argument(
        "--accept-edits",
        action="store_true",
        help="Resume although your code or data has been edited.",
    )
    parser.add_argument(
        "--pilot",
        nargs="+",
        default=[],
        metavar="PATH",
        help="With --dry-run, estimate from these runs what difference the seeds can detect.",
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--dry-run", action="store_true", help="List the runs and their cost.")
    instead.add_argument("--report-only", action="store_true", help="Report, and run nothing.")


def run(arguments: argparse.Namespace) -> int:
    if arguments.pilot and not arguments.dry_run:
        raise InputError("--pilot is for --dry-run.")
    try:
        if arguments.dry_run or arguments.report_only:
            return _run(arguments, lambda: False)
        # Listen before the slow imports, during which a signal would kill the process.
        with StopSignals().listening(then_ignore=True) as signals:
            return _run(arguments, lambda: signals.received is not None)
    except KeyboardInterrupt:
        return UNFINISHED_STATUS
    except OSError as error:
        raise InputError(f"Cannot write the study's files: {error}.") from error


def _run(arguments: argparse.Namespace, stop_requested: Callable[[], bool]) -> int:
    deadline = time.monotonic() + 60 * (arguments.max_minutes or math.inf)
    launch = detect_launch()
    if launch and launch.size > 1:
        raise InputError("Start her study without mpirun. A condition's `ranks` starts one for it.")

    from her.study.formats import on_one_line
    from her.study.plan import REPORT
    from her.study.report import markdown, write_report
    from her.study.results import Results
    from her.study.versions import accept_edits_in, require_one_version

    study, folder = _study_and_folder(arguments)
    runs = study.runs(folder)
    chosen = _chosen_runs(runs, arguments.only)
    if not arguments.accept_edits:
        require_one_version(runs, with_files=not arguments.report_only)
    elif not arguments.dry_run:
        accept_edits_in(runs)
    if arguments.dry_run:
        _dry_run(arguments, study, folder, chosen)
        return 0

    if not arguments.report_only:
        from her.study.runner import run_side_by_side

        run_side_by_side(chosen, _cores(arguments), deadline, stop_requested)
    elif not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Name the study's with --output.")

    results = Results.load(study, folder)
    # In a job array, the report is left to the job that ends last.
    if arguments.only is None or _have_all_ended(results.statuses):
        path = write_report(results, folder / REPORT)
        print(f"\n{markdown(results, on_one_line)}\nWrote {path}")
    if arguments.report_only:
        return 0
    return _exit_status(results.statuses, chosen, stop_requested)


def _study_and_folder(arguments: argparse.Namespace) -> tuple["Study", Path]:
    from her.study.file import read_study
    from her.study.versions import drop_if_outdated

    study = read_study(user_path(arguments.file))
    folder = user_path(arguments.output or f"runs/{study.name}")
    if arguments.quick:
        study = study.quick()
        folder = folder / QUICK
        if not (arguments.dry_run or arguments.report_only):
            drop_if_outdated(study.runs(folder), folder)
    return study, folder


def _chosen_runs(runs: list["PlannedRun"], only: int | None) -> list["PlannedRun"]:
    if only is None:
        return runs
    if only >= len(runs):
        raise InputError(f"--only is from 0 to {len(runs) - 1} here, not {only}.")
    return [runs[only]]


def _dry_run(
    arguments: argparse.Namespace, study: "Study", folder: Path, runs: list["PlannedRun"]
) -> None:
    from her.study.power import what_can_be_shown

    # A dry run accepts no edits, so under --accept-edits the study's own runs may not load.
    power = ""
    if arguments.pilot or not arguments.accept_edits:
        power = what_can_be_shown(study, folder, arguments.pilot)
    _list_runs(runs, _cores(arguments))
    print(power, end="")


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


def _cores(arguments: argparse.Namespace) -> int:
    from her.job.resources import usable_cores

    return int(arguments.cores or usable_cores())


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
    print(table)
    print(
        f"\n{len(runs)} runs. Left to do, as estimated from one short cycle: {hours_left:.1f} "
        f"core-hours, or {hours_left / cores:.1f} hours on {cores} core(s)."
    )
    if any(cost.core_seconds is None for cost in costs.values()):
        print("That leaves out the runs with no core-minutes, which were not timed.")
