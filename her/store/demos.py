"""Demonstrations: whole episodes in an .npz file. docs/guides/demos.md describes the format."""

import io
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from her.base.arrays import Array
from her.base.errors import InputError, did_you_mean
from her.base.files import read_bytes
from her.base.versions import require_known_format
from her.envs.episodes import Episode
from her.envs.spaces.layout import ENTRIES, Layout
from her.replay.buffer import RESIDUAL, REWARD, ReplayBuffer
from her.store.archive import SIGNS_OF_DAMAGE
from her.store.foreign_demos import Demo, baselines_demos, minari_demos, minari_folder

_REQUIRED = (*ENTRIES, "action")
_OPTIONAL = ("length", "dead_end", "success", "reward", "format")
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
    numbers = (horizon + 1) * (layout.state_size + layout.action_size + 1) + len(_OPTIONAL)
    if episodes > (most := _MOST_BYTES // (8 * numbers)):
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


def demos_buffer(
    content: bytes, path: Path, layout: Layout, dtype: Any = np.float32
) -> ReplayBuffer:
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
    buffer = ReplayBuffer(layout, count * longest, longest, dtype=dtype)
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
        per_step = {}
        if "reward" in arrays:
            per_step = {REWARD: arrays["reward"][row, :length], RESIDUAL: np.zeros(length)}
            if not np.isfinite(per_step[REWARD]).all():
                raise InputError(f"In {path}, episode {row} has NaN or infinity in a reward.")
        buffer.add(own_states, actions.clip(-1, 1), dead_end=bool(dead_ends[row]), notes=per_step)
    return buffer


def _pack(demos: Sequence[Demo], layout: Layout, **more: Any) -> bytes:
    lengths = [len(one.actions) for one in demos]
    states = np.zeros((len(demos), max(lengths) + 1, layout.state_size))
    actions = np.zeros((len(demos), max(lengths), layout.action_size))
    for row, (one, length) in enumerate(zip(demos, lengths, strict=True)):
        states[row, : length + 1], actions[row, :length] = one.states, one.actions
    if all(one.rewards is not None for one in demos):
        room = max(lengths)
        more["reward"] = [np.pad(np.asarray(x.rewards), (0, room - len(x.actions))) for x in demos]
    file = io.BytesIO()
    np.savez_compressed(
        file,
        format=_FORMAT,
        observation=states[..., layout.observation],
        achieved_goal=states[..., layout.achieved],
        desired_goal=states[..., layout.desired],
        action=actions,
        length=lengths,
        dead_end=[one.dead_end for one in demos],
        **more,
    )
    return file.getvalue()


def _convert(demos: Iterable[Demo], path: Path, layout: Layout) -> bytes:
    kept, longest = [], 0
    for row, one in enumerate(demos):
        steps = len(one.actions)
        needed = (steps + 1, layout.state_size), (steps, layout.action_size)
        if (found := (one.states.shape, one.actions.shape)) != needed:
            raise InputError(
                f"In {path}, episode {row} has states (observation and both goals) and actions "
                f"of the shapes {found}. This task needs {needed}."
            )
        longest = max(longest, steps)
        numbers = (row + 1) * (longest + 1) * (layout.state_size + layout.action_size)
        _require_within_limit(8 * numbers, path)
        # They are stored as the controller gave them, before the environment clipped them.
        kept.append(one._replace(actions=one.actions.clip(layout.action_low, layout.action_high)))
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
        raise InputError(f"{path} is no {kind}: {error}.") from error


def _unpacked_bytes(file: NpzFile, names: Iterable[str]) -> int:
    assert file.zip
    return sum(file.zip.getinfo(f"{name}.npy").file_size for name in names)


def _arrays(content: bytes, path: Path) -> dict[str, Array]:
    with _refusing(path, _NPZ), NpzFile(io.BytesIO(content), allow_pickle=False) as file:
        names = file.files
        if missing := [name for name in _REQUIRED if name not in names]:
            raise InputError(f"{path} lacks {missing[0]!r}. It has {', '.join(names)}.")
        for name in set(names) - {*_REQUIRED, *_OPTIONAL}:
            if hint := did_you_mean(name, {*_OPTIONAL} - {*names, "reward"}):
                raise InputError(f"{path} has {name!r}, which her would ignore.{hint}")
        used = [name for name in (*_REQUIRED, *_OPTIONAL) if name in names]
        _require_within_limit(_unpacked_bytes(file, used), path)
        arrays = {name: file[name] for name in used}
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf":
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
        "reward": (count, steps),
    }
    for name, array in arrays.items():
        if array.shape != (expected := shapes.get(name, (count,))):
            raise InputError(
                f"In {path}, {name!r} has the shape {array.shape}. For this task, {count} "
                f"episode(s) of {steps} step(s) need {expected}."
            )
    return count, steps
