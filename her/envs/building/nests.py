"""The nested arrays that a batched simulator gives and takes: of NumPy, torch or JAX."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any, cast

import numpy as np
import torch

from her.base.arrays import Array

_FINAL_KEYS = ("final_obs", "final_observation")


def mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    """The nest, with the function applied to each of its arrays."""
    if isinstance(nest, Mapping):
        return {key: mapped(function, part) for key, part in nest.items()}
    if isinstance(nest, tuple):
        return tuple(mapped(function, part) for part in nest)
    return function(nest) if getattr(nest, "ndim", 0) else nest


def as_numpy(nest: Any) -> Any:
    return mapped(_array_as_numpy, nest)


def _array_as_numpy(array: Any) -> Array:
    return array.numpy(force=True) if torch.is_tensor(array) else np.asarray(array)


def like(example: Any, nest: Any) -> Any:
    """NumPy's arrays as those of the example's library, on its device, and in its float type."""
    while isinstance(example, Mapping | tuple):
        parts = example.values() if isinstance(example, Mapping) else example
        example = next(iter(parts))
    if not torch.is_tensor(example):
        return mapped(example.__array_namespace__().asarray, nest)
    float_type = example.dtype if example.is_floating_point() else torch.float32

    def as_tensor(array: Array) -> torch.Tensor:
        dtype = float_type if array.dtype.kind == "f" else None
        return torch.tensor(array).to(example.device, dtype)

    return mapped(as_tensor, nest)


def row_of(nest: Any, row: Any) -> Any:
    """Gymnasium's masks in an `info`, such as `_key`, say which rows have that key."""
    if isinstance(nest, Mapping):
        entries = {}
        for key in nest:
            is_mask = str(key).startswith("_") and str(key)[1:] in nest
            if is_mask:
                continue
            mask_key = f"_{key}"
            if mask_key not in nest or nest[mask_key][row]:
                entries[key] = row_of(nest[key], row)
        return entries
    if isinstance(nest, tuple):
        return tuple(row_of(part, row) for part in nest)
    return mapped(lambda array: array[row], nest)


def plain_outcome(outcome: Any) -> tuple[Any, ...]:
    """What a batch's `reset` or `step` gave, with NumPy's arrays and with a dict as its `info`."""
    *others, info = as_numpy(outcome)
    return *others, as_dict(info)


def as_dict(info: Any) -> Any:
    """A batch's `info` as a dict with masks, if it is a list such as `DictInfoToList` makes."""
    if not isinstance(info, list | tuple):
        return info
    joined = {}
    keys = dict.fromkeys(chain.from_iterable(info))  # each once, in the order of appearance
    for key in keys:
        has_key = np.array([key in row for row in info])
        values = [as_numpy(row[key]) for row in info if key in row]
        if key in _FINAL_KEYS:
            joined[key] = _column_of_objects(values, has_key)
        elif all(isinstance(value, Mapping) for value in values):
            joined[key] = as_dict([row.get(key, {}) for row in info])
        else:
            joined[key] = _column(values, has_key)
        joined[f"_{key}"] = has_key
    return joined


def _column(values: list[Any], rows: Array) -> Array:
    are_numbers = all(isinstance(value, int | float | np.generic | np.ndarray) for value in values)
    if are_numbers and len({np.shape(value) for value in values}) == 1:
        return cast(Array, _with_rows(None, np.array(values), rows))
    return _column_of_objects(values, rows)


def _column_of_objects(values: list[Any], rows: Array) -> Array:
    column = np.full(len(rows), None)
    column[rows] = np.fromiter(values, object)
    return column


def by_row(info: Any, count: int) -> Any:
    """Put None in the place of each array that has no row for each environment."""
    return mapped(lambda array: array if len(array) == count else None, info)


def final_key_of(info: Mapping[str, Any]) -> str | None:
    """Where a batch that resets in the same step keeps the last observation, by either name."""
    for key in _FINAL_KEYS:
        if key in info:
            return key
    return None


def at_their_ends(observation: Any, info: Any, ended: Array) -> tuple[Any, Any]:
    """For rows that were reset in the same step, what their episodes ended on."""
    other_info = {key: value for key, value in info.items() if "final_" not in key}
    last_observation = _patched(observation, info[final_key_of(info)], ended)
    last_info = _patched(other_info, info.get("final_info", {}), ended)
    return last_observation, last_info


def _patched(nest: Any, finals: Any, rows: Array) -> Any:
    """A copy with these rows taken from `finals`: a nest of batches, or an array of nests."""
    if isinstance(finals, np.ndarray) and finals.dtype == object:
        values = _stacked(list(finals[rows]))
    else:
        values = mapped(lambda array: array[rows], finals)
    return _with_rows(nest, values, rows)


def _stacked(nests: list[Any]) -> Any:
    """Join nests of one row each into a nest of batches."""
    if isinstance(nests[0], Mapping):
        return {key: _stacked([nest[key] for nest in nests]) for key in nests[0]}
    if isinstance(nests[0], tuple):
        return tuple(_stacked(list(parts)) for parts in zip(*nests, strict=True))
    return np.array([as_numpy(nest) for nest in nests])


def _with_rows(nest: Any, values: Any, rows: Array) -> Any:
    """A copy with `values` in these rows. An array that the nest lacks starts as zeros."""
    if isinstance(values, Mapping):
        nest = nest or {}
        changed = {key: _with_rows(nest.get(key), part, rows) for key, part in values.items()}
        return nest | changed
    if isinstance(values, tuple):
        pairs = zip(nest, values, strict=True)
        return tuple(_with_rows(old, new, rows) for old, new in pairs)
    if np.ndim(nest):
        copy = np.array(nest)
    else:
        shape = (len(rows), *np.shape(values)[1:])
        copy = np.zeros(shape, np.asarray(values).dtype)
    copy[rows] = values
    return copy
