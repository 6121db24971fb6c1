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
_MINARI = "Minari dataset of goals that her can read"
_SIGNS_OF_ANOTHER_FORMAT = (*SIGNS_OF_DAMAGE, pickle.PickleError, AssertionError, ImportError)
Parts = dict[str, tuple[Form, Any]]  # by the name of an array, its form and its columns in a state


def demos_bytes(episodes: Sequence[Episode], layout: Layout) -> bytes:
    demos = []
    for episode in episodes:
        actions = layout.to_env_units(episode.actions)
        demos.append(Demo(episode.states, actions, episode.has_failed, episode.rewards))
    successes = np.array([episode.successes[-1] for episode in episodes])
    return _pack(demos, layout, successes)


def require_room_for(episodes: int, horizon: int, layout: Layout) -> None:
    """Refuse to record more than could be read again."""
    step_bytes = _bytes_a_step(layout) + 8  # with its reward
    episode_bytes = (horizon + 1) * step_bytes + 8 * len(_OPTIONAL)
    most = _MOST_BYTES // episode_bytes
    if episodes > most:
        raise InputError(
            f"Demonstrations have a limit of {_MOST_BYTES / _GIB:g} GiB, which is {most:,} "
            f"episodes of this task. Record no more than that, not {episodes:,}."
        )


def read_demos(path: Path, layout: Layout) -> bytes:
    """Demonstrations in her's format, from a file in it, one of OpenAI Baselines, or Minari."""
    folder = minari_folder(path)
    if folder:
        with _refusing(path, _MINARI):
            return _convert(minari_demos(folder, layout), path, layout)
    content = read_bytes(path)
    with _opened(content, path) as file:
        is_from_baselines = "action" not in file and "obs" in file and "acs" in file
        if not is_from_baselines:
            return content
        _require_within_limit(_unpacked_bytes(file, ["obs", "acs"]), path)
        with _refusing(path, "file of Baselines' demonstrations that her can read"):
            return _convert(baselines_demos(file, layout), path, layout)


def spaces_in(path: Path) -> tuple[Any, Any]:
    """The observation space and the action space of a dataset that comes with no task."""
    folder = minari_folder(path)
    if folder:
        with _refusing(path, _MINARI):
            storage = minari_storage(folder)
            return storage.observation_space, storage.action_space
    content = read_bytes(path)
    arrays = _read_arrays(content, path, _further_entries(content, path))
    return _observation_space_of(arrays), _action_space_of(arrays, path)


def _observation_space_of(arrays: dict[str, Array]) -> spaces.Dict:
    entries: dict[str, Any] = {}
    for name, array in arrays.items():
        if name in ENTRIES:
            entries[name] = spaces.Box(-np.inf, np.inf, array.shape[-1:], np.float64)
        elif name not in ("action", *_OPTIONAL):
            key = name.removeprefix(_IMAGE)
            is_image_of_integers = _IMAGE in name and array.dtype.kind != "f"
            if array.dtype == np.uint8 or is_image_of_integers:
                entries[key] = spaces.Box(0, 255, array.shape[2:], np.uint8)
            else:
                entries[key] = spaces.Box(-np.inf, np.inf, array.shape[2:], np.float64)
    return spaces.Dict(entries)


def _action_space_of(arrays: dict[str, Array], path: Path) -> spaces.Space[Any]:
    """The smallest space that holds every action that was taken."""
    count, steps = _counts(arrays, path)
    lengths = arrays.get("length", np.full(count, steps))
    was_taken = np.arange(steps) < lengths[:, None]
    actions = arrays["action"][was_taken]
    low = actions.min(axis=0)
    high = actions.max(axis=0)
    if actions.dtype.kind == "f":
        return spaces.Box(low, high, dtype=actions.dtype.type)
    return spaces.MultiDiscrete(1 + high - low.astype(int), start=low)


def episodes_in(content: bytes, path: Path, layout: Layout) -> list[Episode]:
    """Read episodes, and check them against the task. Unrecorded rewards are NaN."""
    arrays = _read_arrays(content, path, layout.leaves)
    return _episodes_from(arrays, path, layout)


def _episodes_from(arrays: dict[str, Array], path: Path, layout: Layout) -> list[Episode]:
    parts = _parts_of(layout, arrays)
    count, longest = _checked_shapes(arrays, path, layout, parts)
    lengths = arrays.get("length", np.full(count, longest))
    if not np.isin(lengths, np.arange(1, longest + 1)).all():
        raise InputError(f"In {path}, each length must be a whole number from 1 to {longest}.")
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
            with _refusing(path, "file of episodes for this task"):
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


def demos_buffer(
    content: bytes, path: Path, layout: Layout, dtype: Any = np.float32
) -> ReplayBuffer:
    episodes = episodes_in(content, path, layout)
    longest = max(len(episode) for episode in episodes)
    buffer = ReplayBuffer(layout, len(episodes) * longest, longest, dtype=dtype)
    for episode in episodes:
        has_rewards = not np.isnan(episode.rewards[0])
        notes = {REWARD: episode.rewards, RESIDUAL: 0 * episode.rewards} if has_rewards else {}
        buffer.add(episode.states, episode.actions, dead_end=episode.terminated, notes=notes)
    return buffer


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
    is_reserved = entry in _REQUIRED or entry in _OPTIONAL
    if entry in arrays and not is_reserved and _IMAGE + entry not in arrays:
        return entry
    return _IMAGE + entry


