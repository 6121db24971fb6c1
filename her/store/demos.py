"""Demonstrations: whole episodes in an .npz file. The manual describes the format."""

import io
import math
import pickle
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from her.base.arrays import Array
from her.base.errors import InputError, did_you_mean
from her.base.files import read_bytes
from her.base.versions import require_known_format
from her.envs.episodes import Episode
from her.envs.spaces.forms import Form, flatten, unflatten, unstacked
from her.envs.spaces.layout import ENTRIES, Layout
from her.replay.buffer import RESIDUAL, REWARD, ReplayBuffer
from her.store.archive import SIGNS_OF_DAMAGE
from her.store.imported_demos import (
    Demo,
    baselines_demos,
    minari_demos,
    minari_folder,
    minari_storage,
)

_REQUIRED = (*ENTRIES, "action")
_OPTIONAL = ("length", "dead_end", "success", "reward", "format")
_IMAGE = "image:"  # and then the name of the entry
_ROUNDING = 1e-5  # by which an action may cross its bounds
_FORMAT = 1  # its own, so that converting the same episodes gives the same bytes after an upgrade
_GIB = 2**30
_MOST_BYTES = _GIB  # as float64: over 3 million steps of FetchPush
_NPZ = ".npz file of plain arrays"
_SIGNS_OF_ANOTHER_FORMAT = (*SIGNS_OF_DAMAGE, pickle.PickleError, AssertionError, ImportError)
Parts = dict[str, tuple[Form, Any]]  # by the name of an array, its form and its columns in a state


def demos_bytes(episodes: Sequence[Episode], layout: Layout) -> bytes:
    demos = [
        Demo(
            one.states,
            layout.to_env_units(one.actions),
            one.has_failed,
            one.rewards,
        )
        for one in episodes
    ]
    return _pack(demos, layout, success=np.array([one.successes[-1] for one in episodes]))


