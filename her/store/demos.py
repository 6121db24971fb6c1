"""Demonstrations: whole episodes in an .npz file. docs/demos.md describes the format."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError, did_you_mean
from her.base.versions import FORMAT, require_known_format
from her.envs.episodes import Episode
from her.envs.layout import ENTRIES, Layout
from her.replay.buffer import ReplayBuffer

_REQUIRED = (*ENTRIES, "action")
_OPTIONAL = ("length", "dead_end", "success", "format")
_ROUNDING = 1e-5  # by which an action may cross its bounds


def demos_bytes(episodes: Sequence[Episode], layout: Layout) -> bytes:
    longest = max(map(len, episodes))
    states = np.zeros((len(episodes), longest + 1, layout.state_size))
    actions = np.zeros((len(episodes), longest, layout.action_size))
    for row, episode in enumerate(episodes):
        states[row, : len(episode) + 1] = episode.states
        actions[row, : len(episode)] = layout.to_env_units(episode.actions)
    file = io.BytesIO()
    np.savez_compressed(
        file,
        format=FORMAT,
        observation=states[..., layout.observation],
        achieved_goal=states[..., layout.achieved],
        desired_goal=states[..., layout.desired],
        action=actions,
        length=[len(one) for one in episodes],
        success=[one.successes[-1] for one in episodes],
        dead_end=[one.terminated and not one.successes[-1] for one in episodes],
    )
    return file.getvalue()


def demos_buffer(content: bytes, path: Path, layout: Layout) -> ReplayBuffer:
    """The file's episodes, checked against the task. `path` is for the messages."""
    arrays = _arrays(content, path)
    count, longest = _checked_shapes(arrays, path, layout)
    lengths = arrays.get("length", np.full(count, longest))
    if not np.isin(lengths, np.arange(1, longest + 1)).all():
        raise InputError(f"In {path}, each length must be a whole number from 1 to {longest}.")
    dead_ends = arrays.get("dead_end", np.zeros(count))
    if not np.isin(dead_ends, (0, 1)).all():
        raise InputError(f"In {path}, each dead_end must be true or false, or 1 or 0.")
    states = np.concatenate([arrays[entry] for entry in ENTRIES], axis=-1)
    buffer = ReplayBuffer(layout, count * longest, longest)
    for row, length in enumerate(lengths.astype(int)):
        own_states = states[row, : length + 1]
        actions = layout.from_env_units(arrays["action"][row, :length])
        if not (np.abs(own_states) <= np.finfo(np.float32).max).all():
            raise InputError(f"In {path}, episode {row} has NaN or infinity in a state.")
        if not (np.abs(actions) <= 1 + _ROUNDING).all():
            raise InputError(
                f"In {path}, episode {row} has an action that is NaN or outside the task's bounds. "
                "Clip the actions as the environment does."
            )
        buffer.add(own_states, actions.clip(-1, 1), dead_end=bool(dead_ends[row]), infos=None)
    return buffer


def _arrays(content: bytes, path: Path) -> dict[str, Array]:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as file:
            names = list(file)
            if missing := [name for name in _REQUIRED if name not in names]:
                raise InputError(f"{path} lacks {missing[0]!r}. It has {', '.join(names)}.")
            for name in set(names) - {*_REQUIRED, *_OPTIONAL}:
                if hint := did_you_mean(name, set(_OPTIONAL) - set(names)):
                    raise InputError(f"{path} has {name!r}, which her would ignore.{hint}")
            arrays = {name: file[name] for name in (*_REQUIRED, *_OPTIONAL) if name in names}
    except InputError:
        raise
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is no .npz file of plain arrays: {error}.") from error
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
            raise InputError(f"In {path}, {name!r} must hold numbers.")
    if "format" in arrays:
        require_known_format({"format": arrays.pop("format").tolist()}, path)
    return arrays


def _checked_shapes(arrays: dict[str, Array], path: Path, layout: Layout) -> tuple[int, int]:
    """The number of episodes, and the steps that each has room for."""
    if arrays["action"].ndim != 3 or not arrays["action"].size:
        shape = arrays["action"].shape
        raise InputError(
            f"In {path}, 'action' needs the shape (episodes, steps, size), not {shape}."
        )
    count, steps, _ = arrays["action"].shape
    shapes = {
        "observation": (count, steps + 1, layout.observation_size),
        "achieved_goal": (count, steps + 1, layout.goal_size),
        "desired_goal": (count, steps + 1, layout.goal_size),
        "action": (count, steps, layout.action_size),
    }
    for name, array in arrays.items():
        if array.shape != (expected := shapes.get(name, (count,))):
            raise InputError(
                f"In {path}, {name!r} has the shape {array.shape}. For this task, {count} "
                f"episode(s) of {steps} step(s) need {expected}."
            )
    return count, steps
