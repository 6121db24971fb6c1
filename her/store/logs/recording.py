"""Episodes as a file has them, whatever its format."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.store.archive import SIGNS_OF_DAMAGE

GIB = 2**30
_SIGNS_OF_ANOTHER_FORMAT = (*SIGNS_OF_DAMAGE, pickle.PickleError, AssertionError, ImportError)


class Recorded(NamedTuple):
    """An episode of T steps."""

    observations: Any  # an array, or a nest of them, with T + 1 rows
    actions: Array  # in the environment's units
    rewards: Array | None = None
    dead_end: bool | None = False  # None if it terminated, and the file does not say why


class Recording(NamedTuple):
    episodes: list[Recorded]
    n_bytes: int
    is_flattened: bool = False  # Its arrays are those of her's format, and not the task's entries.
    is_unclipped: bool = False  # Its actions were stored before the environment clipped them.
    spaces: tuple[Any, Any] | None = None  # of observations and actions, if the file states them

    @property
    def n_steps(self) -> int:
        return sum(len(episode.actions) for episode in self.episodes)


def unfit_rows(array: Array, n_axes: int = 1) -> Array:
    """Which places along the first axes hold NaN, or a number that float32 takes for infinite."""
    if array.dtype.kind != "f":
        return np.zeros(array.shape[:n_axes], bool)
    with np.errstate(over="ignore"):
        is_finite = np.isfinite(array.astype(np.float32, copy=False))
    return np.asarray(~is_finite.all(axis=tuple(range(n_axes, array.ndim))))


def require_finite(array: Array, name: str, where: str) -> None:
    for row in np.flatnonzero(unfit_rows(array))[:1]:
        raise InputError(f"{where} has NaN or infinity in row {row} of {name!r}.")


def require_within_limit(size: int, most: int, path: Path) -> None:
    if size > most:
        raise InputError(
            f"{path} holds {size / GIB:,.1f} GiB of episodes, and the limit is {most / GIB:.3g} "
            "GiB. Keep fewer episodes."
        )


@contextmanager
def refusing(path: Path, kind: str) -> Iterator[None]:
    """Turn any sign of a damaged or foreign file into a message that says what was expected."""
    try:
        yield
    except InputError:
        raise
    except _SIGNS_OF_ANOTHER_FORMAT as error:
        raise InputError(f"{path} is not a {kind}: {error}.") from error
