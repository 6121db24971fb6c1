"""Tables of numbers, as a program wrote them or as a person or a spreadsheet saved them again.

A table's cells are text at first, and its index is the line of each row, for the messages.
"""

import io
import math
import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from her.base.arrays import Array
from her.base.errors import InputError
from her.base.files import read_text

_SPACES = r"\s+"
_DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"[+\u2212-]?((\d+[.,]?\d*|[.,]\d+)(e[+\u2212-]?\d{1,4})?\s*%?|nan|inf)", re.I)
_MAYBE_THOUSANDS = re.compile(r"[+\u2212-]?[1-9]\d{0,2}([.,]\d{3})+\s*%?")
# Formatted, as (1 234.5) is, or lost to a spreadsheet's error such as #REF!
_SPOILT_NUMBER = re.compile(r"\W?\d[\d.,'\s]*\W?|#(N/A|\S+[!?])")
_STARTS_WITH_A_NUMBER = re.compile(r"\W*\d")


def read_table(path: Path, known_column: str) -> pd.DataFrame | None:
    """The cells by column, under the line that names the known one. None if no line does."""
    lines = read_text(path).split("\n")
    pattern = re.compile(rf"\b{known_column.replace('_', '.')}\b", re.I)
    mentions = [number for number, line in enumerate(lines) if pattern.search(line)]
    # A title may mention it too, but has fewer delimiters.
    for start in sorted(mentions, key=lambda number: -max(map(lines[number].count, _DELIMITERS))):
        header = lines[start] = lines[start].removeprefix("# ")  # as numpy.savetxt writes it
        delimiter = max(_DELIMITERS, key=header.count)
        cells = _cells(path, lines, start, delimiter if delimiter in header else _SPACES)
        names = [re.sub(r"[\s-]+", "_", name.lower()) for name in cells.iloc[0].dropna()]
        if known_column in names:
            return _under_header(path, cells, names)
    return None


def is_meant_as_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _SPOILT_NUMBER.fullmatch(cell))


def as_numbers(
    path: Path, cells: pd.DataFrame, columns: Sequence[str], counts: Collection[str] = ()
) -> pd.DataFrame:
    """Those columns, with NaN for an empty cell. A number with two readings is an error."""
    # One number that cannot have a thousands separator settles what the comma means.
    decimal_comma = any(
        "," in cell and _NUMBER.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell)
        for cell in cells.to_numpy().flat
    )
    values = np.empty((len(cells), len(columns)))
    for (row, column), cell in np.ndenumerate(cells[list(columns)].to_numpy()):
        name = columns[column]
        try:
            values[row, column] = _number(cell, decimal_comma, is_count=name in counts)
        except ValueError as error:
            raise _bad_cell(path, cells, cells.index[row], name, str(error)) from error
    return pd.DataFrame(values, cells.index, columns)


def require(path: Path, cells: pd.DataFrame, is_right: pd.DataFrame, fault: str) -> None:
    """Refuse the first cell that is not right, as one "which <fault>"."""
    for row, column in np.argwhere(~is_right.to_numpy(bool)):
        raise _bad_cell(path, cells, is_right.index[row], is_right.columns[column], fault)


def read_number_rows(path: Path, width: int) -> Array:
    """Goals, a row each: the columns goal_0, goal_1... if a header names them, or else all."""
    names = [f"goal_{index}" for index in range(width)]
    cells = read_table(path, "goal_0")
    if cells is None:
        cells = _unnamed_rows(path, width).set_axis(names, axis=1)
    found = [name for name in cells if re.fullmatch(r"goal_\d+", name)]
    if sorted(found) != sorted(names):
        raise InputError(f"{path} has {', '.join(found)}, but a goal has {width} number(s).")
    if cells.empty:
        raise InputError(f"{path} has no row of numbers.")
    numbers = as_numbers(path, cells, names)
    require(path, cells, np.isfinite(numbers), "is not a finite number")
    rows: Array = numbers.to_numpy(copy=True)
    return rows


def _cells(path: Path, lines: list[str], start: int, delimiter: str) -> pd.DataFrame:
    """The rows from `start` on that are not empty. Past the end of its row, a cell is NaN."""
    lines = lines[start:]
    widths = np.array([len(re.split(delimiter.replace("|", "[|]"), line)) for line in lines])
    try:
        cells = pd.read_csv(
            io.StringIO("\n".join(lines) + "\n"),
            sep=delimiter,
            names=range(widths.max()),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).to_numpy(object)
    except pd.errors.ParserError as error:
        raise InputError(f"{path} is not valid CSV: {str(error).strip()}.") from error
    heights = [1 + "".join(row).count("\n") for row in cells]  # a quoted cell may hold line ends
    firsts = np.cumsum([0, *heights[:-1]])
    cells = np.vectorize(str.strip, otypes=[object])(cells)
    is_filled = (cells != "").any(axis=1)
    cells[np.arange(cells.shape[1]) > np.add.reduceat(widths - 1, firsts)[:, None]] = np.nan
    return pd.DataFrame(cells, start + 1 + firsts, dtype=object)[is_filled]