def require_room_for(episodes: int, horizon: int, layout: Layout) -> None:
    """Refuse to record more than could be read again."""
    size = (horizon + 1) * (_bytes_a_step(layout) + 8) + 8 * len(_OPTIONAL)
    if episodes > (most := _MOST_BYTES // size):
        raise InputError(
            f"Demonstrations have a limit of {_MOST_BYTES / _GIB:g} GiB, which is {most:,} "
            f"episodes of this task. Record no more than that, not {episodes:,}."
        )


def read_demos(path: Path, layout: Layout) -> bytes:
    """Demonstrations in her's format, from a file in it, one of OpenAI Baselines, or Minari."""
    if folder := minari_folder(path):
        with _refusing(path, "Minari dataset of goals that her can read"):
            return _convert(minari_demos(folder, layout), path, layout)
    content = read_bytes(path)
    with _refusing(path, _NPZ), NpzFile(io.BytesIO(content), allow_pickle=False) as file:
        if "action" in file or not ("obs" in file and "acs" in file):
            return content
        _require_within_limit(_unpacked_bytes(file, ["obs", "acs"]), path)
        with _refusing(path, "file of Baselines' demonstrations that her can read"):
            return _convert(baselines_demos(file, layout), path, layout)


def spaces_in(path: Path) -> tuple[Any, Any]:
    """The observation space and the action space of a dataset that comes with no task."""
    if folder := minari_folder(path):
        with _refusing(path, "Minari dataset of goals that her can read"):
            return (storage := minari_storage(folder)).observation_space, storage.action_space
    content, entries = read_bytes(path), dict[str, Any]()
    arrays = _arrays(content, path, _further_entries(content, path))
    for name, array in arrays.items():
        if name in ENTRIES:
            entries[name] = spaces.Box(-np.inf, np.inf, array.shape[-1:], np.float64)
        elif name not in ("action", *_OPTIONAL):
            is_bytes = array.dtype == np.uint8 or (array.dtype.kind != "f" and _IMAGE in name)
            low, high, kind = (0, 255, np.uint8) if is_bytes else (-np.inf, np.inf, np.float64)
            entries[name.removeprefix(_IMAGE)] = spaces.Box(low, high, array.shape[2:], kind)
    count, steps = _counts(arrays, path)
    actions = arrays["action"][
        np.arange(steps) < arrays.get("length", np.full(count, steps))[:, None]
    ]
    low, high = actions.min(axis=0), actions.max(axis=0)
    if actions.dtype.kind == "f":
        return spaces.Dict(entries), spaces.Box(low, high, dtype=actions.dtype.type)
    return spaces.Dict(entries), spaces.MultiDiscrete(1 + high - low.astype(int), start=low)


def episodes_in(content: bytes, path: Path, layout: Layout) -> list[Episode]:
    """Read episodes, and check them against the task. Unrecorded rewards are NaN."""
    arrays = _arrays(content, path, layout.leaves)
    parts = _parts_of(layout, arrays)
    count, longest = _checked_shapes(arrays, path, layout, parts)
    lengths = arrays.get("length", np.full(count, longest))
    if not np.isin(lengths, np.arange(1, longest + 1)).all():
        raise InputError(f"In {path}, each length must be a whole number from 1 to {longest}.")
    dead_ends = arrays.get("dead_end", np.zeros(count))
    if not np.isin(dead_ends, (0, 1)).all():
        raise InputError(f"In {path}, each dead_end must be true or false, or 1 or 0.")
    episodes, within_bounds = [], replace(layout, action_range=None)
    for row, length in enumerate(lengths.astype(int)):
        states, planes = np.empty((length + 1, layout.state_size)), list[Array]()
        for name, (form, columns) in parts.items():
            with _refusing(path, "file of episodes for this task"):
                states[:, columns] = flatten(form, arrays[name][row, : length + 1], planes)
        actions = within_bounds.from_env_units(commands := arrays["action"][row, :length])
        if not (np.abs(states) <= np.finfo(np.float32).max).all():
            raise InputError(f"In {path}, episode {row} has NaN or infinity in a state.")
        is_choice = not layout.discrete_actions or (layout.to_env_units(actions) == commands).all()
        if not (is_choice and (np.abs(actions) <= 1 + _ROUNDING).all()):
            raise InputError(
                f"In {path}, episode {row} has an action that is NaN or outside the task's bounds. "
                "Clip the actions as the environment does."
            )
        rewards = arrays["reward"][row, :length] if "reward" in arrays else np.full(length, np.nan)
        if "reward" in arrays and not np.isfinite(rewards).all():
            raise InputError(f"In {path}, episode {row} has NaN or infinity in a reward.")
        actions = layout.from_env_units(commands) if layout.action_range else actions.clip(-1, 1)
        steps = actions.astype(np.float32), rewards, np.zeros(length, bool)
        ending = {"terminated": bool(dead_ends[row]), "reports_success": False}
        episodes.append(Episode(states, *steps, **ending, planes=planes))  # type: ignore[arg-type]
    return episodes


def demos_buffer(
    content: bytes, path: Path, layout: Layout, dtype: Any = np.float32
) -> ReplayBuffer:
    longest = max(map(len, episodes := episodes_in(content, path, layout)))
    buffer = ReplayBuffer(layout, len(episodes) * longest, longest, dtype=dtype)
    for one in episodes:
        notes = {} if np.isnan(one.rewards[0]) else {REWARD: one.rewards, RESIDUAL: 0 * one.rewards}
        buffer.add(one.states, one.actions, dead_end=one.terminated, notes=notes)
    return buffer


def _parts_of(layout: Layout, arrays: Mapping[str, Array] | None = None) -> Parts:
    """The arrays of a file that make up a state, each with its form and its columns.

    A further entry has an array of its own name among `arrays`, or else follows in `observation`.
    """
    named: Parts = {}
    is_placed, arrays = layout.is_image.copy(), arrays or {}
    numbers = np.count_nonzero(~is_placed[layout.observation])
    holds_all = np.shape(arrays.get("observation", ()))[-1:] == (numbers,)
    for name, (path, form, columns) in layout.leaves.items():
        is_plain = name in arrays and name not in (*_REQUIRED, *_OPTIONAL)
        stored_as = name if is_plain and _IMAGE + name not in arrays else _IMAGE + name
        is_further = stored_as in arrays and path[0] not in ENTRIES and not holds_all
        if is_further or name in layout.image_shapes:
            named[stored_as] = unstacked(form), columns
            is_placed[columns] = True
    flat: Parts = {}
    slices = layout.observation, layout.achieved, layout.desired
    for name, entry in zip(ENTRIES, slices, strict=True):
        if left := [x for x in range(entry.start, entry.stop) if not is_placed[x]]:
            flat[name] = {"shape": [len(left)], "dtype": "float64"}, left
    return flat | named


def _bytes_a_step(layout: Layout) -> int:
    pixels = sum(map(math.prod, layout.image_shapes.values())) * (1 if layout.has_only_bytes else 8)
    return 8 * (layout.state_size + math.prod(layout.action_shape)) + pixels


def _pack(demos: Sequence[Demo], layout: Layout, **more: Any) -> bytes:
    lengths = [len(one.actions) for one in demos]

    def padded(arrays: Iterable[Any], more_rows: int = 0) -> Array:
        first, *_ = rows = [*map(np.asarray, arrays)]
        kind = np.float64 if first.dtype.kind == "f" else first.dtype
        joined = np.zeros((len(rows), max(lengths) + more_rows, *first.shape[1:]), kind)
        for row, one in zip(joined, rows, strict=True):
            row[: len(one)] = one
        return joined

    if all(one.rewards is not None for one in demos):
        more["reward"] = padded(one.rewards for one in demos)
    entries: dict[str, Any] = {
        name: padded((unflatten(form, one.states[:, columns]) for one in demos), 1)
        for name, (form, columns) in _parts_of(layout).items()
    }
    np.savez_compressed(
        file := io.BytesIO(),
        format=_FORMAT,
        **entries,
        action=padded(one.actions for one in demos),
        length=lengths,
        dead_end=[one.dead_end for one in demos],
        **more,
    )
    return file.getvalue()


def _convert(demos: Iterable[Demo], path: Path, layout: Layout) -> bytes:
    kept, longest = [], 0
    for row, one in enumerate(demos):
        steps = len(one.actions)
        needed = (steps + 1, layout.state_size), (steps, *layout.action_shape)
        if (found := (one.states.shape, one.actions.shape)) != needed:
            raise InputError(
                f"In {path}, episode {row} has states (observation and both goals) and actions "
                f"of the shapes {found}. This task needs {needed}."
            )
        longest = max(longest, steps)
        _require_within_limit((row + 1) * (longest + 1) * _bytes_a_step(layout), path)
        if not layout.discrete_actions:  # they were stored before the environment clipped them
            one = one._replace(actions=one.actions.clip(layout.action_low, layout.action_high))
        kept.append(one)
    if not kept:
        raise InputError(f"{path} holds no episode.")
    return _pack(kept, layout)


def _require_within_limit(size: int, path: Path) -> None:
    if size > _MOST_BYTES:
        raise InputError(
            f"{path} holds {size / _GIB:,.1f} GiB of demonstrations, and the limit is "
            f"{_MOST_BYTES / _GIB:g} GiB. Keep fewer episodes."
        )


@contextmanager
def _refusing(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _SIGNS_OF_ANOTHER_FORMAT as error:
        raise InputError(f"{path} is not a {kind}: {error}.") from error


def _unpacked_bytes(file: NpzFile, names: Iterable[str]) -> int:
    assert file.zip
    return sum(file.zip.getinfo(f"{name}.npy").file_size for name in names)


def _further_entries(content: bytes, path: Path) -> list[str]:
    """The arrays of numbers that have a row for each state, whatever their names."""
    shapes = {}
    with _refusing(path, _NPZ), NpzFile(io.BytesIO(content), allow_pickle=False) as file:
        assert file.zip
        for name in file.files:
            with file.zip.open(f"{name}.npy") as member:
                npy.read_magic(member)
                shape, _, dtype = npy.read_array_header_1_0(member)
            shapes[name] = shape[:2] if dtype.kind in "biuf" else ()
    return [x for x, one in shapes.items() if len(one) == 2 and one == shapes.get("achieved_goal")]


def _arrays(content: bytes, path: Path, entries: Collection[str]) -> dict[str, Array]:
    """The arrays that have a meaning in the format, and those of these entries."""
    with _refusing(path, _NPZ), NpzFile(io.BytesIO(content), allow_pickle=False) as file:
        names = file.files
        for name in set(names) - {*_REQUIRED, *_OPTIONAL, *entries}:
            if hint := did_you_mean(name, {*_OPTIONAL} - {*names, "reward"}):
                raise InputError(f"{path} has {name!r}, which her would ignore.{hint}")
        known = {*_REQUIRED, *_OPTIONAL, *entries}
        used = [name for name in names if name in known or name.startswith(_IMAGE)]
        _require_within_limit(_unpacked_bytes(file, used), path)
        arrays = {name: file[name] for name in used}
    if "action" not in arrays:
        raise InputError(f"{path} lacks 'action'. It has {', '.join(names)}.")
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf":
            raise InputError(f"In {path}, {name!r} must hold numbers.")
    if "format" in arrays:
        require_known_format({"format": arrays.pop("format").tolist()}, path)
    return arrays


def _counts(arrays: dict[str, Array], path: Path, n_axes: int | None = None) -> tuple[int, int]:
    """The number of episodes, and the steps that each has room for."""
    if len(shape := arrays["action"].shape) != (n_axes or max(len(shape), 2)) or 0 in shape:
        wanted = "(episodes, steps)" if n_axes == 2 else "(episodes, steps, size)"
        raise InputError(f"In {path}, 'action' needs the shape {wanted}, not {shape}.")
    return shape[0], shape[1]


def _checked_shapes(
    arrays: dict[str, Array], path: Path, layout: Layout, parts: Parts
) -> tuple[int, int]:
    count, steps = _counts(arrays, path, 2 + len(layout.action_shape))
    shapes = {x: (count, steps + 1, *form["shape"]) for x, (form, _) in parts.items()}
    if missing := [name for name in shapes if name not in arrays]:
        raise InputError(f"{path} lacks {missing[0]!r}. It has {', '.join(arrays)}.")
    shapes |= {"action": (count, steps, *layout.action_shape), "reward": (count, steps)}
    shapes |= {name: arrays[name].shape for name in arrays.keys() - shapes if name not in _OPTIONAL}
    for name, array in arrays.items():
        if array.shape != (expected := shapes.get(name, (count,))):
            raise InputError(
                f"In {path}, {name!r} has the shape {array.shape}. For this task, {count} "
                f"episode(s) of {steps} step(s) need {expected}."
            )
    return count, steps
