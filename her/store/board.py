"""The log again, for TensorBoard."""

from collections.abc import Iterable
from pathlib import Path

from tensorboard.summary import Writer

from her.store.folder import TENSORBOARD
from her.store.log import Row


class Board:
    def __init__(self, folder: Path, rows: Iterable[Row]) -> None:
        """It starts afresh from the rows, so that epochs lost in a kill do not show twice."""
        for stale in (folder / TENSORBOARD).glob("events.out.tfevents.*"):
            stale.unlink()
        self._writer = Writer(str(folder / TENSORBOARD))
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        for name, value in row.items():
            if not isinstance(value, str):
                self._writer.add_scalar(name, value, step=row["env_steps"])
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
