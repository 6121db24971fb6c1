"""Reads logs and goals, as a program wrote them or as a person or a spreadsheet saved them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable
from itertools import chain
from pathlib import Path

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.base.files import read_text

Rows = dict[int, list[str]]  # by line
Columns = dict[str, dict[int, str]]  # by header, then by line

_DELIMITERS = ";\t| ,"  # the comma is last, since beside any other it is a decimal mark
_INDICES, _SUMMARIES = ("index", "id", "episode"), ("total", "sum", "mean", "average")
_MAYBE_THOUSANDS = re.compile(r"\W?[1-9]\d{0,2}([.,])\d{3}")
_COMMENT = re.compile(r"^# (?=.*goal_0)|(^| )#( .*|$)", re.MULTILINE)  # a header loses only its #


def column_key(header: str) -> str:
    """Headers with the same key, such as `Env Steps` and `env_steps`, name the same column."""
    return re.sub(r"[\s-]+", "_", header.lstrip("# ").strip().lower())


def number(cell: str) -> float | None:
    try:
        return float(cell.replace("\N{MINUS SIGN}", "-").replace(",", ".").replace("%", "e-2"))
    except ValueError:
        return None


def read_log(path: Path) -> Columns:
    if (columns := _under("env_steps", path, _rows(path, read_text(path)))) is None:
        raise InputError(f"{path} is no log of her's: it has no column env_steps.")
    return columns


def read_goals(path: Path, width: int) -> tuple[Array, list[int] | None]:
    """The goals, of shape (rows, width), and each row's reset seed if there is a `seed` column."""
    text = _COMMENT.sub("", read_text(path))
    is_one_column = width == 1 and None not in map(number, re.findall(".*,.*", text))
    rows = _rows(path, text, ";" if is_one_column else _DELIMITERS)
    found = _under("goal_0", path, rows) or _from_first_numbers(path, rows, width)
    columns = {column_key(name): cells for name, cells in found.items()}
    require(path, columns, lambda cell: cell.lower() not in _SUMMARIES, "marks a summary, no goal")
    seeds = columns.pop("seed", None)
    entries = {name: columns[name] for name in _goal_columns(path, columns, width)}
    goals = as_numbers(path, entries)
    require(path, entries, _is_finite, "is not a finite number")
    if seeds is None:
        return goals, None
    require(path, {"seed": seeds}, _is_seed, "is not a whole number from 0 to 4294967295")
    return goals, [int(float(seed)) for seed in seeds.values()]


def as_numbers(path: Path, columns: Columns, counts: Collection[str] = ()) -> Array:
    """A row for each line, with NaN for an empty cell. A number with two readings is an error."""
    require(path, columns, lambda cell: not cell or number(cell) is not None, "is no plain number")
    # One number that cannot have a thousands separator settles which mark is the decimal one.
    cells = (cell.strip() for one in columns.values() for cell in one.values())
    has_commas = any("," in cell and not _MAYBE_THOUSANDS.fullmatch(cell) for cell in cells)

    def is_clear(cell: str) -> bool:
        match = _MAYBE_THOUSANDS.fullmatch(cell)
        return not match or (name not in counts and (match[1] == ",") == has_commas)

    for name, one in columns.items():
        require(path, {name: one}, is_clear, "could have a decimal mark or a thousands separator")
    return np.array([list(map(number, one.values())) for one in columns.values()], float).T


def require(path: Path, columns: Columns, is_right: Callable[[str], object], fault: str) -> None:
    """Refuse the first cell that is not right, as one "which <fault>"."""
    for name, cells in columns.items():
        for line, cell in cells.items():
            if not is_right(cell.strip()):
                raise InputError(f"{path}, line {line}: {name} is {cell!r}, which {fault}.")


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


def _under(key: str, path: Path, rows: Rows) -> Columns | None:
    """The columns below the first row that names the key, or None if no row does."""
    for start, header in rows.items():
        if key in map(column_key, header):
            return _columns(path, header, {line: rows[line] for line in rows if line > start})
    return None


def _columns(path: Path, header: list[str], rows: Rows) -> Columns:
    """A column with no header is named by its position, and is left out if it is empty."""
    rows = {line: cells for line, cells in rows.items() if cells != header}  # of joined files
    for line, cells in rows.items():
        if any(map(str.strip, cells[len(header) :])):
            raise InputError(f"{path}, line {line}: {len(cells)} cells in {len(header)} columns.")
    columns: Columns = {}
    for at, name in enumerate(map(str.strip, header)):
        if name and column_key(name) in map(column_key, header[:at]):
            raise InputError(f"{path} has two columns named {name}.")
        column = {line: cells[at] if at < len(cells) else "" for line, cells in rows.items()}
        if name or any(column.values()):
            columns[name or f"column {at + 1}"] = column
    return columns


def _from_first_numbers(path: Path, rows: Rows, width: int) -> Columns:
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
    above = [rows[line] for line in rows if line < start]
    if not above or sum(map(bool, header := above[-1])) < width:  # nothing, or a title
        return _columns(path, [""] * max(map(len, data.values())), data)
    columns = _columns(path, header, data)
    if not header[0]:  # as pandas writes its index
        columns.pop("column 1", None)
    return columns


def _goal_columns(path: Path, columns: Columns, width: int) -> list[str]:
    """goal_0 and on, or else x, y and z, or else all the columns that hold numbers."""
    names = [name for name in columns if _count_numbers(columns[name].values())]
    names = [name for name in names if name not in _INDICES]
    if not names:
        raise InputError(f"{path} has no row of {width} plain number(s).")
    if "goal_0" in columns:
        names = sorted(name for name in columns if re.fullmatch(r"goal_\d+", name))
        names.sort(key=len)
    elif len(axes := [name for name in "xyz" if name in columns]) >= width:
        names = axes
    if len(names) != width:
        raise InputError(
            f"{path} has {len(names)} column(s) of numbers ({', '.join(names)}), but a goal has "
            f"{width}. Name the goal's columns goal_0 to goal_{width - 1} in a header."
        )
    return names


def _count_numbers(cells: Iterable[str]) -> int:
    return sum(number(cell) is not None for cell in cells)


def _is_finite(cell: str) -> bool:
    return (value := number(cell)) is not None and bool(np.isfinite(value))


def _is_seed(cell: str) -> bool:
    """A spreadsheet's 1.23457E+09 has lost digits, so only plain digits will do."""
    return bool(re.fullmatch(r"[0-9]+(\.0)?", cell)) and float(cell) < 2**32
