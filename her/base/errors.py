"""What her tells the user: the errors that it raises on purpose, its warnings and its notes."""

import difflib
import logging
import re
import sys
from collections.abc import Iterable

from her.base.callers import caller, in_callers_words
from mpi_utils.launcher import is_first_process

# Gymnasium colours its warnings, and labels them, wherever they go.
_DECORATION = re.compile(r"\x1b\[[\d;]*m(WARN: )?")
_LOGGER = logging.getLogger("her")  # It gets what a quiet caller does not want printed.
_LOGGER.addHandler(logging.NullHandler())


class InputError(ValueError):
    """A setting, task or file is wrong. The message says which, and how to fix it."""

    def __init__(self, message: str) -> None:
        super().__init__(in_callers_words(message))


class NonFiniteError(FloatingPointError):
    """A NaN or an infinity turned up in training."""

    exit_status = 3  # by which a study tells a run that diverged from one that crashed


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known word, or nothing if none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def notice(message: str) -> None:
    _say("note", message)


def warn(message: str) -> None:
    _say("warning", message)


def report_error(message: str) -> None:
    _say("error", message)


def _say(kind: str, message: str) -> None:
    if not is_first_process():
        return
    text = in_callers_words(_DECORATION.sub("", message))
    if caller().is_quiet:
        _LOGGER.log(logging.INFO if kind == "note" else logging.WARNING, text)
    else:
        print(f"{kind}: {text}", file=sys.stderr, flush=True)
