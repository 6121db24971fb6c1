"""Imports a user's module, for a task or a strategy that is named as module:name."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from her.base.errors import InputError


def import_user_module(module: str) -> ModuleType:
    if not all(part.isidentifier() for part in module.split(".")) or module.endswith(".py"):
        raise InputError(f"{module!r} is not a module name. Write my_file:Name for my_file.py.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that no stray file shadows a library
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"Cannot import {module!r}: {error}. It must be installed or in the working directory."
        ) from error


def require_consent_to_import(flag: str, stored: str, named: object, allow_import: bool) -> None:
    """Importing a module runs its code, so a stored file alone must not be able to cause it."""
    module, colon, _ = stored.partition(":")
    if colon and named != stored and not allow_import:
        raise InputError(
            f"The stored {stored} needs the module {module!r}, and importing it runs its "
            f"code. If you trust it, add --allow-import or {flag} {stored}."
        )


def require_extra(module: str, extra: str, purpose: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'{purpose} needs {module}. Run: pip install "her-mpi[{extra}]"'
        ) from error
