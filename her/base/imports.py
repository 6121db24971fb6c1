"""Finds what a user names as module:Name: a task, a wrapper, a strategy or a plugin."""

import functools
import importlib
import importlib.util
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from her.base.errors import InputError, did_you_mean

GIVEN = "<given>"  # stands for the module of an object that no name leads to


class Reference(str):
    """The text module:Name. Made from an object, it keeps that, since it may not be importable."""

    target: Any = None

    @classmethod
    def to(cls, named: Any) -> "Reference":
        if isinstance(named, cls):
            return named
        if isinstance(named, str):
            module, _, name = named.rpartition(":")
            if not module or not name:
                raise InputError(f"{named!r} is not a name such as my_file:Name.")
            return cls(named)
        if hasattr(named, "__qualname__"):
            reference = cls(f"{named.__module__}:{named.__qualname__}")
        elif callable(named) or is_environment(named):
            reference = cls(f"{GIVEN}:{_name_of(named).replace(':', ' ')}")
        else:
            raise TypeError("no class or function")
        reference.target = named
        return reference

    def __reduce__(self) -> tuple[Any, ...]:
        return Reference, (str(self),)  # Another rank has an object of its own.


def is_environment(given: Any) -> bool:
    """Whether it is an environment that has been built, and no class of one."""
    return hasattr(given, "step") and hasattr(given, "unwrapped") and not inspect.isclass(given)


def target_of(name: str) -> Any:
    """The object that was given for this name, if any."""
    return getattr(name, "target", None)


def _name_of(given: Any) -> str:
    """A partial is known by its plain arguments too, so that a resume notices other values."""
    if is_environment(given):
        spec = getattr(given.unwrapped, "spec", None)
        return str(getattr(spec, "id", type(given.unwrapped).__name__))
    if not isinstance(given, functools.partial):
        return type(given).__name__
    named = (f"{key}={_if_plain(value)}" for key, value in sorted(given.keywords.items()))
    arguments = ", ".join([*map(_if_plain, given.args), *named])
    return f"{getattr(given.func, '__name__', type(given.func).__name__)}({arguments})"


def _if_plain(value: Any) -> str:
    return repr(value) if isinstance(value, int | float | str | None) else "..."


def find(reference: str) -> Any:
    target = Reference.to(reference).target
    if target is not None:
        return target
    module, _, name = reference.rpartition(":")
    if module == GIVEN:
        raise InputError(
            f"{name} was given as an object, which no file can hold. Give it again: a task as "
            "--env-name, and wrappers as --env-wrappers."
        )
    holder = import_user_module(module)
    try:
        return functools.reduce(getattr, name.split("."), holder)
    except AttributeError:
        hint = did_you_mean(name, vars(holder))
        if module == "__main__" or "<" in name:
            hint = (
                " It was defined in a script or a notebook: define it in a file, or pass it again."
            )
        raise InputError(f"{module} has no function or class {name!r}.{hint}") from None


def import_user_module(module: str) -> ModuleType:
    """An installed module, one in the working directory, or the file at a path."""
    if _is_path(module):
        return _import_file(_file_at(module).resolve())
    if not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"{module!r} is not a module name. Write my_file:Name for my_file.py.")
    _search_last(Path.cwd())
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"Cannot import {module!r}: {error}. It must be installed or in the working directory."
        ) from error


def files_of_module(module: str) -> list[Path]:
    """Its source file, or all those of a package. The list is empty if it cannot be found."""
    source = _file_at(module) if _is_path(module) else _source_of(module)
    if source is None:
        return []
    is_package = source.stem == "__init__"
    files = sorted(source.parent.rglob("*.py")) if is_package else [source]
    return [file for file in files if file.is_file()]


def name_in(reference: str) -> str:
    """The Name of module:Name, which stays when a project moves."""
    return reference.rpartition(":")[2]


def loaded_module(module: str) -> ModuleType | None:
    """The module of this name or at this path, if it has been imported."""
    if not _is_path(module):
        return sys.modules.get(module)
    file = _file_at(module).resolve()
    names = (file.stem, _name_for(file))
    loaded = (sys.modules[name] for name in names if name in sys.modules)
    for each in loaded:
        if Path(getattr(each, "__file__", None) or "").resolve() == file:
            return each
    return None


def require_extra(module: str, extra: str, purpose: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'{purpose} needs {module}. Run: pip install "her-mpi[{extra}]"'
        ) from error


def _is_path(module: str) -> bool:
    return module.endswith(".py") or os.sep in module


def _file_at(path: str) -> Path:
    return Path(path).expanduser().with_suffix(".py")


def _source_of(module: str) -> Path | None:
    _search_last(Path.cwd())
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin) if spec and spec.origin else None


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"Cannot import {path}: there is no such file.")
    _search_last(path.parent)  # It may import the files beside it.
    name = path.stem.replace(".", "_")
    # Import it by name where that finds this file, so that both ways of naming it give one module.
    known = importlib.util.find_spec(name)
    if known and known.origin and Path(known.origin).resolve() == path:
        return importlib.import_module(name)
    name = _name_for(path)
    if name not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]  # so that a second try runs the mended file
            raise
    return sys.modules[name]


def _name_for(path: Path) -> str:
    """The module name of a file that is not found by its own."""
    return str(path.with_suffix("")).replace(".", "_")


def _search_last(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # It comes last, so that no stray file shadows a library.
