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

Rows = dict[int, list[str]]  # The key is the line in the file.

_DELIMITERS = ";\t| ,"  # The comma is last, since beside any other it is a decimal mark.
_INDICES = ("index", "id", "episode", "seed")
_SUMMARIES = ("total", "sum", "mean", "average")
_MAYBE_THOUSANDS = re.compile(r"\s*\W?[1-9]\d{0,2}([.,])\d{3}\s*")
# A seed has no exponent, since a spreadsheet's 1.23457E+09 has lost digits.
_SEED = re.compile(r"\s*[0-9]+(\.0)?\s*")
# This matches a whole comment, but only the # of a header that was written as one.
_COMMENT = re.compile(r"^# (?=.*goal_0)|(^| )#( .*|$)", re.MULTILINE)


def column_key(header: str) -> str:
    """Headers with the same key, such as `Env Steps` and `env_steps`, name the same column."""
    return re.sub(r"[\s-]+", "_", header.lstrip("# ").strip().lower())


def number(cell: str) -> float | None:
    try:
        return float(cell.replace("\N{MINUS SIGN}", "-").replace(",", ".").replace("%", "e-2"))
    except ValueError:
        return None


def read_log(path: Path) -> pd.DataFrame:
    rows = _rows(path, read_text(path))
    cells = _under("env_steps", path, rows)
    if cells is None:
        raise InputError(f"{path} is not a log of her, since it has no column env_steps.")
    return cells


def read_goals(path: Path, width: int) -> tuple[Array, list[int] | None]:
    """The goals, of shape (rows, width), and each row's reset seed if there is a `seed` column."""
    text = _COMMENT.sub("", read_text(path))
    is_one_column = width == 1 and _are_commas_decimal(text)
    rows = _rows(path, text, ";" if is_one_column else _DELIMITERS)
    cells = _under("goal_0", path, rows)
    if cells is None:
        cells = _from_first_numbers(path, rows, width)
    cells = cells.rename(columns=column_key)
    is_summary = cells.map(column_key).isin(_SUMMARIES)
    require(path, cells, ~is_summary, "marks a summary, not a goal")
    goals = as_numbers(path, cells[_goal_columns(path, cells, width)])
    require(path, cells, np.isfinite(goals), "is not a finite number")
    seeds = None
    if "seed" in cells:
        are_seeds = cells[["seed"]].map(_is_seed)
        require(path, cells, are_seeds, "is not a whole number from 0 to 4294967295")
        seeds = [int(float(seed)) for seed in cells["seed"]]
    return goals.to_numpy(copy=True), seeds


def as_numbers(path: Path, cells: pd.DataFrame, counts: Collection[str] = ()) -> pd.DataFrame:
    """An empty cell is NaN. A number that could be read in two ways is an error."""
    are_plain = cells.map(lambda cell: not cell.strip() or number(cell) is not None)
    require(path, cells, are_plain, "is not a plain number")
    marks = cells.map(_ambiguous_mark)
    are_unambiguous = marks == ""
    # One number that cannot have a thousands separator settles which mark is the decimal one.
    unambiguous_text = "".join(cells.to_numpy()[are_unambiguous])
    decimal_mark = "," if "," in unambiguous_text else "."
    may_have_decimals = ~cells.columns.isin(counts)
    are_clear = are_unambiguous | ((marks == decimal_mark) & may_have_decimals)
    require(path, cells, are_clear, "could have a decimal mark or a thousands separator")
    return cells.map(number).astype(float)


def require(path: Path, cells: pd.DataFrame, is_right: pd.DataFrame, fault: str) -> None:
    """Refuse the first cell that is not right, as one "which <fault>"."""
    wrong_cells = np.argwhere(~is_right.to_numpy(bool))
    if len(wrong_cells):
        row, column = wrong_cells[0]
        line = is_right.index[row]
        name = is_right.columns[column]
        raise InputError(f"{path}, line {line}: {name} is {cells.at[line, name]!r}, which {fault}.")


def _are_commas_decimal(text: str) -> bool:
    """Whether every line that has a comma is one number, as 0,5 is."""
    lines = re.findall(".*,.*", text)
    return all(number(line) is not None for line in lines)


def _is_seed(cell: str) -> bool:
    return bool(_SEED.fullmatch(cell)) and float(cell) < 2**32


def _ambiguous_mark(cell: str) -> str:
    """The mark in a number such as 1,234 or 1.234, and "" for any other cell."""
    match = _MAYBE_THOUSANDS.fullmatch(cell)
    return match[1] if match else ""


