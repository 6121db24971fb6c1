"""Demonstrations: whole episodes in an .npz file. The manual describes the format."""

import io
import math
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.lib.npyio import NpzFile

from her.base.arrays import Array
from her.base.errors import InputError, did_you_mean
from her.base.files import read_bytes
from her.base.versions import require_known_format
from her.envs.episodes import Episode
from her.envs.spaces.forms import Form, flatten, unflatten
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


def demos_bytes(episodes: Sequence[Episode], layout: Layout) -> bytes:
    demos = [
        Demo(
            one.states,
            layout.to_env_units(one.actions),
            one.terminated and not one.successes[-1],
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
    arrays, entries = _arrays(read_bytes(path), path), dict[str, Any]()
    for name, array in arrays.items():
        if name in ENTRIES:
            entries[name] = spaces.Box(-np.inf, np.inf, array.shape[-1:], np.float64)
        elif name.startswith(_IMAGE):
            entries[name.removeprefix(_IMAGE)] = spaces.Box(0, 255, array.shape[2:], np.uint8)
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
    arrays = _arrays(content, path)
    count, longest = _checked_shapes(arrays, path, layout)
    lengths = arrays.get("length", np.full(count, longest))
    if not np.isin(lengths, np.arange(1, longest + 1)).all():
        raise InputError(f"In {path}, each length must be a whole number from 1 to {longest}.")
    dead_ends = arrays.get("dead_end", np.zeros(count))
    if not np.isin(dead_ends, (0, 1)).all():
        raise InputError(f"In {path}, each dead_end must be true or false, or 1 or 0.")
    episodes, parts = [], _parts_of(layout)
    for row, length in enumerate(lengths.astype(int)):
        states, planes = np.empty((length + 1, layout.state_size)), list[Array]()
        for name, (form, columns) in parts.items():
            with _refusing(path, "file of episodes for this task"):
                states[:, columns] = flatten(form, arrays[name][row, : length + 1], planes)
        actions = layout.from_env_units(commands := arrays["action"][row, :length])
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
        steps = actions.clip(-1, 1).astype(np.float32), rewards, np.zeros(length, bool)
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


def _parts_of(layout: Layout) -> dict[str, tuple[Form, Any]]:
    """The arrays of a file that make up a state, each with its form and its columns."""
    parts: dict[str, tuple[Form, Any]] = {}
    for name, entry in zip(
        ENTRIES, (layout.observation, layout.achieved, layout.desired), strict=True
    ):
        if columns := [x for x in range(entry.start, entry.stop) if not layout.is_image[x]]:
            parts[name] = {"shape": [len(columns)], "dtype": "float64"}, columns
    return parts | {_IMAGE + name: layout.leaves[name][1:] for name in layout.image_shapes}


def _bytes_a_step(layout: Layout) -> int:
    pixels = sum(map(math.prod, layout.image_shapes.values()))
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


def _arrays(content: bytes, path: Path) -> dict[str, Array]:
    with _refusing(path, _NPZ), NpzFile(io.BytesIO(content), allow_pickle=False) as file:
        names = file.files
        for name in set(names) - {*_REQUIRED, *_OPTIONAL}:
            if hint := did_you_mean(name, {*_OPTIONAL} - {*names, "reward"}):
                raise InputError(f"{path} has {name!r}, which her would ignore.{hint}")
        used = [name for name in (*_REQUIRED, *_OPTIONAL) if name in names]
        used += [name for name in names if name.startswith(_IMAGE)]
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


def _checked_shapes(arrays: dict[str, Array], path: Path, layout: Layout) -> tuple[int, int]:
    count, steps = _counts(arrays, path, 2 + len(layout.action_shape))
    shapes = {x: (count, steps + 1, *form["shape"]) for x, (form, _) in _parts_of(layout).items()}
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
