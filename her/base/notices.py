"""Things that the user should know, said once a job."""

import sys

from mpi_utils.launcher import is_first_process


def notice(message: str) -> None:
    _say("note", message)


def warn(message: str) -> None:
    _say("warning", message)


def _say(kind: str, message: str) -> None:
    if is_first_process():
        print(f"{kind}: {message}", file=sys.stderr, flush=True)
