"""The `her` command: picks a subcommand, and turns its outcome into an exit status."""

import argparse
import io
import os
import sys
import time
import warnings
from collections.abc import Sequence
from typing import NoReturn

# Before NumPy and torch are imported: each would open a thread pool as large as the machine.
for _pool in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{_pool}_NUM_THREADS", os.environ.get("OMP_NUM_THREADS", "1"))

from her.base.errors import InputError, did_you_mean  # noqa: E402
from her.base.notices import warn  # noqa: E402
from her.base.versions import package_versions  # noqa: E402
from her.cli import doctor, evaluate, export, plot, study, train  # noqa: E402
from mpi_utils import launcher  # noqa: E402
from mpi_utils.guard import OUTPUT_FLUSH_SECONDS  # noqa: E402

WRONG_INPUT_STATUS = 2
_COMMANDS = {
    "train": train,
    "eval": evaluate,
    "plot": plot,
    "study": study,
    "export": export,
    "doctor": doctor,
}
_COMMANDS_FOR_ALL_RANKS = ("train", "doctor")
_WAIT_FOR_RANK_0_SECONDS = 4


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def _print_message(self, message: str, file: object = None) -> None:
        if launcher.is_first_process():
            print(message, end="")


def main(argv: Sequence[str] | None = None) -> int:
    """Only rank 0 reports: launchers pass its status on, and the user reads each message once."""
    warnings.showwarning = lambda message, *_, **__: warn(str(message))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # batch jobs often have an ASCII locale
    try:
        arguments = _parse(sys.argv[1:] if argv is None else argv)
        takes_part = arguments.command in _COMMANDS_FOR_ALL_RANKS or launcher.is_first_process()
        status: int = _COMMANDS[arguments.command].run(arguments) if takes_part else 0
    except InputError as error:
        status = WRONG_INPUT_STATUS
        if launcher.is_first_process():
            print(f"error: {error}", file=sys.stderr)
    except launcher.LauncherError as error:
        return _leave_broken_job(error)
    return status if launcher.is_first_process() else 0


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="her", description="DDPG with Hindsight Experience Replay, under MPI.")
    parser.add_argument("--version", action="version", version=package_versions()["her-mpi"] or "")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        about = command.__doc__
        command.add_arguments(
            subparsers.add_parser(name, help=about, description=about, allow_abbrev=False)
        )
    arguments, unknown = parser.parse_known_args([_with_hyphens(word) for word in argv])
    if unknown:
        flags = subparsers.choices[arguments.command]._option_string_actions
        word = unknown[0].partition("=")[0]
        raise InputError(f"her {arguments.command} takes no {word}.{did_you_mean(word, flags)}")
    return arguments


def _with_hyphens(word: str) -> str:
    """Let --lr_actor stand for --lr-actor."""
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if word.startswith("--") else word


def _leave_broken_job(error: launcher.LauncherError) -> int:
    """With no MPI to agree over, rank 0 ends the job. If it does not, the fault is this rank's."""
    if not launcher.is_first_process():
        time.sleep(_WAIT_FOR_RANK_0_SECONDS)
    print(f"error: {error}", file=sys.stderr, flush=True)
    time.sleep(OUTPUT_FLUSH_SECONDS)
    launcher.end_job_before_start(WRONG_INPUT_STATUS)
    return WRONG_INPUT_STATUS
