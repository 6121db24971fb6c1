"""Tells the format of a file of episodes, and reads it. No task is needed for that."""

import re
from collections.abc import Collection
from pathlib import Path

import psutil

from her.base.errors import InputError
from her.store.logs.array_files import opened
from her.store.logs.flat import ENDS, flat_recording
from her.store.logs.imported import baselines_recording, minari_folder, minari_recording
from her.store.logs.padded import padded_recording
from her.store.logs.recording import Recording, refusing

_RECIPE = 'The manual\'s page "Logged data" has ten lines that convert it.'
_MINARI_ID = re.compile(r"[\w/-]+-v\d+")


def read_recording(
    path: Path,
    entries: Collection[str] | None,
    most_bytes: int | None = None,
    content: bytes | None = None,
) -> Recording:
    """`entries` are a task's, and None takes any. `content` is the file's, if it has been read."""
    most_bytes = most_bytes or int(psutil.virtual_memory().total)
    recording = _read(path, entries, most_bytes, content)
    if not recording.episodes:
        raise InputError(f"{path} holds no episode.")
    return recording


def _read(
    path: Path, entries: Collection[str] | None, most_bytes: int, content: bytes | None
) -> Recording:
    if content is None:
        folder = minari_folder(path)
        if folder:
            with refusing(path, "Minari dataset that her can read"):
                return minari_recording(folder, most_bytes)
        if (path / "meta/info.json").is_file():
            raise InputError(f"{path} is a dataset of LeRobot. {_RECIPE}")
        if not path.exists() and _MINARI_ID.fullmatch(str(path)):
            raise InputError(
                f"There is no file {path}. If it is Minari's, run: minari download {path}"
            )
    with opened(path, most_bytes, content) as file:
        names = file.headers.keys()
        if "action" in names:
            return padded_recording(file, entries)
        if names >= {"obs", "acs"}:
            with refusing(path, "file of Baselines' demonstrations that her can read"):
                return baselines_recording(file)
        if any(name.startswith("data/demo_") for name in names):
            raise InputError(f"{path} is a dataset of robomimic. {_RECIPE}")
        if names & {"observations", *ENDS}:
            return flat_recording(file)
        raise file.lacking("action")
