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
    if "counts" in form:
        counts: list[int] = form["counts"]
        return sum(counts)
    shape: list[int] = form["shape"]
    return math.prod(shape)


def leaves_of(form: Form, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Form]]:
    """The parts that have no parts themselves, in order, each with the keys that lead to it."""
    if "parts" not in form:
        yield path, form
        return
    for key, part in form["parts"]:
        yield from leaves_of(part, (*path, key))


def unstacked(form: Form) -> Form:
    """The form of the newest frame alone."""
    if "parts" in form:
        return {"parts": [[key, unstacked(part)] for key, part in form["parts"]]}
    return {name: value for name, value in form.items() if name != "frames"}


def shape_of(leaf: Form) -> tuple[int, ...]:
    """The shape of the array that the task gives."""
    if "frames" in leaf:
        return (leaf["frames"], *leaf["shape"])
    return tuple(leaf["shape"])


def flatten(form: Form, value: Any, held: list[Array] | None = None) -> Array:
    """Axes before the form's own are kept, as those of a batch. `held` keeps images in memory."""
    if "parts" in form:
        parts = [flatten(part, value[key], held) for key, part in form["parts"]]
        return np.concatenate(parts, axis=-1)
    is_image = "planes" in form
    array = np.asarray(value, None if is_image else np.float64)
    shape = shape_of(form)
    batch = array.shape[: array.ndim - len(shape)]
    if array.shape != (*batch, *shape):
        raise ValueError(f"the shape {array.shape}, but its space declares {shape}")
    if "frames" in form:
        newest = array.take(-1, axis=len(batch))
        return flatten(unstacked(form), newest, held)
    if is_image:
        return _plane_ids(form, array, batch, held)
    array = array.reshape(*batch, math.prod(shape))
    if "counts" in form:
        return _one_hot(form, array)
    return array


def _plane_ids(form: Form, image: Array, batch: tuple[int, ...], held: list[Array] | None) -> Array:
    if image.dtype.kind not in "iu" and "range" not in form:
        raise ValueError(f"{image.dtype} values, but its space declares bytes from 0 to 255")
    if "range" in form and not np.isfinite(image).all():
        raise ValueError("NaN or infinity in an image")
    if form["channels_last"]:
        image = np.moveaxis(image, -1, -3)
    planes = image.reshape(*batch, *form["planes"])
    return ids_of(planes, held, _plane_type(form))


def _one_hot(form: Form, choices: Array) -> Array:
    blocks = []
    for entry, (start, count) in enumerate(zip(form["starts"], form["counts"], strict=True)):
        categories = start + np.arange(count)
        blocks.append(choices[..., entry, None] == categories)
    return np.concatenate(blocks, axis=-1, dtype=np.float64)


def unflatten(form: Form, flat: Array) -> Any:
    """A copy, as the task gives such values."""
    if "parts" in form:
        return _nest_of(form, flat)
    if "frames" in form:
        frames = np.stack([flat] * form["frames"], axis=-2)
        return unflatten(unstacked(form), frames)
    if "planes" in form:
        return _image_of(form, flat)
    if "counts" in form:
        flat = _best_choices(form, flat)
    shape = (*flat.shape[:-1], *form["shape"])
    array = flat.astype(form["dtype"]).reshape(shape)
    return array[()]  # an array with no axes becomes a scalar


def _nest_of(form: Form, flat: Array) -> Any:
    ends = np.cumsum([size_of(part) for _, part in form["parts"]])
    pieces = np.split(flat, ends[:-1], axis=-1)
    values = {}
    for (key, part), piece in zip(form["parts"], pieces, strict=True):
        values[key] = unflatten(part, piece)
    is_tuple = 0 in values
    return tuple(values.values()) if is_tuple else values


def _image_of(form: Form, ids: Array) -> Array:
    pixels = stacked(ids, form["planes"][1:], _plane_type(form))
    pixels = pixels.astype(form["dtype"], copy=False)
    batch = ids.shape[:-1]
    if not form["channels_last"]:
        return pixels.reshape(*batch, *form["shape"])
    *frames, height, width, channels = form["shape"]
    pixels = pixels.reshape(*batch, *frames, channels, height, width)
    return np.moveaxis(pixels, -3, -1)


def _best_choices(form: Form, scores: Array) -> Array:
    ends = np.cumsum(form["counts"])
    blocks = np.split(scores, ends[:-1], axis=-1)
    best = [block.argmax(axis=-1) for block in blocks]
    choices: Array = np.stack(best, axis=-1) + form["starts"]
    return choices


def _plane_type(image: Form) -> type[np.generic]:
    return np.float32 if "range" in image else np.uint8
