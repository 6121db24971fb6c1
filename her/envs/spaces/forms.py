"""Nested, shaped and binary values as flat vectors, in Gymnasium's order, and back.

A *form* describes a space as plain data, so that a policy can flatten without Gymnasium.
"""

import math
from typing import Any

import numpy as np

from her.base.arrays import Array

# {"parts": [[key, form], ...]}, where a tuple's keys are numbers, or {"shape": ..., "dtype": ...}.
# Categories have "counts" and "starts" too, and become one-hot.
Form = dict[str, Any]


def size_of(form: Form) -> int:
    if "parts" in form:
        return sum(size_of(part) for _, part in form["parts"])
    return sum(form["counts"]) if "counts" in form else math.prod(form["shape"])


def flatten(form: Form, value: Any) -> Array:
    """Axes before the form's own are kept, as those of a batch."""
    if "parts" in form:
        return np.concatenate([flatten(part, value[key]) for key, part in form["parts"]], axis=-1)
    array, shape = np.asarray(value, np.float64), tuple(form["shape"])
    batch = array.shape[: array.ndim - len(shape)]
    if array.shape != (*batch, *shape):
        raise ValueError(f"the shape {array.shape}, but its space declares {shape}")
    array = array.reshape(*batch, math.prod(shape))
    if "counts" not in form:
        return array
    ranges = enumerate(zip(form["starts"], form["counts"], strict=True))
    hot = [array[..., at, None] == start + np.arange(count) for at, (start, count) in ranges]
    return np.concatenate(hot, axis=-1, dtype=np.float64)


def unflatten(form: Form, flat: Array) -> Any:
    """A copy, as the task gives such values."""
    if "parts" in form:
        ends = np.cumsum([size_of(part) for _, part in form["parts"]])
        pieces = zip(form["parts"], np.split(flat, ends[:-1], axis=-1), strict=True)
        values = {key: unflatten(part, piece) for (key, part), piece in pieces}
        return tuple(values.values()) if 0 in values else values
    if "counts" in form:
        hot = np.split(flat, np.cumsum(form["counts"])[:-1], axis=-1)
        flat = np.stack([one.argmax(axis=-1) for one in hot], axis=-1) + form["starts"]
    return flat.astype(form["dtype"]).reshape((*flat.shape[:-1], *form["shape"]))[()]
