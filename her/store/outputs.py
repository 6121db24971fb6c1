"""Keeps a command's output off its own inputs, and off the files of any run."""

from collections.abc import Iterable
from contextlib import suppress
from os.path import realpath
from pathlib import Path

from her.base.errors import InputError
from her.base.files import PathLike, user_path
from her.store import folder

_RESULTS = (folder.PROGRESS, folder.LATEST_POLICY, folder.BEST_POLICY, folder.CHECKPOINT)
_FOLDERS = (folder.TENSORBOARD, folder.WANDB, folder.STAGES, folder.SUPERSEDED)
_OF_A_RUN = (*_RESULTS, folder.MANIFEST, folder.DEMOS, *_FOLDERS)


def require_harmless(output: PathLike, inputs: Iterable[PathLike]) -> None:
    file = user_path(output)
    for given in inputs:
        _refuse_to_overwrite(file, user_path(given))
    # Both paths are checked, since a link may lead into a run, or lie in one and lead out of it.
    _refuse_a_part_of_a_run(file, file.absolute())
    _refuse_a_part_of_a_run(file, Path(realpath(file)))


def _refuse_to_overwrite(file: Path, given: Path) -> None:
    """A run folder that is given as an input stands for all of the run's files."""
    read_files = [given / name for name in _OF_A_RUN] if _is_run(given) else [given]
    for read_file in read_files:
        with suppress(OSError):
            if read_file.is_file() and read_file.samefile(realpath(file)):
                raise InputError(f"Cannot write {file}: it would overwrite {read_file}.")


def _refuse_a_part_of_a_run(file: Path, full_path: Path) -> None:
    for part in (full_path, *full_path.parents):
        leads_out_again = ".." in full_path.relative_to(part).parts
        if part.name.lower() in _OF_A_RUN and not leads_out_again and _is_run(part.parent):
            raise InputError(
                f"Cannot write {file}: {part.name} belongs to the run in {part.parent}."
            )


def _is_run(path: Path) -> bool:
    """Other programs have a config.json too."""
    return folder.holds_run(path) and any((path / name).exists() for name in _RESULTS)