def _rows(path: Path, text: str, delimiters: str = _DELIMITERS) -> Rows:
    """The rows that are not empty, split where that finds a known header and the most numbers."""

    def merit(delimiter: str) -> tuple[bool, int]:
        rows = _split(text, delimiter, strict=False)
        cells = list(chain.from_iterable(rows.values()))
        has_known_header = any(column_key(cell) in ("env_steps", "goal_0") for cell in cells)
        return has_known_header, _count_numbers(cells)

    try:
        best_delimiter = max(delimiters, key=merit)
        return _split(text, best_delimiter, strict=True)
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}. Check its quotes.") from error


def _split(text: str, delimiter: str, *, strict: bool) -> Rows:
    lines = io.StringIO(text)
    reader = csv.reader(
        lines, delimiter=delimiter, skipinitialspace=delimiter == " ", strict=strict
    )
    rows = {}
    for cells in reader:
        if _has_text(cells):
            rows[reader.line_num] = cells
    return rows


def _has_text(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def _under(key: str, path: Path, rows: Rows) -> pd.DataFrame | None:
    """The cells below the first row that names the key, or None if no row does."""
    for start, header in rows.items():
        if key in map(column_key, header):
            below = {line: cells for line, cells in rows.items() if line > start}
            return _cells(path, header, below)
    return None


def _cells(path: Path, header: list[str], rows: Rows) -> pd.DataFrame:
    """A column with no header is named by its position, and is left out if it is empty."""
    # Files that were joined repeat their header.
    rows = {line: cells for line, cells in rows.items() if cells != header}
    for line, cells in rows.items():
        if _has_text(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: {len(cells)} cells in {len(header)} columns.")
    columns = {}
    for position, name in enumerate(map(str.strip, header)):
        if name and column_key(name) in map(column_key, header[:position]):
            raise InputError(f"{path} has two columns named {name}.")
        column = [cells[position] if position < len(cells) else "" for cells in rows.values()]
        if name:
            columns[name] = column
        elif any(column):
            columns[f"column {position + 1}"] = column
    return pd.DataFrame(columns, list(rows), dtype=object)


def _from_first_numbers(path: Path, rows: Rows, width: int) -> pd.DataFrame:
    """The cells of a file with no goal_0. The row above the first goal may be their header."""
    start = _first_line_of_goals(path, rows, width)
    data = {line: cells for line, cells in rows.items() if line >= start}
    above = [cells for line, cells in rows.items() if line < start]
    header = above[-1] if above else []
    names = [name for name in header if name]
    if len(names) < width:  # It is a title, or there is nothing above.
        n_columns = max(map(len, data.values()))
        return _cells(path, [""] * n_columns, data)
    # A first column with no name is the index that pandas writes.
    return _cells(path, header, data).drop(columns="column 1", errors="ignore")


def _first_line_of_goals(path: Path, rows: Rows, width: int) -> int:
    # Half a goal's numbers are enough, so that a row with a slip is refused and not skipped.
    lines_of_numbers = (line for line in rows if 2 * _count_numbers(rows[line]) >= width)
    start = next(lines_of_numbers, None)
    if start is None:
        raise InputError(f"{path} has no row of {width} plain number(s).")
    # pandas writes 0, 1, 2 as the header of columns that have no names.
    numbered = [str(column) for column in range(width)]
    last_row = rows[max(rows)]
    if rows[start] == numbered and width > 1 and "." in "".join(last_row):
        raise InputError(
            f"{path}, line {start}: {', '.join(numbered)} could be a header or a goal. "
            "Delete the line, or write 0.0 for 0."
        )
    if rows[start] == ["", *numbered]:  # With an index column, it can only be that header.
        return start + 1
    return start


def _goal_columns(path: Path, cells: pd.DataFrame, width: int) -> list[str]:
    """goal_0 and on, or else x, y and z, or else all the columns that hold numbers."""
    names = [name for name in cells if name not in _INDICES and _count_numbers(cells[name])]
    if not names:
        raise InputError(f"{path} has no row of {width} plain number(s).")
    axes = [name for name in "xyz" if name in cells]
    if "goal_0" in cells:
        numbered = cells.filter(regex=r"^goal_\d+$")
        names = sorted(numbered, key=lambda name: int(name.removeprefix("goal_")))
    elif len(axes) >= width:
        names = axes
    if len(names) != width:
        raise InputError(
            f"{path} has {len(names)} column(s) of numbers ({', '.join(names)}), but a goal has "
            f"{width}. Name the goal's columns goal_0 to goal_{width - 1} in a header."
        )
    return names


def _count_numbers(cells: Iterable[str]) -> int:
    return sum(number(cell) is not None for cell in cells)
