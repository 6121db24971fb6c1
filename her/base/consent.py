"""A stored file names code, and must not be able to run any that the user has not agreed to."""

import functools
import inspect
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from her.base.callers import caller
from her.base.errors import InputError
from her.base.imports import GIVEN, loaded_module, target_of

_MEANT_TO_BE_NAMED = {
    ("gymnasium", "Env"),
    ("gymnasium", "VectorEnv"),
    ("her", "Plugin"),
    ("her", "Algorithm"),
}


def require_consent_to_import(flag: str, stored: Iterable[str], allow_import: bool) -> None:
    for reference in stored:
        module, colon, _ = reference.rpartition(":")
        is_given = module == GIVEN or target_of(reference) is not None
        if colon and not (allow_import or is_given or _is_in_use(reference)):
            raise InputError(
                f"The stored {reference} needs the module {module!r}, and importing it runs its "
                f"code. If you trust it, add --allow-import or {flag} {reference}."
            )


def _is_in_use(reference: str) -> bool:
    """Whether the calling program has imported it, as a task, a plugin or code of its own.

    Being imported is not enough, since a file could then name os:system as its task.
    """
    module_name, _, name = reference.rpartition(":")
    module = None if caller().is_a_command else loaded_module(module_name)
    if module is None:
        return False
    try:
        target = functools.reduce(inspect.getattr_static, name.split("."), module)
    except AttributeError:  # It is a registered id or a mistake, unless the module makes names up.
        return "__getattr__" not in vars(module) and "." not in name
    kinds = {(_package_of(kind), kind.__name__) for kind in getattr(target, "__mro__", ())}
    return bool(kinds & _MEANT_TO_BE_NAMED) or _is_the_users(target)


def _is_the_users(target: Any) -> bool:
    if not (inspect.isfunction(target) or inspect.isclass(target)):
        return False
    if target.__module__ == "__main__":
        return True
    file = getattr(sys.modules.get(target.__module__), "__file__", None)
    if not file or _package_of(target) in ("her", "mpi_utils"):
        return False
    path = Path(file).resolve()
    is_installed = bool({"site-packages", "dist-packages"} & {*path.parts})
    return not (is_installed or path.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve()))


def _package_of(target: Any) -> str:
    return str(target.__module__).partition(".")[0]
