"""Reads the episodes of OpenAI Baselines and of Minari, without running code from them."""

import json
import math
import os
import pickle
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from her.base.arrays import Array
from her.base.errors import InputError
from her.base.files import read_text, user_path
from her.base.imports import require_extra
from her.store.logs.array_files import ArrayFile, read_header
from her.store.logs.recording import Recorded, Recording, require_finite, require_within_limit


def baselines_recording(file: ArrayFile) -> Recording:
    size = file.size_of(["obs", "acs"])
    episodes = []
    for seen, actions in zip(_load(file.store, "obs"), _load(file.store, "acs"), strict=True):
        observations = {key: np.array([step[key] for step in seen]) for key in seen[0].keys()}  # noqa: SIM118
        episodes.append(Recorded(observations, np.array(list(actions), np.float64)))
    return Recording(episodes, size, is_unclipped=True)


def minari_folder(path: Path) -> Path | None:
    """Where the data lie, given a dataset's folder, a file in it, or the id of a local one."""
    home = user_path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"))
    if path.name == "main_data.hdf5":
        path = path.parent
    places = [path / "data", path] if path.exists() else [home / path / "data"]
    for place in places:
        if (place / "metadata.json").is_file():
            return place
    return None


def _minari_storage(folder: Path) -> Any:
    require_extra("minari", "minari", f"Reading {folder}")
    from minari.dataset.minari_storage import MinariStorage

    # Without them, Minari would import and call whatever the dataset names as its environment.
    metadata = json.loads(read_text(folder / "metadata.json"))
    if not {"observation_space", "action_space"}.issubset(metadata):
        raise InputError(f"{folder} does not state its spaces, so reading it would run its code.")
    return MinariStorage.read(folder)


def minari_recording(folder: Path, most_bytes: int) -> Recording:
    storage = _minari_storage(folder)
    episodes: list[Recorded] = []
    size = 0
    for episode in storage.get_episodes(range(storage.total_episodes)):
        infos = episode["infos"] or {}
        # A dataset that does not report successes is taken to have only those.
        successes = infos.get("is_success", infos.get("success", [True]))
        dead_end = bool(episode["terminations"][-1] and not successes[-1])
        arrays = {name: episode[name] for name in ("observations", "actions", "rewards")}
        for name, array in _leaves_of(arrays):
            require_finite(array, name, f"In {folder}, episode {len(episodes)}")
            size += array.nbytes
        require_within_limit(size, most_bytes, folder)
        episodes.append(Recorded(**arrays, dead_end=dead_end))
    spaces = storage.observation_space, storage.action_space
    return Recording(episodes, size, is_unclipped=True, spaces=spaces)


def _leaves_of(nest: Any, name: str = "") -> Iterator[tuple[str, Array]]:
    if isinstance(nest, np.ndarray):
        yield name.lstrip("/"), nest
    elif isinstance(nest, dict | tuple):
        for key, part in nest.items() if isinstance(nest, dict) else enumerate(nest):
            yield from _leaves_of(part, f"{name}/{key}")


def _load(file: NpzFile, name: str) -> Any:
    assert file.zip
    with file.zip.open(f"{name}.npy") as member:
        _, dtype = read_header(member)
        if dtype.hasobject:
            return _PlainUnpickler(member, encoding="latin1").load()
        return file[name]


def _as_bytes(raw: str | bytes = b"", _encoding: str = "latin1") -> bytes:
    """Python 2, and protocol 2 in any Python, pickle bytes as Latin-1 text."""
    return raw.encode("latin1") if isinstance(raw, str) else raw


def _scalar(kind: "_Type", raw: str | bytes) -> Any:
    return np.frombuffer(_as_bytes(raw), kind.dtype)[0]


class _PlainUnpickler(pickle.Unpickler):
    """Builds containers and arrays of numbers. NumPy's own builders would trust the file."""

    def find_class(self, module: str, name: str) -> Any:
        builders = {
            "__builtin__.bytes": _as_bytes,
            "_codecs.encode": _as_bytes,
            "collections.OrderedDict": OrderedDict,
            "numpy.dtype": _Type,
            "numpy.ndarray": None,
            "numpy.core.multiarray._reconstruct": lambda *_: _CheckedArray(0),
            "numpy.core.multiarray.scalar": _scalar,
        }
        old_module = module.replace("._core", ".core")  # NumPy 2 renamed it
        try:
            return builders[f"{old_module}.{name}"]
        except KeyError:
            raise ValueError(f"it holds a {module}.{name}, which was not run") from None


class _Type:
    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(code)
        if self.dtype.kind not in "biufO":
            raise ValueError(f"it holds {self.dtype} where numbers belong")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _CheckedArray(np.ndarray[Any, Any]):
    def __setstate__(self, state: Any) -> None:
        _, shape, kind, is_fortran, data = state
        # The data are a list of objects, or else the bytes of the numbers.
        length_of_an_item = 1 if kind.dtype.hasobject else kind.dtype.itemsize
        if len(data) != math.prod(shape) * length_of_an_item:
            raise ValueError("an array has another size than it claims")
        super().__setstate__((1, shape, kind.dtype, is_fortran, data))
