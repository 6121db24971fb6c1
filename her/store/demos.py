"""Demonstrations: a run keeps its own copy of them, in her's format and within a limit on size."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.base.files import read_bytes
from her.envs.episodes import Episode
from her.envs.spaces.layout import GOALS, Layout
from her.envs.task import Task
from her.replay.buffer import RESIDUAL, REWARD, ReplayBuffer
from her.store.logs.array_files import HDF5_SUFFIXES
from her.store.logs.episodes import Logs, has_entry, logs_for
from her.store.logs.formats import read_recording
from her.store.logs.padded import OPTIONAL, Demo, arrays_of
from her.store.logs.recording import GIB, require_within_limit

_FORMAT = 1  # its own, so that converting the same episodes gives the same bytes after an upgrade
_MOST_BYTES = GIB  # as float64: over 3 million steps of FetchPush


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
            f"Demonstrations have a limit of {_MOST_BYTES / GIB:g} GiB, which is {most:,} "
            f"episodes of this task. Record no more than that, not {episodes:,}."
        )


def read_demos(path: Path, task: Task, goal_entries: Sequence[int] | None = None) -> bytes:
    """Demonstrations in her's format, from a file in any format."""
    layout = task.layout
    recording = read_recording(path, layout.leaves, _MOST_BYTES)
    logs = logs_for(task, recording, path, goal_entries)
    is_whole = all(has_entry(recording.episodes[0].observations, goal) for goal in GOALS)
    if recording.is_flattened and is_whole and path.suffix.lower() not in HDF5_SUFFIXES:
        return read_bytes(path)
    padded_rows = len(logs) * (int(logs.lengths.max()) + 1)
    require_within_limit(padded_rows * _bytes_a_step(layout), _MOST_BYTES, path)
    return _pack([*map(logs.demo, range(len(logs)))], layout)


def demos_buffer(
    content: bytes, path: Path, layout: Layout, dtype: Any = np.float32
) -> ReplayBuffer:
    logs = Logs(read_recording(path, layout.leaves, _MOST_BYTES, content), path, layout)
    episodes = [*map(logs.episode, range(len(logs)))]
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