def _under_header(path: Path, cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Without the columns that have no name, and the rows that repeat the header."""
    named = {index: name for index, name in enumerate(names) if name}
    if doubled := [name for name in named.values() if names.count(name) > 1]:
        raise InputError(f"{path}, line {cells.index[0]}: two columns are named {doubled[0]}.")
    width, (header, *rows) = max(named) + 1, cells.to_numpy()
    for line, row in zip(cells.index[1:], rows, strict=True):
        present = row[pd.notna(row)]
        if len(present) < width or any(present[width:]):
            raise InputError(f"{path}, line {line}: {len(present)} cells under {width} columns.")
    is_data = (cells.to_numpy()[:, :width] != header[:width]).any(axis=1)
    return cells.loc[is_data, list(named)].rename(columns=named)


def _unnamed_rows(path: Path, width: int) -> pd.DataFrame:
    """The rows from the first that holds numbers. Above it may stand a title and a header."""
    lines = [re.sub(r"(^|\s)#(\s.*|$)", "", line) for line in read_text(path).split("\n")]
    sample = next(filter(_STARTS_WITH_A_NUMBER.match, reversed(lines)), "").strip()
    cells = _cells(path, lines, 0, _delimiter_of(sample, width)).fillna("")
    start = next((n for n, row in enumerate(cells.to_numpy()) if _is_data(row, width)), None)
    if start is None:
        raise InputError(f"{path} has no row of {width} plain number(s).")
    # pandas writes its index under an empty name, and numbers the columns that have none.
    numbered = [str(index) for index in range(width)]
    start += list(cells.iloc[start, : width + 1]) == ["", *numbered] and len(cells) > start + 1
    header, rows = cells.iloc[max(start - 1, 0)], cells.iloc[start:]
    if not header[0] and sum(header != "") == width:
        rows = rows.iloc[:, 1:]
    rows = rows.loc[:, (rows != "").any()]
    for line, row in zip(rows.index, rows.to_numpy(), strict=True):
        if (count := len(np.trim_zeros(row != "", "b"))) != width:
            raise InputError(f"{path}, line {line}: {count} cell(s), but a goal has {width}.")
    if list(rows.iloc[0]) == numbered and re.search(r"\.\d", sample) and width > 1:
        raise InputError(
            f"{path}, line {rows.index[0]}: {', '.join(numbered)} could be a header or a goal. "
            "Delete the line, or write 0.0 for 0."
        )
    axes = [name.lower() for name in header if name]
    return rows.iloc[:, np.argsort(axes)] if sorted(axes) == list("xyz"[:width]) else rows


def _delimiter_of(row: str, width: int) -> str:
    """A comma comes last, since beside any other delimiter it is a decimal mark."""
    for mark in ";|\t":
        if mark in row:
            return mark
    is_spaced = re.search(r"[^,\s]\s+[^,\s%]", row) or "," not in row
    return _SPACES if is_spaced or (width == 1 and _NUMBER.fullmatch(row)) else ","


def _is_data(row: Array, width: int) -> bool:
    """A row with a slip in it counts, so that it is refused and not skipped as a header."""
    cells = row[row != ""]
    numbers = sum(map(is_meant_as_number, cells))
    if len(cells) == width:
        return numbers > 0 or all(map(_STARTS_WITH_A_NUMBER.match, cells))
    return numbers > len(cells) / 2


def _number(cell: str, decimal_comma: bool, *, is_count: bool) -> float:
    if not cell:
        return math.nan
    if (is_count or ("," in cell) != decimal_comma) and _MAYBE_THOUSANDS.fullmatch(cell):
        raise ValueError("could have a decimal mark or a thousands separator")
    if not _NUMBER.fullmatch(cell):
        raise ValueError("is not a plain number")
    text = cell.replace("\N{MINUS SIGN}", "-").replace(",", ".")
    return float(Decimal(text[:-1]) / 100 if text.endswith("%") else text)


def _bad_cell(path: Path, cells: pd.DataFrame, line: int, name: str, fault: str) -> InputError:
    return InputError(f"{path}, line {line}: {name} is {cells.at[line, name]!r}, which {fault}.")
