"""How the tables write their numbers."""

import math
from collections.abc import Iterable, Sequence

import pandas as pd


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [_line(header), "|" + "---|" * len(header)]
    for row in rows:
        blanks = [""] * (len(header) - len(row))
        lines.append(_line([*row, *blanks]))
    return "\n".join(lines)


def listed(values: Iterable[float], form: str) -> str:
    """A value is infinite where a run never reached its level."""
    return ", ".join("-" if math.isinf(value) else format(value, form) for value in values)


def thousands(steps: Iterable[float], digits: int = 3) -> str:
    return listed((count / 1000 for count in steps), f".{digits}g")


def percentages(rates: Iterable[float]) -> str:
    cells = [f"{rate:.0%}" for rate in rates]
    if len(cells) > 1 and len(set(cells)) == 1:
        return f"{cells[0]} on all"
    return ", ".join(cells)


def span(values: Iterable[float], form: str) -> str:
    """The lowest and the highest value, or a single one if they read alike."""
    ordered = sorted(values)
    ends = [format(value, form) for value in ordered[:1] + ordered[-1:]]
    return " to ".join(dict.fromkeys(ends))


def interval(row: pd.Series, measure: str, digits: int) -> str:
    """A measure of a row of `Results.conditions` or `Results.differences`, with its interval."""
    return f"{row[measure]:z.{digits}f} {bounds(row, measure, digits)}"


def bounds(row: pd.Series, measure: str, digits: int) -> str:
    return f"[{row[f'{measure}_low']:z.{digits}f}, {row[f'{measure}_high']:z.{digits}f}]"


def _line(cells: Sequence[object]) -> str:
    return "|" + "".join(f" {cell} |" if cell != "" else " |" for cell in cells)
