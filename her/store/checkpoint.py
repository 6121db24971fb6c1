"""Checkpoints that are whole on every rank or absent: snapshots, and one atomic pointer."""

import json
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from her.base.arrays import State
from her.base.errors import InputError
from her.base.files import read_text, sync_directory, write_whole
from her.base.versions import FORMAT, require_known_format
from her.store.archive import load_state, save_state
from her.store.folder import CHECKPOINT
from her.store.migrations import upgraded_part
from mpi_utils.world import World

_POINTER = "latest.json"
_SNAPSHOT_NAME = re.compile(r"snapshot-[0-9a-f]+")


class Stateful(Protocol):
    def state_dict(self) -> State: ...
    def load_state_dict(self, state: State) -> None: ...


def has_checkpoint(folder: Path) -> bool:
    return (folder / CHECKPOINT / _POINTER).exists()


def save_checkpoint(folder: Path, world: World, parts: Mapping[str, Stateful]) -> Path:
    """Each rank writes the parts that it is given, a file each, into a new snapshot. Collective."""
    root = folder / CHECKPOINT
    # A random name, so that a rank which outlives a killed job cannot write into its successor's.
    snapshot = root / world.broadcast(f"snapshot-{secrets.token_hex(6)}")
    snapshot.mkdir(parents=True, exist_ok=True)
    for name, part in parts.items():
        save_state(snapshot / f"{name}.npz", {"snapshot": snapshot.name, name: part.state_dict()})
    world.wait()
    if world.is_root:
        sync_directory(root)
        pointer = {"format": FORMAT, "snapshot": snapshot.name}
        write_whole(root / _POINTER, json.dumps(pointer).encode() + b"\n")
        drop_unused_snapshots(folder)
    world.wait()
    return snapshot


def load_checkpoint(folder: Path, parts: Mapping[str, Stateful]) -> None:
    for name, part in parts.items():
        state = read_part(folder, name)
        with _blaming(current_snapshot(folder) / f"{name}.npz"):
            part.load_state_dict(state)


def read_part(folder: Path, name: str) -> State:
    snapshot, written_format = _read_pointer(folder)
    path = snapshot / f"{name}.npz"
    state = load_state(path)
    with _blaming(path):
        if state["snapshot"] != snapshot.name:
            raise InputError(f"The checkpoint file {path} belongs to another checkpoint.")
        return upgraded_part(name, state[name], written_format, snapshot)


def drop_checkpoint(folder: Path) -> None:
    (folder / CHECKPOINT / _POINTER).unlink(missing_ok=True)


def drop_unused_snapshots(folder: Path) -> None:
    """Free the space of older snapshots, and of those that a killed job left unfinished."""
    current = current_snapshot(folder)
    for snapshot in current.parent.glob("snapshot-*"):
        if snapshot != current:
            shutil.rmtree(snapshot, ignore_errors=True)


def checkpoint_bytes(folder: Path) -> int:
    """The size of the workers' files, which is about the memory that their buffers take."""
    return sum(path.stat().st_size for path in current_snapshot(folder).glob("worker-*.npz"))


def current_snapshot(folder: Path) -> Path:
    return _read_pointer(folder)[0]


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"The checkpoint file {path} does not fit this run and its task: {error!r}."
        ) from error


def _read_pointer(folder: Path) -> tuple[Path, int]:
    path = folder / CHECKPOINT / _POINTER
    try:
        pointer = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"The checkpoint file {path} is damaged: {error}.") from error
    require_known_format(pointer, path)
    name = pointer.get("snapshot")
    if not (isinstance(name, str) and _SNAPSHOT_NAME.fullmatch(name)):
        raise InputError(f"The checkpoint file {path} is damaged: it names no snapshot.")
    return path.parent / name, pointer["format"]
