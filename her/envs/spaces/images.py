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
        ids.append(_id_of(plane))
        if held is not None:
            held.append(_PLANES.setdefault(ids[-1], plane.copy()))
    return np.reshape(ids, planes.shape[:-2])


def in_chunks(planes: Array) -> list[deque[Array]]:
    """The distinct planes, for a checkpoint, which turns one chunk at a time into an array."""
    by_kind = defaultdict(list)
    for plane in {id(one): one for one in planes.flat}.values():
        by_kind[plane.shape, plane.dtype].append(plane)
    return [deque(x[n : n + _CHUNK]) for x in by_kind.values() for n in range(0, len(x), _CHUNK)]


def hold(chunks: Iterable[Array]) -> list[Array]:
    """Make the planes of a checkpoint known again, for as long as the result is kept."""
    return [_PLANES.setdefault(_id_of(plane), plane) for chunk in chunks for plane in chunk]


def planes_at(ids: Array) -> list[Array]:
    try:
        return [_PLANES[one] for one in ids.ravel().tolist()]
    except KeyError:
        raise LookupError(
            "A state names an image that no episode or buffer holds. "
            "The entries of a state that stand for an image can be copied, but not changed."
        ) from None


def stacked(ids: Array, size: Sequence[int], dtype: type = np.uint8) -> Array:
    """Pixels of the shape (*ids.shape, height, width). Smaller planes are padded with zeros."""
    planes: list[Any] = [
        one
        if one.shape == tuple(size)
        else np.pad(one, [(0, n) for n in np.subtract(size, one.shape)])
        for one in planes_at(ids)
    ]
    if dtype is not np.uint8:
        return np.array(planes, dtype).reshape(*ids.shape, *size)
    return np.frombuffer(bytearray().join(planes), np.uint8).reshape(*ids.shape, *size)


def rolled(ids: Array, held: list[Array]) -> Array:
    """The ids of other planes: these, moved round by half of each side."""
    planes = (np.roll(one, np.floor_divide(one.shape, 2), (0, 1)) for one in planes_at(ids))
    return np.reshape([ids_of(one, held, one.dtype.type) for one in planes], ids.shape)


def _id_of(plane: Array) -> float:
    digest = hashlib.sha1(plane.data, usedforsecurity=False)
    digest.update(repr(plane.shape).encode())
    return float(int.from_bytes(digest.digest()[:8]) >> (64 - _ID_BITS))
