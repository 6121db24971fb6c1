"""Things that the user should know, said once a job."""

import re
import sys

from mpi_utils.launcher import is_first_process

# Gymnasium colours its warnings, and labels them, wherever they go.
_DECORATION = re.compile(r"\x1b\[[\d;]*m(WARN: )?")


def notice(message: str) -> None:
    _say("note", message)


def warn(message: str) -> None:
    _say("warning", message)


def report_error(message: str) -> None:
    _say("error", message)


def _say(kind: str, message: str) -> None:
    if is_first_process():
        print(f"{kind}: {_DECORATION.sub('', message)}", file=sys.stderr, flush=True)
