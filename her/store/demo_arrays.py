"""Makes episodes of the arrays in a file of demonstrations, and such arrays of episodes."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.episodes import Episode
from her.envs.spaces.forms import Form, flatten, unflatten, unstacked
from her.envs.spaces.layout import ENTRIES, Layout
from her.store.archive import SIGNS_OF_DAMAGE
from her.store.imported_demos import Demo

REQUIRED = (*ENTRIES, "action")
OPTIONAL = ("length", "dead_end", "success", "reward", "format")
IMAGE_PREFIX = "image:"  # and then the name of the entry
_ROUNDING = 1e-5  # by which an action may cross its bounds
_SIGNS_OF_ANOTHER_FORMAT = (*SIGNS_OF_DAMAGE, pickle.PickleError, AssertionError, ImportError)
Parts = dict[str, tuple[Form, Any]]  # by the name of an array, its form and its columns in a state


def episodes_from(arrays: dict[str, Array], path: Path, layout: Layout) -> list[Episode]:
    """Check the arrays against the task, and cut them into episodes."""
    parts = _parts_of(layout, arrays)
    count, longest = _checked_shapes(arrays, path, layout, parts)
    lengths = _checked_lengths(arrays, path, count, longest)
    dead_ends = arrays.get("dead_end", np.zeros(count))
    if not np.isin(dead_ends, (0, 1)).all():
        raise InputError(f"In {path}, each dead_end must be true or false, or 1 or 0.")

    bounds_layout = replace(layout, action_range=None)  # -1 and 1 are the task's own bounds
    episodes = []
    for row, length in enumerate(lengths.astype(int)):
        where = f"In {path}, episode {row}"
        states = np.empty((length + 1, layout.state_size))
        planes: list[Array] = []
        for name, (form, columns) in parts.items():
            with refusing(path, "file of episodes for this task"):
                states[:, columns] = flatten(form, arrays[name][row, : length + 1], planes)
        if not (np.abs(states) <= np.finfo(np.float32).max).all():
            raise InputError(f"{where} has NaN or infinity in a state.")

        commands = arrays["action"][row, :length]
        actions = _checked_actions(commands, bounds_layout, where)
        if layout.action_range:
            actions = layout.from_env_units(commands)

        if "reward" in arrays:
            rewards = arrays["reward"][row, :length]
            if not np.isfinite(rewards).all():
                raise InputError(f"{where} has NaN or infinity in a reward.")
        else:
            rewards = np.full(length, np.nan)

        episode = Episode(
            states=states,
            actions=actions.astype(np.float32),
            rewards=rewards,
            successes=np.zeros(length, bool),
            terminated=bool(dead_ends[row]),
            reports_success=False,
            planes=planes,
        )
        episodes.append(episode)
    return episodes


def _checked_actions(commands: Array, layout: Layout, where: str) -> Array:
    """Scale actions from the task's units to [-1, 1], and refuse any that it does not offer."""
    actions = layout.from_env_units(commands)
    are_valid = (np.abs(actions) <= 1 + _ROUNDING).all()
    if layout.discrete_actions:
        are_valid = are_valid and (layout.to_env_units(actions) == commands).all()
    if not are_valid:
        raise InputError(
            f"{where} has an action that is NaN or outside the task's bounds. "
            "Clip the actions as the environment does."
        )
    return actions.clip(-1, 1)


def _checked_shapes(
    arrays: dict[str, Array], path: Path, layout: Layout, parts: Parts
) -> tuple[int, int]:
    """Refuse arrays that do not fit the task or each other. Return what `_counts` does."""
    count, steps = _counts(arrays, path, 2 + len(layout.action_shape))
    needed: dict[str, tuple[int, ...]] = dict.fromkeys(OPTIONAL, (count,))
    needed["action"] = (count, steps, *layout.action_shape)
    needed["reward"] = (count, steps)
    for name, (form, _) in parts.items():
        if name not in arrays:
            raise InputError(f"{path} lacks {name!r}. It has {', '.join(arrays)}.")
        needed[name] = (count, steps + 1, *form["shape"])
    for name, array in arrays.items():
        if name in needed and array.shape != needed[name]:
            raise InputError(
                f"In {path}, {name!r} has the shape {array.shape}. For this task, {count} "
                f"episode(s) of {steps} step(s) need {needed[name]}."
            )
    return count, steps


