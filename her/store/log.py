"""The results in a run folder: the log and the two policies. Only rank 0 writes them."""

import csv
import io
import itertools
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from her.base.arrays import State
from her.base.files import read_bytes, write_whole
from her.base.notices import notice
from her.config.settings import FIELDS
from her.store.folder import BEST_POLICY, LATEST_POLICY, PROGRESS, SUPERSEDED
from her.store.log_edits import Found, Notes, compare_log

Row = dict[str, Any]

_METRICS = re.compile(
    r"epoch|env_steps|episodes|updates|(train_)?success_rate|success_any"
    r"|mean_return|mean_q|final_distance|info_.*|goal_(moved|unreached)_rate"
    r"|(actor|critic)_(loss|grad_norm|step_size|eps_share)|wall_time"
    r"|time_(collect|update|allreduce|eval)"
)


def is_metric(name: str) -> bool:
    """Whether it is one of the columns of numbers that her itself logs."""
    return bool(_METRICS.fullmatch(name))


def is_own_column(name: str) -> bool:
    """Whether her uses the name, in the log or in the table that `load_runs` makes of it."""
    texts = ("run", "ranks", "sources", "condition", "replica_hash")
    return is_metric(name) or name in FIELDS or name in texts


class Log:
    """The checkpoint holds all of it, so a resume puts the files back as they were at that time.

    Unless someone adds a column, a row is rendered once, so late epochs cost no more.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.rows: list[Row] = []
        self._policies: dict[str, bytes] = {}
        self._notes: Notes = {}
        self._best, self._written = 0.0, b""
        self._render()

    def add(self, row: Row, policy: bytes) -> None:
        if self._is_changed(PROGRESS, self._written):
            found = self.on_disk()
            self._notes = found.notes
            if found.holds_more:
                self._set_aside([PROGRESS])
        self._policies[LATEST_POLICY] = policy
        if "success_rate" in row and row["success_rate"] >= self._best:
            self._best, self._policies[BEST_POLICY] = row["success_rate"], policy
        self.rows.append(row)
        if row.keys() <= set(self._columns):
            self._table += _csv([[row.get(name) for name in self._columns]])
        else:
            self._render()
        self._write()

    def on_disk(self) -> Found:
        if self._is_changed(PROGRESS, self._table):
            return compare_log(self._folder / PROGRESS, self.rows)
        return Found({}, holds_more=False)

    def rewind(self, found: Found) -> None:
        """Put the files back to the checkpoint, after keeping what that drops or replaces."""
        policies = (LATEST_POLICY, BEST_POLICY)
        replaced = [name for name in policies if self._is_changed(name, self._policies.get(name))]
        self._set_aside([PROGRESS] * found.holds_more + replaced)
        self._notes = found.notes
        self._write()

    def state_dict(self) -> State:
        policies = {name: np.frombuffer(one, np.uint8) for name, one in self._policies.items()}
        return {"table": np.frombuffer(self._table, np.uint8), "policies": policies}

    def load_state_dict(self, state: State) -> None:
        lines = csv.DictReader(io.StringIO(state["table"].tobytes().decode()))
        self.rows = [{name: _value(cell) for name, cell in one.items() if cell} for one in lines]
        self._policies = {name: one.tobytes() for name, one in state["policies"].items()}
        self._best = max((row.get("success_rate", 0.0) for row in self.rows), default=0.0)
        self._render()

    def _render(self) -> None:
        self._columns, self._table = _columns_of(self.rows), table_of(self.rows)

    def _write(self) -> None:
        self._written = table_of(self._annotated()) if self._notes else self._table
        files = {**self._policies, PROGRESS: self._written} if self.rows else {}
        for name in (LATEST_POLICY, BEST_POLICY, PROGRESS):
            if name in files:
                write_whole(self._folder / name, files[name])
            else:
                (self._folder / name).unlink(missing_ok=True)

    def _annotated(self) -> list[Row]:
        from her.base.tables import column_key

        # A log that was ahead of the checkpoint had columns of her's that were unknown till now.
        own = set(map(column_key, self._columns))
        notes = {name: one for name, one in self._notes.items() if column_key(name) not in own}
        return [
            row | {name: texts.get(epoch) for name, texts in notes.items()}
            for epoch, row in enumerate(self.rows, start=1)
        ]

    def _is_changed(self, name: str, content: bytes | None) -> bool:
        return (path := self._folder / name).exists() and read_bytes(path) != content

    def _set_aside(self, names: list[str]) -> None:
        if not names:
            return
        (kept := self._folder / SUPERSEDED).mkdir(exist_ok=True)
        number = next(n for n in itertools.count(1) if not any(kept.glob(f"{n}-*")))
        for name in names:
            write_whole(kept / f"{number}-{name}", read_bytes(self._folder / name))
        notice(
            f"Kept {', '.join(names)} as {kept / f'{number}-*'} before writing anew: what was "
            "there had been edited, or was ahead of the checkpoint."
        )


def table_of(rows: list[Row]) -> bytes:
    columns = _columns_of(rows)
    return _csv([columns, *(map(row.get, columns) for row in rows)])


def _columns_of(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _csv(lines: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue().encode()


def _value(cell: str) -> int | float | str:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(cell)
    return cell
