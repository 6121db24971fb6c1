"""What a person has made of progress.csv: the columns that they added, and any other edit."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from her.base.errors import InputError
from her.base.files import read_text

Notes = dict[str, dict[int, str]]  # by header, then by epoch


class Found(NamedTuple):
    notes: Notes
    holds_more: bool  # than the notes and her's own rows, so that writing it again would lose some
    last_epoch: float = 0
    last_steps: float = 0


def column_key(header: str) -> str:
    """Headers that `load_runs` reads as the same."""
    return re.sub(r"[\s-]+", "_", header.strip().lower())


def compare_log(path: Path, rows: Sequence[Mapping[str, Any]]) -> Found:
    """Set the file against the rows that her has. In doubt, it holds more."""
    try:
        title, header, body = _table(read_text(path))
    except (InputError, csv.Error):
        return Found({}, holds_more=True)
    keys = list(map(column_key, header))
    own = {column_key(name): name for row in rows for name in row}
    own |= {"epoch": "epoch", "env_steps": "env_steps"}
    own_at = {keys.index(key): name for key, name in own.items() if key in keys}
    holds_more, last_steps = bool(title) or len(own_at) < len(own), 0.0
    by_epoch: dict[int, list[str]] = {}
    for cells in body:
        epoch = _number(cells[keys.index("epoch")])
        if not (epoch and epoch.is_integer() and epoch > 0) or epoch in by_epoch:
            holds_more = True
            continue
        by_epoch[int(epoch)] = cells
        last_steps = max(last_steps, _number(cells[keys.index("env_steps")]) or 0)
        holds_more |= epoch > len(rows) or not all(
            _is_same(cells[at], rows[int(epoch) - 1].get(name, "")) for at, name in own_at.items()
        )
    notes: Notes = {}
    for at, name in enumerate(header):
        texts = {epoch: cells[at] for epoch, cells in by_epoch.items() if cells[at]}
        if at not in own_at and (texts or keys[at]):
            is_named = keys[at] and keys.index(keys[at]) == at
            notes[name if is_named else f"{name} (column {at + 1})".lstrip()] = texts
    holds_more |= len(by_epoch) < len(rows)
    return Found(notes, holds_more, max(by_epoch, default=0), last_steps)


def _table(text: str) -> tuple[list[list[str]], list[str], list[list[str]]]:
    """The rows above the header, the header, and those below it, all equally wide."""
    for delimiter in ",;\t|":
        lines = csv.reader(io.StringIO(text), delimiter=delimiter)
        rows = [cells for cells in lines if any(cells)]
        for at, cells in enumerate(rows):
            if {"epoch", "env_steps"} <= set(map(column_key, cells)):
                width = max(map(len, rows))
                header, *body = (one + [""] * (width - len(one)) for one in rows[at:])
                return rows[:at], header, body
    raise csv.Error("no header")


def _is_same(cell: str, value: object) -> bool:
    return cell == str(value) or _number(cell) == value


def _number(cell: str) -> float | None:
    with suppress(ValueError):
        return float(cell.replace(",", "."))
    return None
