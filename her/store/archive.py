"""Nested state as one .npz file, with no pickle. Zip's own CRC finds damage."""

import json
import zipfile
import zlib
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from her.base.arrays import State
from her.base.errors import InputError
from her.base.files import replacing

_TREE = "tree"
# Tasks' infos can hold millions of tiny arrays, which would each be a file of the archive.
_LARGEST_INLINE_ARRAY = 64
SIGNS_OF_DAMAGE = (
    OSError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    RuntimeError,
    MemoryError,  # NumPy allocates whatever an array's header claims
)


def save_state(path: Path, state: State) -> None:
    arrays: dict[str, Any] = {}

    def as_a_file(value: Any) -> dict[str, str]:
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"$array": name}

    def encode(value: Any) -> Any:
        if isinstance(value, deque):  # rows, which NumPy joins only as it writes them
            return as_a_file(value)
        if not isinstance(value, np.ndarray | np.generic):
            raise TypeError(f"A checkpoint cannot hold a {type(value).__name__}.")
        if value.dtype == object:
            return {"$objects": value.tolist()}
        if value.size <= _LARGEST_INLINE_ARRAY:
            return {"$values": [value.ravel().tolist(), value.dtype.str, value.shape]}
        return as_a_file(value)

    tree = json.dumps(state, default=encode).encode()
    arrays[_TREE] = np.frombuffer(tree, np.uint8)
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_state(path: Path) -> State:
    def decode(node: dict[str, Any]) -> Any:
        if "$array" in node:
            return arrays[node["$array"]]
        if "$objects" in node:
            return np.fromiter(node["$objects"], dtype=object)
        if "$values" in node:
            values, dtype, shape = node["$values"]
            array = np.array(values, dtype).reshape(shape)
            return array[()]  # an array with no axes becomes a scalar
        return node

    try:
        with path.open("rb") as file, NpzFile(file, allow_pickle=False) as arrays:
            state: State = json.loads(arrays[_TREE].tobytes(), object_hook=decode)
            return state
    except SIGNS_OF_DAMAGE as error:
        raise InputError(f"The checkpoint file {path} is damaged or missing: {error}.") from error
