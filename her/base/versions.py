"""Which code made a file."""

import functools
import importlib.metadata
import platform
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from her.base.errors import InputError

# The format of run folders, checkpoints and policy files.
FORMAT = 4
_SIMULATORS = ("gymnasium", "gymnasium-robotics", "mujoco")
_PACKAGES = ("her-mpi", "torch", "numpy", "mpi4py", *_SIMULATORS)


def package_versions() -> dict[str, str | None]:
    packages = {name: _version(name) for name in _PACKAGES}
    return {"python": platform.python_version(), **packages}


def simulator_versions() -> dict[str, str | None]:
    return {name: _version(name) for name in _SIMULATORS}


def simulator_mismatch(stored: Mapping[str, Any], path: Path) -> str | None:
    """A warning, if a file was made with other simulator versions than the installed ones."""
    changes = []
    for name, installed in simulator_versions().items():
        if installed and stored.get(name) not in (None, installed):
            changes.append(f"{name} {stored[name]} (now {installed})")
    if not changes:
        return None
    return f"{path} was made with {', '.join(changes)}; the task may differ."


def require_known_format(content: Any, path: Path) -> None:
    number = content.get("format") if isinstance(content, dict) else None
    if type(number) is not int or number < 1:
        raise InputError(f"{path} was not written by her: it has no format number.")
    if number > FORMAT:
        raise InputError(f"{path} has format {number}, and this her reads {FORMAT}. Upgrade her.")


def source_commit() -> str | None:
    """The commit of the checkout that is running, marked if it has changes. None if installed."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None


@functools.cache
def _version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None
