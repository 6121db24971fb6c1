"""The nested arrays that a batched simulator gives and takes: of NumPy, torch or JAX."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
import torch

from her.base.arrays import Array

_FINAL_KEYS = ("final_obs", "final_observation")


def mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    """The nest, with the function applied to each of its arrays."""
    if isinstance(nest, Mapping):
        return {key: mapped(function, one) for key, one in nest.items()}
    if isinstance(nest, tuple):
        return tuple(mapped(function, one) for one in nest)
    return function(nest) if getattr(nest, "ndim", 0) else nest


def as_numpy(nest: Any) -> Any:
    return mapped(lambda x: x.numpy(force=True) if torch.is_tensor(x) else np.asarray(x), nest)


def like(example: Any, nest: Any) -> Any:
    """NumPy's arrays as those of the example's library, on its device, and in its float type."""
    while isinstance(example, Mapping | tuple):
        example = next(iter(example.values() if isinstance(example, Mapping) else example))
    if torch.is_tensor(example):
        kinds = {"f": example.dtype if example.is_floating_point() else torch.float32}
        return mapped(lambda x: torch.tensor(x).to(example.device, kinds.get(x.dtype.kind)), nest)
    return mapped(example.__array_namespace__().asarray, nest)


def row_of(nest: Any, row: Any) -> Any:
    """Gymnasium's masks in an `info`, such as `_key`, say which rows have that key."""
    if isinstance(nest, Mapping):
        keys = (x for x in nest if not (str(x).startswith("_") and str(x)[1:] in nest))
        return {x: row_of(nest[x], row) for x in keys if f"_{x}" not in nest or nest[f"_{x}"][row]}
    if isinstance(nest, tuple):
        return tuple(row_of(one, row) for one in nest)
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
    for key in dict.fromkeys(key for row in info for key in row):
        has_key = np.array([key in row for row in info])
        values = [as_numpy(row[key]) for row in info if key in row]
        if key in _FINAL_KEYS:
            joined[key] = _column_of_objects(values, has_key)
        elif all(isinstance(one, Mapping) for one in values):
            joined[key] = as_dict([row.get(key, {}) for row in info])
        else:
            joined[key] = _column(values, has_key)
        joined[f"_{key}"] = has_key
    return joined


def _column(values: list[Any], rows: Array) -> Array:
    are_numbers = all(isinstance(one, int | float | np.generic | np.ndarray) for one in values)
    if are_numbers and len({np.shape(one) for one in values}) == 1:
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
    return next((key for key in _FINAL_KEYS if key in info), None)


def at_their_ends(observation: Any, info: Any, ended: Array) -> tuple[Any, Any]:
    """For rows that were reset in the same step, what their episodes ended on."""
    others = {key: one for key, one in info.items() if "final_" not in key}
    last = _patched(observation, info[final_key_of(info)], ended)
    return last, _patched(others, info.get("final_info", {}), ended)


def _patched(nest: Any, finals: Any, rows: Array) -> Any:
    """A copy with these rows taken from `finals`: a nest of batches, or an array of nests."""
    if isinstance(finals, np.ndarray) and finals.dtype == object:
        return _with_rows(nest, _stacked([*finals[rows]]), rows)
    return _with_rows(nest, mapped(lambda array: array[rows], finals), rows)


def _stacked(nests: list[Any]) -> Any:
    if isinstance(nests[0], Mapping):
        return {key: _stacked([one[key] for one in nests]) for key in nests[0]}
    if isinstance(nests[0], tuple):
        return tuple(_stacked([*parts]) for parts in zip(*nests, strict=True))
    return np.array([*map(as_numpy, nests)])


def _with_rows(nest: Any, values: Any, rows: Array) -> Any:
    if isinstance(values, Mapping):
        nest = nest or {}
        return nest | {key: _with_rows(nest.get(key), one, rows) for key, one in values.items()}
    if isinstance(values, tuple):
        return tuple(_with_rows(*pair, rows) for pair in zip(nest, values, strict=True))
    kind = np.asarray(values).dtype
    copy = np.array(nest) if np.ndim(nest) else np.zeros((len(rows), *np.shape(values)[1:]), kind)
    copy[rows] = values
    return copy
