"""What a person has made of progress.csv: the columns that they added, and any other edit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from her.base.errors import InputError
from her.base.tables import column_key, number, read_log

Notes = dict[str, dict[int, str]]  # by header, then by epoch


class Found(NamedTuple):
    notes: Notes
    holds_more: bool  # than the notes and her's own rows, so that writing it again would lose some
    last_epoch: float = 0
    last_steps: float = 0


def compare_log(path: Path, rows: Sequence[Mapping[str, Any]]) -> Found:
    """Compare the file with the rows that her has. In doubt, it holds more."""
    try:
        columns = read_log(path)
    except InputError:
        return Found({}, holds_more=True)
    by_key = {column_key(name): cells for name, cells in columns.items()}
    epochs = {line: number(cell) for line, cell in by_key.get("epoch", {}).items()}
    lines = {int(epoch): line for line, epoch in epochs.items() if epoch and epoch.is_integer()}
    # Under a header on the first line, each of her's epochs is there once, with its values.
    is_same = (
        min(epochs, default=2) == 2
        and len(epochs) == len(lines) == len(rows)
        and all(
            _is_same(
                by_key.get(column_key(name), {}).get(lines.get(epoch, 0), ""), row.get(name, "")
            )
            for name in {name for row in rows for name in row}
            for epoch, row in enumerate(rows, start=1)
        )
    )
    own = {"epoch", "env_steps", *(column_key(name) for row in rows for name in row)}
    notes = {
        name: {epoch: cells[line] for epoch, line in lines.items()}
        for name, cells in columns.items()
        if column_key(name) not in own
    }
    steps = [number(by_key["env_steps"][line]) or 0 for line in lines.values()]
    return Found(notes, not is_same, max(lines, default=0), max(steps, default=0))


def _is_same(cell: str, value: object) -> bool:
    return cell == str(value) or number(cell) == value
