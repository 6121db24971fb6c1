"""The errors that her raises on purpose."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A setting, task or file is wrong. The message says which, and how to fix it."""


class NonFiniteError(FloatingPointError):
    """A NaN or an infinity turned up in training."""

    exit_status = 3  # by which a study tells a run that diverged from one that crashed


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known word, or nothing if none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
