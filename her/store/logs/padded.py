"""her's own format, in which each array has a row for each episode, padded to the longest."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError, did_you_mean
from her.base.versions import require_known_format
from her.envs.spaces.forms import Form, unflatten, unstacked
from her.envs.spaces.layout import ENTRIES, Layout
from her.store.logs.array_files import ArrayFile
from her.store.logs.recording import Recorded, Recording, require_finite, unfit_rows

REQUIRED = (*ENTRIES, "action")
OPTIONAL = ("length", "dead_end", "success", "reward", "format")
IMAGE_PREFIX = "image:"  # and then the name of the entry
Parts = dict[str, tuple[Form, Any]]  # by the name of an array, its form and its columns in a state


class Demo(NamedTuple):
    states: Array
    actions: Array  # in the environment's units
    dead_end: bool = False
    rewards: Array | None = None
    planes: Sequence[Array] = ()  # keeps its images in memory


def padded_recording(file: ArrayFile, entries: Collection[str] | None) -> Recording:
    """Without a task's `entries`, each array of numbers with a row for each state is one."""
    path = file.path
    known = {*REQUIRED, *OPTIONAL, *(_arrays_of_states(file) if entries is None else entries)}
    _refuse_misspelt_names(file, known)
    names = [name for name in file.headers if name in known or name.startswith(IMAGE_PREFIX)]
    arrays = file.read(names)
    if "format" in arrays:
        require_known_format({"format": arrays.pop("format").tolist()}, path)
    count, longest = _checked_shapes(arrays, path)
    lengths = arrays.get("length", np.full(count, longest))
    if not np.isin(lengths, np.arange(1, longest + 1)).all():
        raise InputError(f"In {path}, each length must be a whole number from 1 to {longest}.")
    dead_ends = arrays.get("dead_end", np.zeros(count))
    if not np.isin(dead_ends, (0, 1)).all():
        raise InputError(f"In {path}, each dead_end must be true or false, or 1 or 0.")
    for name, array in arrays.items():
        if array.ndim > 1:
            is_used = np.arange(array.shape[1]) < lengths[:, None] + array.shape[1] - longest
            for row in np.flatnonzero((unfit_rows(array, 2) & is_used).any(axis=1))[:1]:
                require_finite(array[row], name, f"In {path}, episode {row}")

    observed = [name for name in arrays if name not in ("action", *OPTIONAL)]
    episodes = [
        Recorded(
            observations={name: arrays[name][row, : length + 1] for name in observed},
            actions=arrays["action"][row, :length],
            rewards=arrays["reward"][row, :length] if "reward" in arrays else None,
            dead_end=bool(dead_ends[row]),
        )
        for row, length in enumerate(lengths.astype(int).tolist())
    ]
    return Recording(episodes, file.size_of(names), is_flattened=True)


def _arrays_of_states(file: ArrayFile) -> list[str]:
    count, steps = (*file.headers["action"].shape, 0, 0)[:2]
    return [
        name
        for name, (shape, dtype, _) in file.headers.items()
        if shape[:2] == (count, steps + 1) and dtype.kind in "biuf"
    ]


def _refuse_misspelt_names(file: ArrayFile, known: set[str]) -> None:
    """An unknown array is ignored, unless its name is close to that of a missing optional one."""
    missing = {*OPTIONAL, "desired_goal"} - {*file.headers, "reward"}
    for name in file.headers.keys() - known:
        hint = did_you_mean(name, missing)
        if hint and not name.startswith(IMAGE_PREFIX):
            raise InputError(f"{file.path} has {name!r}, which her would ignore.{hint}")


def _checked_shapes(arrays: dict[str, Array], path: Path) -> tuple[int, int]:
    """The number of episodes, and the steps that each has room for."""
    shape = arrays["action"].shape
    if len(shape) < 2 or 0 in shape:
        raise InputError(
            f"In {path}, 'action' needs a shape of (episodes, steps, ...), not {shape}."
        )
    count, steps = shape[:2]
    for name, array in arrays.items():
        needed = (count, steps + (name != "action"), *array.shape[2:])
        if name in OPTIONAL:
            needed = (count, steps) if name == "reward" else (count,)
        if array.shape != needed:
            raise InputError(
                f"In {path}, {name!r} has the shape {array.shape}. The {count} episode(s) of "
                f"{steps} step(s) in 'action' need {needed}."
            )
    return count, steps


def arrays_of(demos: Sequence[Demo], layout: Layout, successes: Array | None) -> dict[str, Any]:
    """The arrays of a file that holds these episodes, in the order in which it has them."""
    lengths = [len(demo.actions) for demo in demos]
    longest = max(lengths)
    arrays: dict[str, Any] = {}
    for name, (form, columns) in parts_of(layout, {}).items():
        values = [unflatten(form, demo.states[:, columns]) for demo in demos]
        arrays[name] = _padded(values, longest + 1)
    arrays["action"] = _padded([demo.actions for demo in demos], longest)
    arrays["length"] = lengths
    arrays["dead_end"] = [demo.dead_end for demo in demos]
    if successes is not None:
        arrays["success"] = successes
    if all(demo.rewards is not None for demo in demos):
        arrays["reward"] = _padded([demo.rewards for demo in demos], longest)
    return arrays


def _padded(by_episode: Sequence[Any], length: int) -> Array:
    """One array with a row for each episode, in which zeros fill each row up to `length`."""
    first = np.asarray(by_episode[0])
    dtype = np.float64 if first.dtype.kind == "f" else first.dtype
    joined = np.zeros((len(by_episode), length, *first.shape[1:]), dtype)
    for row, values in enumerate(by_episode):
        joined[row, : len(values)] = np.asarray(values)
    return joined


def parts_of(layout: Layout, arrays: Mapping[str, Array]) -> Parts:
    """The arrays of a file that make up a state, each with its form and its columns.

    A further entry has an array of its own name among `arrays`, or else follows in `observation`.
    """
    observed_numbers = np.count_nonzero(~layout.is_image[layout.observation])
    stored_shape = np.shape(arrays.get("observation", ()))
    observation_holds_all = stored_shape[-1:] == (observed_numbers,)

    separate: Parts = {}
    is_separate = layout.is_image.copy()
    for name, leaf in layout.leaves.items():
        array_name = _array_name_of(name, arrays)
        is_further = leaf.path[0] not in ENTRIES
        has_its_array = is_further and array_name in arrays and not observation_holds_all
        if has_its_array or name in layout.image_shapes:
            separate[array_name] = (unstacked(leaf.form), leaf.columns)
            is_separate[leaf.columns] = True

    flat: Parts = {}
    slices = (layout.observation, layout.achieved, layout.desired)
    for name, entry in zip(ENTRIES, slices, strict=True):
        columns = [column for column in range(entry.start, entry.stop) if not is_separate[column]]
        if columns:
            form = {"shape": [len(columns)], "dtype": "float64"}
            is_one_run = len(columns) == entry.stop - entry.start
            flat[name] = (form, entry if is_one_run else columns)
    return flat | separate


def _array_name_of(entry: str, arrays: Mapping[str, Array]) -> str:
    """An entry is stored under the prefix of images, unless the file has only its plain name."""
    is_reserved = entry in REQUIRED or entry in OPTIONAL
    if entry in arrays and not is_reserved and IMAGE_PREFIX + entry not in arrays:
        return entry
    return IMAGE_PREFIX + entry