def _bytes_a_step(layout: Layout) -> int:
    numbers = layout.state_size + math.prod(layout.action_shape)
    pixels = sum(math.prod(shape) for shape in layout.image_shapes.values())
    bytes_a_pixel = 1 if layout.has_only_bytes else 8
    return 8 * numbers + bytes_a_pixel * pixels


def _pack(demos: Sequence[Demo], layout: Layout, successes: Array | None = None) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, format=_FORMAT, **_arrays_of(demos, layout, successes))
    return file.getvalue()


def _arrays_of(demos: Sequence[Demo], layout: Layout, successes: Array | None) -> dict[str, Any]:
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


def _convert(demos: Iterable[Demo], path: Path, layout: Layout) -> bytes:
    """Check another library's episodes against the task, and write them in her's format."""
    kept = []
    longest = 0
    for row, demo in enumerate(demos):
        steps = len(demo.actions)
        needed = ((steps + 1, layout.state_size), (steps, *layout.action_shape))
        found = (demo.states.shape, demo.actions.shape)
        if found != needed:
            raise InputError(
                f"In {path}, episode {row} has states (observation and both goals) and actions "
                f"of the shapes {found}. This task needs {needed}."
            )
        longest = max(longest, steps)
        _require_within_limit((row + 1) * (longest + 1) * _bytes_a_step(layout), path)
        if not layout.discrete_actions:  # they were stored before the environment clipped them
            clipped = demo.actions.clip(layout.action_low, layout.action_high)
            demo = demo._replace(actions=clipped)
        kept.append(demo)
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
    """Turn any sign of a damaged or foreign file into a message that says what was expected."""
    try:
        yield
    except InputError:
        raise
    except _SIGNS_OF_ANOTHER_FORMAT as error:
        raise InputError(f"{path} is not a {kind}: {error}.") from error


def _unpacked_bytes(file: NpzFile, names: Iterable[str]) -> int:
    assert file.zip
    return sum(file.zip.getinfo(f"{name}.npy").file_size for name in names)


@contextmanager
def _opened(content: bytes, path: Path) -> Iterator[NpzFile]:
    with (
        _refusing(path, ".npz file of plain arrays"),
        NpzFile(io.BytesIO(content), allow_pickle=False) as file,
    ):
        yield file


def _further_entries(content: bytes, path: Path) -> list[str]:
    """The arrays of numbers that have a row for each state, whatever their names."""
    leading_axes = {}
    with _opened(content, path) as file:
        assert file.zip
        for name in file.files:
            with file.zip.open(f"{name}.npy") as member:
                npy.read_magic(member)
                shape, _, dtype = npy.read_array_header_1_0(member)
            leading_axes[name] = shape[:2] if dtype.kind in "biuf" else ()
    axes_of_states = leading_axes.get("achieved_goal", ())
    if len(axes_of_states) != 2:
        return []
    return [name for name, axes in leading_axes.items() if axes == axes_of_states]


def _read_arrays(content: bytes, path: Path, entries: Collection[str]) -> dict[str, Array]:
    """The arrays that have a meaning in the format, and those of these entries."""
    known = {*_REQUIRED, *_OPTIONAL, *entries}
    with _opened(content, path) as file:
        names = file.files
        _refuse_misspelt_names(names, known, path)
        used = [name for name in names if name in known or name.startswith(_IMAGE)]
        _require_within_limit(_unpacked_bytes(file, used), path)
        arrays = {name: file[name] for name in used}
    if "action" not in arrays:
        raise InputError(f"{path} lacks 'action'. It has {', '.join(names)}.")
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf":
            raise InputError(f"In {path}, {name!r} must hold numbers.")
    if "format" in arrays:
        version = arrays.pop("format").tolist()
        require_known_format({"format": version}, path)
    return arrays


def _refuse_misspelt_names(names: list[str], known: set[str], path: Path) -> None:
    """An unknown array is ignored, unless its name is close to that of a missing optional one."""
    missing = set(_OPTIONAL) - {*names, "reward"}
    for name in set(names) - known:
        hint = did_you_mean(name, missing)
        if hint:
            raise InputError(f"{path} has {name!r}, which her would ignore.{hint}")


def _counts(arrays: dict[str, Array], path: Path, n_axes: int | None = None) -> tuple[int, int]:
    """The number of episodes, and the steps that each has room for."""
    shape = arrays["action"].shape
    has_right_axes = len(shape) == n_axes if n_axes else len(shape) >= 2
    if not has_right_axes or 0 in shape:
        wanted = "(episodes, steps)" if n_axes == 2 else "(episodes, steps, size)"
        raise InputError(f"In {path}, 'action' needs the shape {wanted}, not {shape}.")
    return shape[0], shape[1]


def _checked_shapes(
    arrays: dict[str, Array], path: Path, layout: Layout, parts: Parts
) -> tuple[int, int]:
    """Refuse arrays that do not fit the task or each other. Return what `_counts` does."""
    count, steps = _counts(arrays, path, 2 + len(layout.action_shape))
    needed: dict[str, tuple[int, ...]] = dict.fromkeys(_OPTIONAL, (count,))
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
