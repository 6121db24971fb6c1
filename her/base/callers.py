"""Who has called her. Messages are written for a command, and Python gets them in its own words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

_SWITCHES = (
    *("allow_import", "accept_edits", "resume_if_exists", "keep_buffer", "instance_per_rank"),
    *("single_instance", "dry_run", "report_only", "failures_only", "measure_units"),
)
# Commands in backticks and the user's quoted text match first, and stay as they are.
_FLAG = re.compile(
    r"""`[^`]*`|(?<!\w)'[^']*'|(?<![^\s(])--(?P<name>[a-z][a-z0-9-]*[a-z0-9])(?![\w/=])"""
    r"""(?:\ (?:(?P<number>-?\d[\d.e+-]*(?<=\d))(?![\w/]|,?\ ?\d)|'(?P<json>\{[^']*\})'))?"""
)
_RESUME = re.compile(r"(?<!train )--resume (\S*[^\s.,])")


@dataclass(frozen=True)
class Caller:
    is_a_command: bool = False
    is_quiet: bool = False
    task_argument: str = "env_name"  # what stands for --env-name in Python


_caller = Caller()


def caller() -> Caller:
    return _caller


@contextmanager
def called(**traits: Any) -> Iterator[None]:
    """Give the caller these traits for a while."""
    global _caller
    before = _caller
    _caller = replace(before, **traits)
    try:
        yield
    finally:
        _caller = before


def in_callers_words(message: str) -> str:
    """In Python, `--batch-size 64` becomes `batch_size=64`."""
    if _caller.is_a_command:
        return message
    return _FLAG.sub(_as_an_argument, _RESUME.sub(r'her.resume("\1")', message))


def _as_an_argument(found: re.Match[str]) -> str:
    if not found["name"]:
        return found[0]
    name = found["name"].replace("-", "_")
    if name == "env_name":
        name = _caller.task_argument
    if name.startswith("no_"):
        return f"{name.removeprefix('no_')}=False"
    value = found["number"] or found["json"] or ("True" if name in _SWITCHES else "")
    return f"{name}={value}" if value else name
