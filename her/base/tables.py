"""Reads logs and goals, as a program wrote them or as a person or a spreadsheet saved them.

A table of cells holds their text, and its index is the line in the file.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from her.base.arrays import Array
from her.base.errors import InputError
from her.base.files import read_text

Rows = dict[int, list[str]]  # by line

_DELIMITERS = ";\t| ,"  # the comma is last, since beside any other it is a decimal mark
_INDICES, _SUMMARIES = ("index", "id", "episode", "seed"), ("total", "sum", "mean", "average")
_MAYBE_THOUSANDS = re.compile(r"\s*\W?[1-9]\d{0,2}([.,])\d{3}\s*")
_SEED = re.compile(r"\s*[0-9]+(\.0)?\s*")  # a spreadsheet's 1.23457E+09 has lost digits
_COMMENT = re.compile(r"^# (?=.*goal_0)|(^| )#( .*|$)", re.MULTILINE)  # a header loses only its #


def column_key(header: str) -> str:
    """Headers with the same key, such as `Env Steps` and `env_steps`, name the same column."""
    return re.sub(r"[\s-]+", "_", header.lstrip("# ").strip().lower())


def number(cell: str) -> float | None:
    try:
        return float(cell.replace("\N{MINUS SIGN}", "-").replace(",", ".").replace("%", "e-2"))
    except ValueError:
        return None


def read_log(path: Path) -> pd.DataFrame:
    if (cells := _under("env_steps", path, _rows(path, read_text(path)))) is None:
        raise InputError(f"{path} is not a log of her, since it has no column env_steps.")
    return cells


def read_goals(path: Path, width: int) -> tuple[Array, list[int] | None]:
    """The goals, of shape (rows, width), and each row's reset seed if there is a `seed` column."""
    text = _COMMENT.sub("", read_text(path))
    is_one_column = width == 1 and None not in map(number, re.findall(".*,.*", text))
    rows = _rows(path, text, ";" if is_one_column else _DELIMITERS)
    if (cells := _under("goal_0", path, rows)) is None:
        cells = _from_first_numbers(path, rows, width)
    cells = cells.rename(columns=column_key)
    require(path, cells, ~cells.map(column_key).isin(_SUMMARIES), "marks a summary, not a goal")
    goals = as_numbers(path, cells[_goal_columns(path, cells, width)])
    require(path, cells, np.isfinite(goals), "is not a finite number")
    if "seed" not in cells:
        return goals.to_numpy(copy=True), None
    are_seeds = cells[["seed"]].map(lambda one: bool(_SEED.fullmatch(one)) and float(one) < 2**32)
    require(path, cells, are_seeds, "is not a whole number from 0 to 4294967295")
    return goals.to_numpy(copy=True), [int(float(seed)) for seed in cells["seed"]]


def as_numbers(path: Path, cells: pd.DataFrame, counts: Collection[str] = ()) -> pd.DataFrame:
    """An empty cell is NaN. A number that could be read in two ways is an error."""
    are_plain = cells.map(lambda cell: not cell.strip() or number(cell) is not None)
    require(path, cells, are_plain, "is not a plain number")
    marks = cells.map(lambda cell: match[1] if (match := _MAYBE_THOUSANDS.fullmatch(cell)) else "")
    # One number that cannot have a thousands separator settles which mark is the decimal one.
    decimal = "," if "," in "".join(cells.to_numpy()[marks == ""]) else "."
    are_clear = (marks == "") | ((marks == decimal) & ~cells.columns.isin(counts))
    require(path, cells, are_clear, "could have a decimal mark or a thousands separator")
    return cells.map(number).astype(float)


def require(path: Path, cells: pd.DataFrame, is_right: pd.DataFrame, fault: str) -> None:
    """Refuse the first cell that is not right, as one "which <fault>"."""
    for row, column in np.argwhere(~is_right.to_numpy(bool)):
        line, name = is_right.index[row], is_right.columns[column]
        raise InputError(f"{path}, line {line}: {name} is {cells.at[line, name]!r}, which {fault}.")


