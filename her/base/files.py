"""Reading text as people save it, and writing files that are whole or absent."""

import errno
import fcntl
import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from her.base.errors import InputError, warn

PathLike = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def user_path(path: PathLike) -> Path:
    """The path with `~` expanded, which shells do not do after `=` or inside a file."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's form raises on an unknown user)


def output_path(path: PathLike, *suffixes: str) -> Path:
    """Where a result is to go, checked before the work. The suffix guards against a slip."""
    file = user_path(path)
    if file.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {file}: its name must end in {', '.join(suffixes)}.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=file.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from error
    if file.is_dir():
        raise InputError(f"Cannot write {file}: it is a folder.")
    return file


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252, with any kind of line end."""
    from charset_normalizer import from_bytes

    # All bytes must decode, but only one is judged for how natural it looks. With a larger sample,
    # the library takes a short UTF-8 file with a minus sign for Windows-1252.
    reading = from_bytes(
        read_bytes(path),
        cp_isolation=_ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,  # A "coding:" comment may be out of date.
    ).best()
    if reading is None or "\0" in str(reading):
        raise InputError(f"{path} is not text in an encoding that her knows. Save it as UTF-8.")
    return str(reading).replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once all of it is on the disk."""
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
    sync_directory(path.parent)


def write_whole(path: Path, content: bytes) -> None:
    """Replace the file atomically, unless it has this content already."""
    if path.is_file() and path.read_bytes() == content:
        return
    with replacing(path) as file:
        file.write(content)


def try_lock(file: BinaryIO) -> bool:
    """Lock the file until it is closed in every process. False if another holds the lock."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return False
        folder = Path(file.name).parent
        warn(f"{folder} cannot be locked ({error.strerror}). Run one job at a time in it.")
    return True


def sync_directory(path: Path) -> None:
    """Make new names in a directory survive a power cut, where the file system can."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError:
        pass
