"""The earlier stages of a run. Each is a run folder of its own, in `stages/`."""

import shutil
from pathlib import Path

from her.base.files import read_bytes, write_whole
from her.store.checkpoint import current_snapshot
from her.store.folder import (
    BEST_POLICY,
    CHECKPOINT,
    DEMOS,
    LATEST_POLICY,
    MANIFEST,
    PROGRESS,
    STAGES,
    lock,
)
from her.store.manifest import read_manifest


def folder_of_stage(folder: Path, number: int) -> Path:
    return folder / STAGES / str(number)


def archive_stage(folder: Path, number: int, *, with_checkpoint: bool) -> dict[str, object]:
    """Copy the stage that ends, and return the facts for the manifest of the next."""
    archive = folder_of_stage(folder, number)
    shutil.rmtree(archive, ignore_errors=True)  # A killed job may have left a part of it.
    archive.mkdir(parents=True)
    if with_checkpoint:
        shutil.copytree(folder / CHECKPOINT, archive / CHECKPOINT)
    for name in (PROGRESS, LATEST_POLICY, BEST_POLICY, DEMOS, MANIFEST):
        if (folder / name).exists():
            write_whole(archive / name, read_bytes(folder / name))
    return {"stage": number + 1, "last_snapshot_before": current_snapshot(folder).name}


def undo_an_unsaved_stage(folder: Path) -> None:
    """Go back to the stage before, if a job was killed between a manifest and its checkpoint."""
    if not _is_unsaved(folder):
        return
    with lock(folder):
        if not _is_unsaved(folder):  # The job was alive, and has saved it by now.
            return
        archive = folder_of_stage(folder, read_manifest(folder)[1]["stage"] - 1)
        for name in (DEMOS, MANIFEST):
            if (archive / name).exists():
                write_whole(folder / name, read_bytes(archive / name))
        shutil.rmtree(archive)


def _is_unsaved(folder: Path) -> bool:
    if not ((folder / STAGES).is_dir() and (folder / CHECKPOINT).is_dir()):
        return False
    _, facts = read_manifest(folder)
    return facts.get("last_snapshot_before") == current_snapshot(folder).name
