"""Flat arrays with a row for each step, as OGBench and D4RL have them."""

from functools import reduce
from typing import Any

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.spaces.layout import ENTRIES
from her.store.logs.array_files import ArrayFile
from her.store.logs.recording import Recorded, Recording, require_finite

ENDS = ("terminals", "timeouts")
_NEXT = "next_"


def flat_recording(file: ArrayFile) -> Recording:
    observed = _names_of_observations(file)
    following = [_NEXT + name for name in observed]
    if not any(name in file.headers for name in following):
        following = []
    for name in {*following, "actions"} - file.headers.keys():
        raise file.lacking(name)
    if not file.headers.keys() & ENDS:
        raise file.lacking("terminals")
    optional = [name for name in (*ENDS, "rewards") if name in file.headers]
    names = [*observed, *following, "actions", *optional]
    _require_equal_lengths(file, names)
    arrays = file.read(names)

    is_last, is_terminal = _ends_in(arrays, file)
    rewards = _column(arrays, "rewards", file) if "rewards" in arrays else None
    if not following:  # These steps have no successor, so they are dropped, whatever they hold.
        for name in arrays.keys() & {"actions", "rewards"}:
            arrays[name][is_last] = 0
    for name, array in arrays.items():
        require_finite(array, name, str(file.path))
    for name in following:
        _require_successors(arrays, name, is_last, file)

    episodes = []
    lasts = np.flatnonzero(is_last)
    for first, last in zip([0, *(lasts[:-1] + 1)], lasts, strict=True):
        steps = slice(first, last + bool(following))
        if steps.start == steps.stop:
            continue
        seen = {name: arrays[name][first : last + 1] for name in observed}
        if following:
            seen = {name: np.append(seen[name], arrays[_NEXT + name][[last]], 0) for name in seen}
        episode = Recorded(
            observations=_nested(seen),
            actions=arrays["actions"][steps],
            rewards=None if rewards is None else rewards[steps],
            dead_end=None if is_terminal[last] else False,
        )
        episodes.append(episode)
    return Recording(episodes, file.size_of(names))


def _names_of_observations(file: ArrayFile) -> list[str]:
    """One array, a group of them, or the entries of a goal task under their own names."""
    names = [name for name in file.headers if name.partition("/")[0] == "observations"]
    names = names or [name for name in ENTRIES if name in file.headers]
    if not names:
        raise file.lacking("observations")
    return names


def _nested(by_name: dict[str, Array]) -> Any:
    nest: dict[str, Any] = {}
    for name, array in by_name.items():
        *groups, key = name.split("/")
        reduce(lambda parent, group: parent.setdefault(group, {}), groups, nest)[key] = array
    return nest.get("observations", nest)


def _require_equal_lengths(file: ArrayFile, names: list[str]) -> None:
    rows = {name: (*file.headers[name].shape, 0)[0] for name in names}
    shortest = min(names, key=rows.__getitem__)
    longest = max(names, key=rows.__getitem__)
    if not rows[longest]:
        raise InputError(f"{file.path} holds no episode.")
    if rows[shortest] < rows[longest]:
        raise InputError(
            f"In {file.path}, {shortest!r} ends before row {rows[shortest]}, and {longest!r} has "
            f"{rows[longest]} rows. Each array needs a row for each step."
        )


def _column(arrays: dict[str, Array], name: str, file: ArrayFile) -> Array:
    array = arrays[name]
    if array.size != len(array):
        raise InputError(f"In {file.path}, {name!r} needs one number a row, not {array.shape[1:]}.")
    return array.reshape(-1)


def _ends_in(arrays: dict[str, Array], file: ArrayFile) -> tuple[Array, Array]:
    """The rows that end an episode, and those that terminate it. Alone, `terminals` only cuts."""
    marks = {name: _column(arrays, name, file) for name in ENDS if name in arrays}
    for name, column in marks.items():
        for row in np.flatnonzero((column != 0) & (column != 1))[:1]:
            raise InputError(
                f"In {file.path}, row {row} of {name!r} is {column[row]}, and not 0 or 1."
            )
    is_last = np.any([*marks.values()], axis=0)
    is_last[-1] = True
    is_terminal = marks["terminals"] != 0 if len(marks) == len(ENDS) else np.zeros_like(is_last)
    return is_last, is_terminal


def _require_successors(
    arrays: dict[str, Array], name: str, is_last: Array, file: ArrayFile
) -> None:
    """Otherwise a step would cross a reset that nothing marks, or the rows are shuffled."""
    observed = name.removeprefix(_NEXT)
    given = arrays[name]
    following = arrays[observed]
    if given.shape != following.shape:
        raise InputError(f"In {file.path}, {name!r} and {observed!r} have different shapes.")
    differs = given[:-1].astype(np.float32, copy=False) != following[1:].astype(np.float32)
    is_broken = differs.any(axis=tuple(range(1, differs.ndim))) & ~is_last[:-1]
    for row in np.flatnonzero(is_broken)[:1]:
        raise InputError(
            f"In {file.path}, row {row} of {name!r} is not row {row + 1} of {observed!r}. Keep the "
            "steps in their order, and mark the last of each episode in 'terminals' or 'timeouts'."
        )
