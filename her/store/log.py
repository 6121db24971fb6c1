"""The results in a run folder: the log and the two policies. Only rank 0 writes them."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from her.base.arrays import State
from her.base.errors import InputError, notice
from her.base.files import read_bytes, write_whole
from her.config.settings import BUDGETS, FIELDS
from her.store.folder import BEST_POLICY, LATEST_POLICY, PROGRESS, SUPERSEDED

Row = dict[str, Any]
AddedColumns = dict[str, dict[int, str]]  # the cells that a person has added, by header and epoch

_METRICS = re.compile(
    r"epoch|stage|env_steps|episodes|updates|(train_|start_)?success_rate|success_any"
    r"|mean_return|mean_q|final_distance|info_.*|goal_(moved|unreached)_rate"
    r"|landmarks|detour_rate"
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


class Found(NamedTuple):
    """What a person has made of progress.csv."""

    added: AddedColumns
    holds_more: bool  # than those and her's own rows, so that writing it again would lose some
    last: Mapping[str, float] = dict.fromkeys(BUDGETS, 0)  # the highest count in these columns


class Log:
    """The checkpoint holds all of it, so a resume puts the files back as they were at that time.

    Unless someone adds a column, a row is rendered once, so late epochs cost no more.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.rows: list[Row] = []
        self._policies: dict[str, bytes] = {}
        self._added: AddedColumns = {}
        self._best = 0.0
        self._written = b""
        self._render()

    def add(self, row: Row, policy: bytes) -> None:
        if self._is_changed(PROGRESS, self._written):
            found = self.on_disk()
            self._added = found.added
            if found.holds_more:
                self._set_aside([PROGRESS])
        if self.rows and _stage_of(row) != _stage_of(self.rows[-1]):
            self._end_stage()
        self._policies[LATEST_POLICY] = policy
        if "success_rate" in row and row["success_rate"] >= self._best:
            self._best = row["success_rate"]
            self._policies[BEST_POLICY] = policy
        self.rows.append(row)
        if row.keys() <= set(self._columns):
            self._table += _csv([[row.get(name) for name in self._columns]])
        else:
            self._render()
        self._write()

    @property
    def rows_of_stage(self) -> list[Row]:
        """Those of the latest stage that has any."""
        return [row for row in self.rows if _stage_of(row) == _stage_of(self.rows[-1])]

    def on_disk(self) -> Found:
        if self._is_changed(PROGRESS, self._table):
            return _compare_log(self._folder / PROGRESS, self.rows)
        return Found({}, holds_more=False)

    def rewind(self, found: Found) -> None:
        """Put the files back to the checkpoint, after keeping what that drops or replaces."""
        policies = (LATEST_POLICY, BEST_POLICY)
        replaced = [name for name in policies if self._is_changed(name, self._policies.get(name))]
        self._set_aside([PROGRESS] * found.holds_more + replaced)
        self._added = found.added
        self._write()

    def state_dict(self) -> State:
        policies = {name: np.frombuffer(file, np.uint8) for name, file in self._policies.items()}
        return {"table": np.frombuffer(self._table, np.uint8), "policies": policies}

    def load_state_dict(self, state: State) -> None:
        lines = csv.DictReader(io.StringIO(state["table"].tobytes().decode()))
        self.rows = [{name: _value(cell) for name, cell in line.items() if cell} for line in lines]
        self._policies = {name: file.tobytes() for name, file in state["policies"].items()}
        self._best = max((row.get("success_rate", 0.0) for row in self.rows_of_stage), default=0.0)
        self._render()

    def _end_stage(self) -> None:
        """Its best policy is in its own folder, and may be the best on another task."""
        self._best = 0.0
        self._policies.pop(BEST_POLICY, None)
        self.rows = [{"epoch": row["epoch"], "stage": 1} | row for row in self.rows]
        self._render()

    def _render(self) -> None:
        self._columns = _columns_of(self.rows)
        self._table = table_of(self.rows)

    def _write(self) -> None:
        self._written = table_of(self._annotated()) if self._added else self._table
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
        added = {name: texts for name, texts in self._added.items() if column_key(name) not in own}
        return [
            row | {name: texts.get(epoch) for name, texts in added.items()}
            for epoch, row in enumerate(self.rows, start=1)
        ]

    def _is_changed(self, name: str, content: bytes | None) -> bool:
        path = self._folder / name
        return path.exists() and read_bytes(path) != content

    def _set_aside(self, names: list[str]) -> None:
        if not names:
            return
        kept = self._folder / SUPERSEDED
        kept.mkdir(exist_ok=True)
        number = next(n for n in itertools.count(1) if not any(kept.glob(f"{n}-*")))
        for name in names:
            write_whole(kept / f"{number}-{name}", read_bytes(self._folder / name))
        notice(
            f"Kept {', '.join(names)} as {kept / f'{number}-*'} before writing anew: what was "
            "there had been edited, or was ahead of the checkpoint."
        )


def _stage_of(row: Row) -> int:
    return int(row.get("stage", 1))


def _compare_log(path: Path, rows: Sequence[Row]) -> Found:
    """Compare the file with the rows that her has. In doubt, it holds more."""
    from her.base.tables import column_key, number, read_log  # few runs need pandas

    try:
        cells = read_log(path)
        keyed = cells.rename(columns=column_key)
        numbered = ((number(cell), line) for line, cell in keyed["epoch"].items())
        line_of = {int(epoch): line for epoch, line in numbered if epoch}
    except (InputError, KeyError, ValueError, OverflowError):
        return Found({}, holds_more=True)
    own_columns = {"epoch", "env_steps", *(name for row in rows for name in row)}
    by_line = keyed.to_dict("index")

    def is_unedited(epoch: int, name: str) -> bool:
        cell = by_line[line_of[epoch]].get(column_key(name), "")
        value = rows[epoch - 1].get(name, "")
        return bool(cell == str(value) or number(cell) == value)

    # Under a header on the first line, each of her's epochs is there once, with its values.
    has_each_epoch_once = sorted(line_of) == [*range(1, len(by_line) + 1)]
    is_whole = min(by_line, default=2) == 2 and has_each_epoch_once and len(line_of) == len(rows)
    is_ours = is_whole and all(
        is_unedited(epoch, name) for epoch in line_of for name in own_columns
    )
    added = {
        name: {epoch: cells.at[line, name] for epoch, line in line_of.items()}
        for name in cells.columns[~keyed.columns.isin([*map(column_key, own_columns)])]
    }
    last = {
        name: max(
            (number(by_line[line].get(name, "")) or 0 for line in line_of.values()), default=0
        )
        for name in BUDGETS
    }
    return Found(added, not is_ours, last)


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
