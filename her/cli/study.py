"""Run, or go on with, the runs of a study file, side by side, and report on them."""

import argparse
import math
import time

from her.base.errors import InputError
from her.base.files import user_path
from her.cli.flags import positive_number, whole_number
from her.job.launch import UNFINISHED_STATUS
from her.study.file import read_study
from her.study.plan import REPORT, PlannedRun
from mpi_utils.guard import FAILURE_STATUS, StopSignals
from mpi_utils.launcher import detect_launch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="the study, as TOML")
    parser.add_argument(
        "-o", "--output", metavar="DIR", help="for runs and report (default: runs/<file's name>)"
    )
    parser.add_argument(
        "--cores", type=whole_number(1), metavar="N", help="to keep busy (default: all)"
    )
    parser.add_argument(
        "--only", type=whole_number(0), metavar="K", help="just run K, counted from 0"
    )
    parser.add_argument(
        "--max-minutes", type=positive_number, metavar="X", help="save and stop after this long"
    )
    parser.add_argument(
        "--quick", action="store_true", help="try each condition for a few updates, on one seed"
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--dry-run", action="store_true", help="list the runs and their cost")
    instead.add_argument("--report-only", action="store_true", help="report on what is there")


def run(arguments: argparse.Namespace) -> int:
    deadline = time.monotonic() + 60 * (arguments.max_minutes or math.inf)
    if (launch := detect_launch()) and launch.size > 1:
        raise InputError("Start her study without mpirun. A condition's `ranks` starts one for it.")
    study = read_study(user_path(arguments.file))
    study = study.quick() if arguments.quick else study
    folder = user_path(arguments.output or f"runs/{study.name}")
    runs = chosen = study.runs(folder)
    if arguments.only is not None:
        if arguments.only >= len(runs):
            raise InputError(f"--only is from 0 to {len(runs) - 1} here, not {arguments.only}.")
        chosen = [runs[arguments.only]]

    from her.job.resources import allowed_cores
    from her.study.report import markdown, write_report
    from her.study.results import Results
    from her.study.runner import run_side_by_side

    cores = arguments.cores or len(allowed_cores())
    if arguments.dry_run:
        _list_runs(chosen, cores)
        return 0
    if not arguments.report_only:
        with StopSignals().listening() as signals:
            run_side_by_side(chosen, cores, deadline, lambda: signals.received is not None)
    elif not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Name the study's with --output.")

    results = Results.load(study, folder)
    statuses = results.standings["status"]
    # In a job array, the report is left to the job that ends last.
    if arguments.only is None or statuses.isin(["done", "failed"]).all():
        path = write_report(results, folder / REPORT)
        print(f"\n{markdown(results)}\nWrote {path}")
    own = {statuses[one.number] for one in chosen}
    if arguments.report_only or own == {"done"}:
        return 0
    return FAILURE_STATUS if own <= {"done", "failed"} else UNFINISHED_STATUS


def _list_runs(runs: list[PlannedRun], cores: int) -> None:
    from tabulate import tabulate

    from her.study.cost import costs_of
    from her.study.status import standing_of

    costs = costs_of(runs)
    rows, hours_left = [], 0.0
    for one in runs:
        standing, (steps, updates, seconds) = standing_of(one), costs[one.condition.name]
        hours_left += (1 - standing.share_done) * seconds / 3600
        about = (one.number, one.condition.name, one.seed, one.condition.ranks)
        rows.append([*about, steps, updates, seconds / 60, standing.status])
    headers = ["run", "condition", "seed", "ranks", "steps", "updates", "core-minutes", "status"]
    print(tabulate(rows, headers, floatfmt=".1f", intfmt=",", disable_numparse=[1]))
    print(
        f"\n{len(runs)} runs. Left to do, as estimated from one short cycle: {hours_left:.1f} "
        f"core-hours, or {hours_left / cores:.1f} hours on {cores} core(s)."
    )
