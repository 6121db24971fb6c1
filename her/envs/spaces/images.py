"""Images inside a state, which is a vector of numbers.

An image is cut into planes, one for each channel of each frame. A state holds a plane as its id,
which is a hash of its pixels. So relabelling moves a goal image as it moves any goal, and a plane
is in memory once, however many frame stacks, goals and steps show it. It stays there for as long
as an episode or a replay buffer holds it.
"""

import hashlib
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from her.base.arrays import Array

_ID_BITS = 52  # float64 holds these, and their differences, exactly
_CHUNK = 4096
_PLANES: WeakValueDictionary[float, Array] = WeakValueDictionary()


def ids_of(planes: Array, held: list[Array] | None, dtype: type = np.uint8) -> Array:
    """The ids of planes of the shape (..., height, width). `held` keeps them in memory."""
    ids = []
    for plane in np.ascontiguousarray(planes, dtype).reshape(-1, *planes.shape[-2:]):
        plane_id = _id_of(plane)
        ids.append(plane_id)
        if held is not None:
            held.append(_PLANES.setdefault(plane_id, plane.copy()))
    return np.reshape(ids, planes.shape[:-2])


def in_chunks(planes: Array) -> list[deque[Array]]:
    """The distinct planes, for a checkpoint, which turns one chunk at a time into an array."""
    distinct = {id(plane): plane for plane in planes.flat}
    by_kind = defaultdict(list)
    for plane in distinct.values():
        by_kind[plane.shape, plane.dtype].append(plane)
    chunks = []
    for alike in by_kind.values():
        for start in range(0, len(alike), _CHUNK):
            chunks.append(deque(alike[start : start + _CHUNK]))
    return chunks


def hold(chunks: Iterable[Array]) -> list[Array]:
    """Make the planes of a checkpoint known again, for as long as the result is kept."""
    held = []
    for chunk in chunks:
        for plane in chunk:
            held.append(_PLANES.setdefault(_id_of(plane), plane))
    return held


def planes_at(ids: Array) -> list[Array]:
    try:
        return [_PLANES[plane_id] for plane_id in ids.ravel().tolist()]
    except KeyError:
        raise LookupError(
            "A state names an image that no episode or buffer holds. "
            "The entries of a state that stand for an image can be copied, but not changed."
        ) from None


def stacked(ids: Array, size: Sequence[int], dtype: type = np.uint8) -> Array:
    """Pixels of the shape (*ids.shape, height, width). Smaller planes are padded with zeros."""
    size = tuple(size)
    planes: list[Any] = [
        plane if plane.shape == size else _padded(plane, size) for plane in planes_at(ids)
    ]
    if dtype is np.uint8:
        pixels = np.frombuffer(bytearray().join(planes), np.uint8)
    else:
        pixels = np.array(planes, dtype)
    return pixels.reshape(*ids.shape, *size)


def _padded(plane: Array, size: Sequence[int]) -> Array:
    missing_rows, missing_columns = np.subtract(size, plane.shape)
    return np.pad(plane, [(0, missing_rows), (0, missing_columns)])


def rolled(ids: Array, held: list[Array]) -> Array:
    """The ids of other planes: these, moved round by half of each side."""
    new_ids = []
    for plane in planes_at(ids):
        half_sides = np.floor_divide(plane.shape, 2)
        moved = np.roll(plane, half_sides, axis=(0, 1))
        new_ids.append(ids_of(moved, held, moved.dtype.type))
    return np.reshape(new_ids, ids.shape)


def _id_of(plane: Array) -> float:
    digest = hashlib.sha1(plane.data, usedforsecurity=False)
    digest.update(repr(plane.shape).encode())
    first_64_bits = int.from_bytes(digest.digest()[:8])
    return float(first_64_bits >> (64 - _ID_BITS))
