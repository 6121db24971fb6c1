"""The `her` command: picks a subcommand, and turns its outcome into an exit status."""

import argparse
import atexit
import gc
import importlib
import os
import signal
import sys
import time
import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

# Import only light modules here, since a SIGUSR1 kills the process until `main` runs.
from her.base.callers import called
from her.base.errors import InputError, report_error, warn
from her.cli.hints import refusal_of
from her.cli.streams import forgiving_streams
from mpi_utils import launcher

# This must precede NumPy and torch, which would each open a thread pool as large as the machine.
for _pool in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{_pool}_NUM_THREADS", os.environ.get("OMP_NUM_THREADS", "1"))

WRONG_INPUT_STATUS = 2
_MODULES = {
    "train": "train",
    "eval": "evaluate",
    "check": "check",
    "plot": "plot",
    "study": "study",
    "export": "export",
    "doctor": "doctor",
}
_COMMANDS_FOR_ALL_RANKS = ("train", "doctor")
_WAIT_FOR_RANK_0_SECONDS = 4
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def _print_message(self, message: str, file: object = None) -> None:
        if launcher.is_first_process():
            print(message, end="")


def main(argv: Sequence[str] | None = None) -> int:
    # A request to save and stop is held back until the command listens for it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    if argv is None:
        # Importing torch makes many objects, which each collection would look at again.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    warnings.showwarning = lambda message, *_, **__: warn(str(message))
    try:
        with forgiving_streams(), called(is_a_command=True):
            return _run(sys.argv[1:] if argv is None else argv)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _run(argv: Sequence[str]) -> int:
    """Only rank 0 reports: launchers pass its status on, and the user reads each message once."""
    status = 0
    try:
        arguments = _parse(argv)
        if arguments.command in _COMMANDS_FOR_ALL_RANKS or launcher.is_first_process():
            status = _command(arguments.command).run(arguments)
    except InputError as error:
        status = WRONG_INPUT_STATUS
        report_error(str(error))
    except launcher.LauncherError as error:
        return _leave_broken_job(error)
    return status if launcher.is_first_process() else 0


def _command(name: str) -> ModuleType:
    return importlib.import_module(f"her.cli.{_MODULES[name]}")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    from her.base.versions import package_versions

    parser = _Parser(prog="her", description="DDPG with Hindsight Experience Replay, under MPI.")
    parser.add_argument("--version", action="version", version=package_versions()["her-mpi"] or "")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name in _MODULES:
        command = _command(name)
        about = command.__doc__
        subparser = subparsers.add_parser(name, help=about, description=about, allow_abbrev=False)
        command.add_arguments(subparser)
    arguments, unknown = parser.parse_known_args([_with_hyphens(word) for word in argv])
    if unknown:
        flags = subparsers.choices[arguments.command]._option_string_actions
        raise InputError(refusal_of(arguments.command, unknown, flags))
    return arguments


def _with_hyphens(word: str) -> str:
    """Let --lr_actor stand for --lr-actor."""
    if not word.startswith("--"):
        return word
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value


def _leave_broken_job(error: launcher.LauncherError) -> int:
    """With no MPI to agree over, rank 0 ends the job. If it does not, the fault is this rank's."""
    if not launcher.is_first_process():
        time.sleep(_WAIT_FOR_RANK_0_SECONDS)
    print(f"error: {error}", file=sys.stderr, flush=True)
    launcher.end_job_before_start(WRONG_INPUT_STATUS)
    return WRONG_INPUT_STATUS