def _checked_lengths(arrays: dict[str, Array], path: Path, count: int, longest: int) -> Array:
    lengths = arrays.get("length", np.full(count, longest))
    if lengths.shape != (count,):
        raise InputError(f"In {path}, 'length' needs a number for each of the {count} episode(s).")
    if not np.isin(lengths, np.arange(1, longest + 1)).all():
        raise InputError(f"In {path}, each length must be a whole number from 1 to {longest}.")
    return lengths


def _counts(arrays: dict[str, Array], path: Path, n_axes: int | None = None) -> tuple[int, int]:
    """The number of episodes, and the steps that each has room for."""
    shape = arrays["action"].shape
    has_right_axes = len(shape) == n_axes if n_axes else len(shape) >= 2
    if not has_right_axes or 0 in shape:
        wanted = "(episodes, steps)" if n_axes == 2 else "(episodes, steps, size)"
        raise InputError(f"In {path}, 'action' needs the shape {wanted}, not {shape}.")
    return shape[0], shape[1]


def arrays_of(demos: Sequence[Demo], layout: Layout, successes: Array | None) -> dict[str, Any]:
    """The arrays of a file that holds these episodes, in the order in which it has them."""
    lengths = [len(demo.actions) for demo in demos]
    longest = max(lengths)
    arrays: dict[str, Any] = {}
    for name, (form, columns) in _parts_of(layout, {}).items():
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


def observation_space_of(arrays: dict[str, Array]) -> spaces.Dict:
    entries: dict[str, Any] = {}
    for name, array in arrays.items():
        if name in ENTRIES:
            entries[name] = spaces.Box(-np.inf, np.inf, array.shape[-1:], np.float64)
        elif name not in ("action", *OPTIONAL):
            key = name.removeprefix(IMAGE_PREFIX)
            is_image_of_integers = IMAGE_PREFIX in name and array.dtype.kind != "f"
            if array.dtype == np.uint8 or is_image_of_integers:
                entries[key] = spaces.Box(0, 255, array.shape[2:], np.uint8)
            else:
                entries[key] = spaces.Box(-np.inf, np.inf, array.shape[2:], np.float64)
    return spaces.Dict(entries)


def action_space_of(arrays: dict[str, Array], path: Path) -> spaces.Space[Any]:
    """The smallest space that holds every action that was taken."""
    count, steps = _counts(arrays, path)
    lengths = _checked_lengths(arrays, path, count, steps)
    was_taken = np.arange(steps) < lengths[:, None]
    actions = arrays["action"][was_taken]
    low = actions.min(axis=0)
    high = actions.max(axis=0)
    if actions.dtype.kind == "f":
        return spaces.Box(low, high, dtype=actions.dtype.type)
    return spaces.MultiDiscrete(1 + high - low.astype(int), start=low)


def _parts_of(layout: Layout, arrays: Mapping[str, Array]) -> Parts:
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
            flat[name] = (form, columns)
    return flat | separate


def _array_name_of(entry: str, arrays: Mapping[str, Array]) -> str:
    """An entry is stored under the prefix of images, unless the file has only its plain name."""
    is_reserved = entry in REQUIRED or entry in OPTIONAL
    if entry in arrays and not is_reserved and IMAGE_PREFIX + entry not in arrays:
        return entry
    return IMAGE_PREFIX + entry


@contextmanager
def refusing(path: Path, kind: str) -> Iterator[None]:
    """Turn any sign of a damaged or foreign file into a message that says what was expected."""
    try:
        yield
    except InputError:
        raise
    except _SIGNS_OF_ANOTHER_FORMAT as error:
        raise InputError(f"{path} is not a {kind}: {error}.") from error
