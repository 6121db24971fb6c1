"""Run several conditions on several seeds, and compare them."""

import argparse

from her.api.studies import Request, carry_out
from her.base.errors import InputError
from her.cli.flags import positive_number, whole_number
from her.job.turn import UNFINISHED_STATUS
from mpi_utils.guard import StopSignals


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
    request = Request(*(getattr(arguments, name) for name in Request._fields))
    try:
        if request.dry_run or request.report_only:
            return carry_out(request, lambda: False).status
        # Listen before the slow imports, during which a signal would kill the process.
        with StopSignals().listening(then_ignore=True) as signals:
            return carry_out(request, lambda: signals.received is not None).status
    except KeyboardInterrupt:
        return UNFINISHED_STATUS
    except OSError as error:
        raise InputError(f"Cannot write the study's files: {error}.") from error
