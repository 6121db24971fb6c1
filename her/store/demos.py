"""Demonstrations: whole episodes in an .npz file. The manual describes the format.

This module reads and writes the files, within a limit on their size. `demo_arrays.py` has what
their arrays mean.
"""

import io
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from her.base.arrays import Array
from her.base.errors import InputError, did_you_mean
from her.base.files import read_bytes
from her.base.versions import require_known_format
from her.envs.episodes import Episode
from her.envs.spaces.layout import Layout
from her.replay.buffer import RESIDUAL, REWARD, ReplayBuffer
from her.store.demo_arrays import (
    IMAGE_PREFIX,
    OPTIONAL,
    REQUIRED,
    action_space_of,
    arrays_of,
    episodes_from,
    observation_space_of,
    refusing,
)
from her.store.imported_demos import (
    Demo,
    baselines_demos,
    minari_demos,
    minari_folder,
    minari_storage,
)

_FORMAT = 1  # its own, so that converting the same episodes gives the same bytes after an upgrade
_GIB = 2**30
_MOST_BYTES = _GIB  # as float64: over 3 million steps of FetchPush
_MINARI = "Minari dataset of goals that her can read"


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
    episode_bytes = (horizon + 1) * step_bytes + 8 * len(OPTIONAL)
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
        with refusing(path, _MINARI):
            return _convert(minari_demos(folder, layout), path, layout)
    content = read_bytes(path)
    with _opened(content, path) as file:
        is_from_baselines = "action" not in file and "obs" in file and "acs" in file
        if not is_from_baselines:
            return content
        _require_within_limit(_unpacked_bytes(file, ["obs", "acs"]), path)
        with refusing(path, "file of Baselines' demonstrations that her can read"):
            return _convert(baselines_demos(file, layout), path, layout)


def spaces_in(path: Path) -> tuple[Any, Any]:
    """The observation space and the action space of a dataset that comes with no task."""
    folder = minari_folder(path)
    if folder:
        with refusing(path, _MINARI):
            storage = minari_storage(folder)
            return storage.observation_space, storage.action_space
    content = read_bytes(path)
    arrays = _read_arrays(content, path, _further_entries(content, path))
    return observation_space_of(arrays), action_space_of(arrays, path)


def episodes_in(content: bytes, path: Path, layout: Layout) -> list[Episode]:
    """Read episodes, and check them against the task. Unrecorded rewards are NaN."""
    arrays = _read_arrays(content, path, layout.leaves)
    return episodes_from(arrays, path, layout)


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


def _bytes_a_step(layout: Layout) -> int:
    numbers = layout.state_size + math.prod(layout.action_shape)
    pixels = sum(math.prod(shape) for shape in layout.image_shapes.values())
    bytes_a_pixel = 1 if layout.has_only_bytes else 8
    return 8 * numbers + bytes_a_pixel * pixels


def _pack(demos: Sequence[Demo], layout: Layout, successes: Array | None = None) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, format=_FORMAT, **arrays_of(demos, layout, successes))
    return file.getvalue()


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


def _unpacked_bytes(file: NpzFile, names: Iterable[str]) -> int:
    assert file.zip
    return sum(file.zip.getinfo(f"{name}.npy").file_size for name in names)


@contextmanager
def _opened(content: bytes, path: Path) -> Iterator[NpzFile]:
    with (
        refusing(path, ".npz file of plain arrays"),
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
    known = {*REQUIRED, *OPTIONAL, *entries}
    with _opened(content, path) as file:
        names = file.files
        _refuse_misspelt_names(names, known, path)
        used = [name for name in names if name in known or name.startswith(IMAGE_PREFIX)]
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
    missing = set(OPTIONAL) - {*names, "reward"}
    for name in set(names) - known:
        hint = did_you_mean(name, missing)
        if hint:
            raise InputError(f"{path} has {name!r}, which her would ignore.{hint}")
