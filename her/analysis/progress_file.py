"""Reads progress.csv, as her wrote it or as a spreadsheet saved it again."""

import csv
import math
import re
from pathlib import Path

import pandas as pd

from her.base.errors import InputError
from her.base.files import read_text

_COUNTS = ("epoch", "env_steps", "episodes", "updates")
_REQUIRED = (*_COUNTS, "success_rate", "wall_time")
_SHARES = ("success_rate", "success_any", "train_success_rate", "goal_moved_rate")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+")
_LOOKS_NUMERIC = re.compile(r"\W*\d")
_FIX = "Save it with plain numbers, or restore it with `her train --resume`."


def read_progress(path: Path) -> pd.DataFrame:
    """The log, in order of epochs. Where a number could be read in two ways, this raises."""
    header, rows = _read_cells(path)
    # One number that cannot have a thousands separator settles what the comma means.
    decimal_comma = any(
        re.fullmatch(r"[+-]?\d+,\d+%?", cell) and not _MAYBE_THOUSANDS.fullmatch(cell)
        for cells in rows.values()
        for cell in cells
    )
    # The hash, and any column of remarks that someone has added.
    text_columns = {
        name
        for index, name in enumerate(header)
        if name not in _REQUIRED
        and not any(
            _LOOKS_NUMERIC.match(cell) for row in rows.values() for cell in row[index : index + 1]
        )
    }
    records = []
    for line, cells in rows.items():
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under {len(header)} columns. {_FIX}"
            )
        record: dict[str, str | float] = {}
        for name, cell in zip(header, cells, strict=False):
            try:
                record[name] = cell if name in text_columns else _number(name, cell, decimal_comma)
            except ValueError as error:
                if name:
                    where = f"{path}, line {line}: {name} is {cell!r}"
                    raise InputError(f"{where}, which {error}. {_FIX}") from error
        records.append(record)
    table = pd.DataFrame(records, columns=[name for name in header if name])
    if (doubled := table["epoch"].duplicated()).any():
        raise InputError(f"{path} has epoch {table['epoch'][doubled].iloc[0]} twice. {_FIX}")
    return table.sort_values("epoch", ignore_index=True)


def _read_cells(path: Path) -> tuple[list[str], dict[int, list[str]]]:
    """The header, and the rows below it that are not empty, by line number."""
    lines = read_text(path).split("\n")
    start = next((n for n, line in enumerate(lines) if re.search(r"(?i)env.steps", line)), None)
    if start is None:
        raise InputError(f"{path} is no log of her's: it has no column env_steps.")
    delimiter = max(",;\t|", key=lines[start].count)
    try:
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        names, *rows = ([cell.strip() for cell in cells] for cells in reader)
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}.") from error
    header = [re.sub(r"[\s-]+", "_", name.lower()) for name in names]
    while header and not header[-1]:
        header.pop()
    for name in (*_REQUIRED, *filter(None, header)):
        if header.count(name) != 1:
            raise InputError(f"{path} needs one column {name}, and has {header.count(name)}.")
    numbered = enumerate(rows, start=start + 2)
    return header, {line: cells for line, cells in numbered if any(cells) and cells != names}


def _number(name: str, cell: str, decimal_comma: bool) -> float:
    if not cell and name not in _REQUIRED:
        return math.nan
    text = cell.replace("\N{MINUS SIGN}", "-").removesuffix("%").strip()
    could_be_grouped = name in _COUNTS or ("," in text) != decimal_comma
    if could_be_grouped and _MAYBE_THOUSANDS.fullmatch(text):
        raise ValueError("could have a decimal mark or a thousands separator")
    text = text.replace(",", ".") if decimal_comma else text
    if not _NUMBER.fullmatch(text):
        raise ValueError("is not a plain number")
    value = float(f"{text}e-2" if cell.endswith("%") else text)
    if name in _SHARES and not 0 <= value <= 1:
        raise ValueError("is not between 0 and 1")
    if name in _COUNTS and not value.is_integer():
        raise ValueError("is not a whole number")
    return int(value) if name in _COUNTS else value
