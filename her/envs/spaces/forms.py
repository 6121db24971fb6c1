"""Nested, shaped and binary values as flat vectors, in Gymnasium's order, and back.

A *form* describes a space as plain data, so that a policy can flatten without Gymnasium.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from her.base.arrays import Array
from her.envs.spaces.images import ids_of, stacked

# {"parts": [[key, form], ...]}, where a tuple's keys are numbers, or {"shape": ..., "dtype": ...}.
# Categories have "counts" and "starts" too, and become one-hot.
# An image has "planes", as [count, height, width], and becomes their ids. Unless it is bytes, it
# has the "range" of its values too. A stacked goal has "frames", of which only the newest is kept.
Form = dict[str, Any]


def size_of(form: Form) -> int:
    if "parts" in form:
        return sum(size_of(part) for _, part in form["parts"])
    if "planes" in form:
        return int(form["planes"][0])
    return sum(form["counts"]) if "counts" in form else math.prod(form["shape"])


def leaves_of(form: Form, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Form]]:
    """The parts that have no parts themselves, in order, each with the keys that lead to it."""
    if "parts" not in form:
        yield path, form
    for key, part in form.get("parts", ()):
        yield from leaves_of(part, (*path, key))


def unstacked(form: Form) -> Form:
    """The form of the newest frame alone."""
    if "parts" in form:
        return {"parts": [[key, unstacked(part)] for key, part in form["parts"]]}
    return {name: value for name, value in form.items() if name != "frames"}


def shape_of(leaf: Form) -> tuple[int, ...]:
    """The shape of the array that the task gives."""
    return (leaf["frames"], *leaf["shape"]) if "frames" in leaf else tuple(leaf["shape"])


def flatten(form: Form, value: Any, held: list[Array] | None = None) -> Array:
    """Axes before the form's own are kept, as those of a batch. `held` keeps images in memory."""
    if "parts" in form:
        parts = [flatten(part, value[key], held) for key, part in form["parts"]]
        return np.concatenate(parts, axis=-1)
    array, shape = np.asarray(value, None if "planes" in form else np.float64), shape_of(form)
    batch = array.shape[: array.ndim - len(shape)]
    if array.shape != (*batch, *shape):
        raise ValueError(f"the shape {array.shape}, but its space declares {shape}")
    if "frames" in form:
        return flatten(unstacked(form), array.take(-1, axis=len(batch)), held)
    if "planes" in form:
        if array.dtype.kind not in "iu" and "range" not in form:
            raise ValueError(f"{array.dtype} values, but its space declares bytes from 0 to 255")
        if "range" in form and not np.isfinite(array).all():
            raise ValueError("NaN or infinity in an image")
        array = np.moveaxis(array, -1, -3) if form["channels_last"] else array
        return ids_of(array.reshape(*batch, *form["planes"]), held, _plane_type(form))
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
    if "frames" in form:
        return unflatten(unstacked(form), np.stack([flat] * form["frames"], axis=-2))
    if "planes" in form:
        pixels = stacked(flat, form["planes"][1:], _plane_type(form))
        pixels, shape = pixels.astype(form["dtype"], copy=False), form["shape"]
        if not form["channels_last"]:
            return pixels.reshape(*flat.shape[:-1], *shape)
        pixels = pixels.reshape(*flat.shape[:-1], *shape[:-3], shape[-1], *shape[-3:-1])
        return np.moveaxis(pixels, -3, -1)
    if "counts" in form:
        hot = np.split(flat, np.cumsum(form["counts"])[:-1], axis=-1)
        flat = np.stack([one.argmax(axis=-1) for one in hot], axis=-1) + form["starts"]
    return flat.astype(form["dtype"]).reshape((*flat.shape[:-1], *form["shape"]))[()]


def _plane_type(image: Form) -> type[np.generic]:
    return np.float32 if "range" in image else np.uint8
