"""The log again, for TensorBoard and for Weights & Biases."""

import os
import secrets
from pathlib import Path
from typing import Any, Protocol

from her.base.callers import caller
from her.base.errors import InputError
from her.base.files import read_text, write_whole
from her.config.values import Settings
from her.store.folder import TENSORBOARD, WANDB
from her.store.log import Row


class Board(Protocol):
    def add(self, row: Row) -> None: ...
    def close(self) -> None: ...


class TensorBoard:
    def __init__(self, folder: Path) -> None:
        """It starts afresh, so that epochs lost in a kill do not show twice."""
        from tensorboard.summary import Writer  # an extra

        for stale in (folder / TENSORBOARD).glob("events.out.tfevents.*"):
            stale.unlink()
        self._writer = Writer(str(folder / TENSORBOARD))

    def add(self, row: Row) -> None:
        for name, value in _numbers_in(row).items():
            self._writer.add_scalar(name, value, step=row["env_steps"])
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


class WeightsAndBiases:
    def __init__(self, folder: Path, settings: Settings) -> None:
        """The folder keeps the id, so that all jobs of a run write to one dashboard."""
        import wandb  # an extra

        id_file = folder / WANDB / "id.txt"
        if not id_file.exists():
            id_file.parent.mkdir(exist_ok=True)
            write_whole(id_file, secrets.token_hex(8).encode())
        try:
            self._run = wandb.init(
                project=os.environ.get("WANDB_PROJECT", "her"),
                name=os.environ.get("WANDB_NAME", str(folder)),
                id=read_text(id_file).strip(),
                dir=folder,
                resume="allow",
                reinit="create_new",  # A run of the user's own stays as it is.
                settings=wandb.Settings(console="off", silent=caller().is_quiet),
            )
        except wandb.Error as error:
            raise InputError(
                f"--wandb cannot start: {error} Run `wandb login`, or set WANDB_MODE=offline."
            ) from error
        config: Any = self._run.config
        config.update(settings.by_name(), allow_val_change=True)
        self._run.define_metric("*", step_metric="env_steps")
        self._first_new_epoch = self._run.step  # The server has those before.

    def add(self, row: Row) -> None:
        if row["epoch"] >= self._first_new_epoch:
            self._run.log(_numbers_in(row), step=row["epoch"], commit=True)

    def close(self) -> None:
        self._run.finish()


def open_boards(folder: Path, settings: Settings, rows: list[Row]) -> list[Board]:
    """Those that the settings ask for, with the rows so far."""
    boards: list[Board] = []
    if settings.wandb:
        boards.append(WeightsAndBiases(folder, settings))
    if settings.tensorboard:
        boards.append(TensorBoard(folder))
    for board in boards:
        for row in rows:
            board.add(row)
    return boards


def _numbers_in(row: Row) -> Row:
    return {name: value for name, value in row.items() if not isinstance(value, str)}