def _rows(path: Path, text: str, delimiters: str = _DELIMITERS) -> Rows:
    """The rows that are not empty, split where that finds a known header and the most numbers."""

    def split(mark: str, strict: bool = False) -> Rows:
        lines = io.StringIO(text)
        reader = csv.reader(lines, delimiter=mark, skipinitialspace=mark == " ", strict=strict)
        numbered = ((reader.line_num, cells) for cells in reader)
        return {line: cells for line, cells in numbered if any(map(str.strip, cells))}

    def merit(mark: str) -> tuple[bool, int]:
        cells = list(chain(*split(mark).values()))
        return not {"env_steps", "goal_0"}.isdisjoint(map(column_key, cells)), _count_numbers(cells)

    try:
        return split(max(delimiters, key=merit), strict=True)
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}. Check its quotes.") from error


def _under(key: str, path: Path, rows: Rows) -> pd.DataFrame | None:
    """The cells below the first row that names the key, or None if no row does."""
    for start, header in rows.items():
        if key in map(column_key, header):
            return _cells(path, header, {line: rows[line] for line in rows if line > start})
    return None


def _cells(path: Path, header: list[str], rows: Rows) -> pd.DataFrame:
    """A column with no header is named by its position, and is left out if it is empty."""
    rows = {line: cells for line, cells in rows.items() if cells != header}  # of joined files
    for line, cells in rows.items():
        if any(map(str.strip, cells[len(header) :])):
            raise InputError(f"{path}, line {line}: {len(cells)} cells in {len(header)} columns.")
    columns = {}
    for at, name in enumerate(map(str.strip, header)):
        if name and column_key(name) in map(column_key, header[:at]):
            raise InputError(f"{path} has two columns named {name}.")
        column = [cells[at] if at < len(cells) else "" for cells in rows.values()]
        if name or any(column):
            columns[name or f"column {at + 1}"] = column
    return pd.DataFrame(columns, list(rows), dtype=object)


def _from_first_numbers(path: Path, rows: Rows, width: int) -> pd.DataFrame:
    """A row with a slip in it counts as numbers, so that it is refused and not skipped."""
    start = next((line for line in rows if 2 * _count_numbers(rows[line]) >= width), None)
    if start is None:
        raise InputError(f"{path} has no row of {width} plain number(s).")
    numbered = list(map(str, range(width)))
    if rows[start] == numbered and width > 1 and "." in "".join(rows[max(rows)]):
        raise InputError(
            f"{path}, line {start}: {', '.join(numbered)} could be a header or a goal. "
            "Delete the line, or write 0.0 for 0."
        )
    start += rows[start] == ["", *numbered]  # as pandas writes columns that have no names
    data = {line: rows[line] for line in rows if line >= start}
    header = rows.get(max((line for line in rows if line < start), default=0), [])
    if sum(map(bool, header)) < width:  # nothing, or a title
        return _cells(path, [""] * max(map(len, data.values())), data)
    return _cells(path, header, data).drop(columns="column 1", errors="ignore")  # pandas's index


def _goal_columns(path: Path, cells: pd.DataFrame, width: int) -> list[str]:
    """goal_0 and on, or else x, y and z, or else all the columns that hold numbers."""
    names = [name for name in cells if name not in _INDICES and _count_numbers(cells[name])]
    if not names:
        raise InputError(f"{path} has no row of {width} plain number(s).")
    if "goal_0" in cells:
        names = sorted(cells.filter(regex=r"^goal_\d+$"), key=lambda name: int(name[5:]))
    elif len(axes := [name for name in "xyz" if name in cells]) >= width:
        names = axes
    if len(names) != width:
        raise InputError(
            f"{path} has {len(names)} column(s) of numbers ({', '.join(names)}), but a goal has "
            f"{width}. Name the goal's columns goal_0 to goal_{width - 1} in a header."
        )
    return names


def _count_numbers(cells: Iterable[str]) -> int:
    return sum(number(cell) is not None for cell in cells)
