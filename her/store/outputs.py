"""Keeps a command's output off its own inputs, and off the files of any run."""

from collections.abc import Iterable
from contextlib import suppress
from os.path import realpath
from pathlib import Path

from her.base.errors import InputError
from her.base.files import PathLike, user_path
from her.store import folder

_RESULTS = (folder.PROGRESS, folder.LATEST_POLICY, folder.BEST_POLICY, folder.CHECKPOINT)
_OF_A_RUN = (*_RESULTS, folder.MANIFEST, folder.DEMOS, folder.TENSORBOARD, folder.SUPERSEDED)


def require_harmless(output: PathLike, inputs: Iterable[PathLike]) -> None:
    file = user_path(output)
    for given in map(user_path, inputs):
        for read in [given / name for name in _OF_A_RUN] if _is_run(given) else [given]:
            with suppress(OSError):
                if read.is_file() and read.samefile(realpath(file)):
                    raise InputError(f"Cannot write {file}: it would overwrite {read}.")
    # Both ways, since a link may lead into a run, or be a part of one that leads out of it.
    for path in (file.absolute(), Path(realpath(file))):
        for part in (path, *path.parents):
            is_left = ".." in path.relative_to(part).parts
            if part.name.lower() in _OF_A_RUN and not is_left and _is_run(part.parent):
                raise InputError(
                    f"Cannot write {file}: {part.name} belongs to the run in {part.parent}."
                )


def _is_run(path: Path) -> bool:
    """Other programs have a config.json too."""
    return folder.holds_run(path) and any((path / name).exists() for name in _RESULTS)
