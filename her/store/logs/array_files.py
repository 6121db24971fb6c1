"""The named arrays of an .npz or an HDF5 file. Their sizes are known before any is read."""

import io
import math
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from her.base.arrays import Array
from her.base.errors import InputError
from her.base.files import read_bytes
from her.base.imports import require_extra
from her.store.logs.recording import refusing, require_within_limit

HDF5_SUFFIXES = (".h5", ".hdf5")
# What stands before each member of a zip file. The member's extra fields and its data follow.
_MEMBER = re.compile(
    rb"PK\x03\x04.{4}(?P<method>..).{18}(?P<extra>..)(?P<name>[ -~]+?)\.npy", re.DOTALL
)


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    n_bytes: int  # unpacked


class ArrayFile(NamedTuple):
    path: Path
    store: Any
    headers: dict[str, Header]  # In HDF5, a name has its groups, as in "observations/image".
    most_bytes: int

    def size_of(self, names: Collection[str]) -> int:
        size = sum(self.headers[name].n_bytes for name in names)
        require_within_limit(size, self.most_bytes, self.path)
        return size

    def read(self, names: Collection[str]) -> dict[str, Array]:
        self.size_of(names)
        arrays = {name: np.asarray(self.store[name]) for name in names}
        for name, array in arrays.items():
            if array.dtype.kind not in "biuf":
                raise InputError(f"In {self.path}, {name!r} must hold numbers.")
        return arrays

    def lacking(self, name: str) -> InputError:
        return InputError(f"{self.path} lacks {name!r}. It has {', '.join(self.headers)}.")


@contextmanager
def opened(path: Path, most_bytes: int, content: bytes | None = None) -> Iterator[ArrayFile]:
    """`content` is that of an .npz file which has been read already, and is known as `path`."""
    if content is None and not (path.is_file() and os.access(path, os.R_OK)):
        read_bytes(path)  # Its error says why.
    if content is None and path.suffix.lower() in HDF5_SUFFIXES:
        require_extra("h5py", "hdf5", f"Reading {path}")
        import h5py

        with refusing(path, "whole HDF5 file"), h5py.File(path, "r") as store:
            yield ArrayFile(path, store, _headers_of_hdf5(store), most_bytes)
        return
    if content is None and not zipfile.is_zipfile(path):
        _refuse_if_cut_off(path)
    source = path if content is None else io.BytesIO(content)
    with refusing(path, ".npz file of plain arrays"), NpzFile(source, allow_pickle=False) as store:  # type: ignore[arg-type]
        yield ArrayFile(path, store, _headers_of_npz(store), most_bytes)


def _headers_of_npz(store: NpzFile) -> dict[str, Header]:
    assert store.zip
    headers = {}
    for member in store.zip.infolist():
        if member.filename.endswith(".npy"):
            with store.zip.open(member) as file:
                shape, dtype = read_header(file)
            headers[member.filename.removesuffix(".npy")] = Header(shape, dtype, member.file_size)
    return headers


def _headers_of_hdf5(store: Any) -> dict[str, Header]:
    headers = {}

    def note(name: str, node: Any) -> None:
        # An array may stand for the bytes of any other file, and such a one is not read.
        if getattr(node, "shape", None) is not None and not (node.external or node.is_virtual):
            headers[name] = Header(node.shape, node.dtype, node.nbytes)

    store.visititems(note)
    return headers


def read_header(file: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    npy.read_magic(file)
    shape, _, dtype = npy.read_array_header_1_0(file)
    return shape, dtype


def _refuse_if_cut_off(path: Path) -> None:
    """A zip file lists its members at its end, so only its last member's own header is left."""
    with path.open("rb") as start:
        content = read_bytes(path) if _MEMBER.match(start.read(1024)) else b""
    for member in [*_MEMBER.finditer(content)][-1:]:
        row = 0
        with suppress(ValueError, EOFError, zlib.error, ArithmeticError):
            data = content[member.end() + int.from_bytes(member["extra"], "little") :]
            if any(member["method"]):
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, 2**32)
            file = io.BytesIO(data)
            shape, dtype = read_header(file)
            row = (len(data) - file.tell()) // (math.prod(shape[1:]) * dtype.itemsize)
        raise InputError(
            f"{path} is cut off, at row {row} of {member['name'].decode()!r}. Copy it again."
        )
