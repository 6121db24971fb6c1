"""What a person has made of progress.csv: the columns that they added, and any other edit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from her.base.errors import InputError
from her.config.settings import BUDGETS

Notes = dict[str, dict[int, str]]  # by header, then by epoch


class Found(NamedTuple):
    notes: Notes
    holds_more: bool  # than the notes and her's own rows, so that writing it again would lose some
    last: Mapping[str, float] = dict.fromkeys(BUDGETS, 0)  # the highest count in these columns


def compare_log(path: Path, rows: Sequence[Mapping[str, Any]]) -> Found:
    """Compare the file with the rows that her has. In doubt, it holds more."""
    from her.base.tables import column_key, number, read_log  # few runs need pandas

    try:
        cells = read_log(path)
        keyed = cells.rename(columns=column_key)
        lines = {int(n): line for line, cell in keyed["epoch"].items() if (n := number(cell))}
    except (InputError, KeyError, ValueError, OverflowError):
        return Found({}, holds_more=True)
    own = {"epoch", "env_steps", *(name for row in rows for name in row)}
    found = keyed.to_dict("index")

    def is_same(epoch: int, name: str) -> bool:
        cell, value = found[lines[epoch]].get(column_key(name), ""), rows[epoch - 1].get(name, "")
        return bool(cell == str(value) or number(cell) == value)

    # Under a header on the first line, each of her's epochs is there once, with its values.
    is_whole = min(found, default=2) == 2 and sorted(lines) == [*range(1, len(found) + 1)]
    is_ours = (
        is_whole and len(lines) == len(rows) and all(is_same(n, x) for n in lines for x in own)
    )
    added = cells.columns[~keyed.columns.isin([*map(column_key, own)])]
    notes = {name: {n: cells.at[line, name] for n, line in lines.items()} for name in added}
    counts = {x: [number(found[line].get(x, "")) or 0 for line in lines.values()] for x in BUDGETS}
    return Found(notes, not is_ours, {name: max(one, default=0) for name, one in counts.items()})
