"""A grid of task options, and the success rates on it as a table and as a heat map."""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from her.base.errors import InputError
from her.base.json_arrays import array_as_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INCHES_PER_ROW = 0.45
_INCHES_PER_LETTER = 0.09
_MOST_INCHES = 40


class Sweep:
    """Every combination of some options' values. The last option varies along a row."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        if not values:
            raise InputError("""--sweep names no option. Give one, as in '{"mass": [0.1, 1]}'.""")
        values = {name: _as_a_list(listed) for name, listed in values.items()}
        for name, listed in values.items():
            if not (isinstance(listed, list) and listed):
                raise InputError(
                    f"--sweep needs a list of values for {name!r}, not {json.dumps(listed)}."
                )
            if len(set(map(json.dumps, listed))) < len(listed):
                raise InputError(f"--sweep has a value of {name!r} twice.")
        self.values = dict(values)

    def __len__(self) -> int:
        return math.prod(map(len, self.values.values()))

    def cells(self) -> list[dict[str, Any]]:
        combinations = itertools.product(*self.values.values())
        return [dict(zip(self.values, each, strict=True)) for each in combinations]

    def table(self, rates: Sequence[float]) -> str:
        """The rates of the cells, as aligned text."""
        (row_title, row_labels), (column_title, column_labels) = self._axes()
        lines = [[row_title, *(f"{column_title}={label}" for label in column_labels)]]
        for label, row in zip(row_labels, self._rows(rates), strict=True):
            lines.append([label, *(f"{rate:.3f}" for rate in row)])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)

    def heat_map(self, rates: Sequence[float], title: str) -> "Figure":
        from matplotlib.figure import Figure
        from matplotlib.text import Text

        from her.analysis.plotting import show_as_typed

        (row_title, row_labels), (column_title, column_labels) = self._axes()
        cell_width = _INCHES_PER_LETTER * (2 + max(6, *map(len, column_labels)))
        margin = 2 + _INCHES_PER_LETTER * max(map(len, row_labels))
        width = max(margin + cell_width * len(column_labels), _INCHES_PER_LETTER * len(title))
        height = 1.4 + _INCHES_PER_ROW * len(row_labels)
        size = min(width, _MOST_INCHES), min(height, _MOST_INCHES)
        figure = Figure(figsize=size, layout="constrained")
        axes = figure.subplots()
        rows = self._rows(rates)
        image = axes.imshow(rows, vmin=0, vmax=1, aspect="auto")
        for y, row in enumerate(rows):
            for x, rate in enumerate(row):
                colour = "black" if rate > 0.6 else "white"
                axes.text(x, y, f"{rate:.0%}", ha="center", va="center", color=colour)
        axes.set_xticks(range(len(column_labels)), column_labels)
        axes.set_yticks(range(len(row_labels)), row_labels)
        axes.set(xlabel=column_title, ylabel=row_title)
        figure.suptitle(title, fontsize="medium")
        figure.colorbar(image, label="success rate")
        show_as_typed(figure.findobj(Text))
        return figure

    def _axes(self) -> list[tuple[str, list[str]]]:
        """The title and the labels of the rows, and then those of the columns."""
        *others, last = self.values
        combinations = itertools.product(*(self.values[name] for name in others))
        row_labels = [", ".join(map(text_of, each)) for each in combinations]
        return [(", ".join(others), row_labels), (last, [*map(text_of, self.values[last])])]

    def _rows(self, rates: Sequence[float]) -> list[Sequence[float]]:
        width = len([*self.values.values()][-1])
        return [rates[first : first + width] for first in range(0, len(rates), width)]


def _as_a_list(values: Any) -> Any:
    """Python may give a tuple, a range or an array, and arrays among the values."""
    is_iterable = isinstance(values, tuple | range) or getattr(values, "ndim", 0) > 0
    try:
        return json.loads(json.dumps([*values] if is_iterable else values, default=array_as_json))
    except TypeError as error:
        raise InputError(f"--sweep takes lists of values: {error}") from None


def text_of(value: Any) -> str:
    """An option's value as JSON has it, except that a plain word needs no quotes."""
    is_word = isinstance(value, str) and value.isidentifier()
    return value if is_word else json.dumps(value, ensure_ascii=False)
