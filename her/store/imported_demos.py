"""Reads the demonstrations of OpenAI Baselines and of Minari, without running code from them."""

import json
import math
import os
import pickle
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from her.base.arrays import Array
from her.base.errors import InputError
from her.base.files import read_text, user_path
from her.base.imports import require_extra
from her.envs.spaces.layout import Layout


class Demo(NamedTuple):
    states: Array
    actions: Array  # in the environment's units
    dead_end: bool = False
    rewards: Array | None = None
    planes: Sequence[Array] = ()  # keeps its images in memory


def baselines_demos(file: NpzFile, layout: Layout) -> Iterator[Demo]:
    for observations, actions in zip(_load(file, "obs"), _load(file, "acs"), strict=True):
        planes: list[Array] = []
        states = np.array([layout.state_of(observation, planes) for observation in observations])
        yield Demo(states, np.array(list(actions), np.float64), planes=planes)


def minari_folder(path: Path) -> Path | None:
    """Where the data lie, given a dataset's folder, a file in it, or the id of a local one."""
    home = user_path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"))
    if path.suffix == ".hdf5":
        path = path.parent
    places = [path / "data", path] if path.exists() else [home / path / "data"]
    for place in places:
        if (place / "metadata.json").is_file():
            return place
    return None


def minari_storage(folder: Path) -> Any:
    require_extra("minari", "minari", f"Reading {folder}")
    from minari.dataset.minari_storage import MinariStorage

    # Without them, Minari would import and call whatever the dataset names as its environment.
    metadata = json.loads(read_text(folder / "metadata.json"))
    if not {"observation_space", "action_space"}.issubset(metadata):
        raise InputError(f"{folder} does not state its spaces, so reading it would run its code.")
    return MinariStorage.read(folder)


def minari_demos(folder: Path, layout: Layout) -> Iterator[Demo]:
    storage = minari_storage(folder)
    for episode in storage.get_episodes(range(storage.total_episodes)):
        infos = episode["infos"] or {}
        # A dataset that does not report successes is taken to have only those.
        successes = infos.get("is_success", infos.get("success", [True]))
        succeeded = successes[-1]
        dead_end = bool(episode["terminations"][-1] and not succeeded)
        planes: list[Array] = []
        states = layout.state_of(episode["observations"], planes)
        yield Demo(states, episode["actions"], dead_end, episode["rewards"], planes)


def _load(file: NpzFile, name: str) -> Any:
    assert file.zip
    with file.zip.open(f"{name}.npy") as member:
        npy.read_magic(member)
        _, _, dtype = npy.read_array_header_1_0(member)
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
