"""Learning curves: a panel for each task, and a line for each condition."""

import io
import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter

from her.analysis.labels import conditions
from her.analysis.loading import FRACTIONS
from her.analysis.style import Style
from her.base.arrays import Array
from her.base.errors import InputError, did_you_mean
from her.base.files import output_path, write_whole

_X_COLUMNS = {"steps": "env_steps", "time": "wall_time"}
_AXIS_LABELS = {
    "env_steps": "environment steps",
    "wall_time": "wall time (s)",
    "success_rate": "evaluation success rate",
}
_NOT_EVALUATED = " Runs with --n-test-rollouts 0 do not log it: plot -y train_success_rate instead."
_COLOURS, _DASHES = 10, ("-", "--", ":", "-.")
_LEGEND: dict[str, Any] = {"fontsize": 8, "title_fontsize": 8, "frameon": False}
_MOST_POINTS = 2000  # of a line, since runs that evaluate at different steps each add their own
_PLAIN = Style.of({}, ())
_DPI, _MOST_PIXELS_A_SIDE = 130, 30_000


class Panel(NamedTuple):
    title: str
    x: str
    y: str
    lines: Mapping[str, pd.DataFrame]  # by condition, the rows of its runs


def plot_runs(
    table: pd.DataFrame,
    x: str = "steps",
    y: str = "success_rate",
    *,
    ax: Axes | Sequence[Axes] | None = None,
    **options: Any,
) -> Any:
    """Draw the table that `load_runs` gives, as `her plot` does. `x` may be any column too.

    `ax` is one Axes for all tasks, or one for each, and is returned. Without it, the result is a
    new pyplot figure. The options are labels, order, colors, size, smooth, band, each_run, caption.
    """
    from matplotlib import pyplot

    all_axes = [] if ax is None else list(np.ravel(np.array(ax, dtype=object)))
    panels = panels_of(table, x, y, by_task=len(all_axes) != 1)
    style = Style.of(options, names_in(panels))
    if ax is None:
        return plot_panels(panels, style, pyplot.figure())
    if len(all_axes) < len(panels) or not all(isinstance(axes, Axes) for axes in all_axes):
        raise InputError(f"ax takes one of matplotlib's Axes, or one for each task, not {ax!r}.")
    if style.size:
        raise InputError("size is for a new figure. With ax, size the figure that holds it.")
    # The lines that are there already have the first colours.
    labels = [None] * max(len(axes.lines) for axes in all_axes) + style.labels_of(names_in(panels))
    for axes, panel in zip(all_axes, panels, strict=False):
        _legend_below(axes, _draw_panel(axes, panel, style, labels), _caption([panel], style))
    return ax


def panels_of(table: pd.DataFrame, x: str, y: str, *, by_task: bool = True) -> list[Panel]:
    if not isinstance(table, pd.DataFrame) or not {"run", "env_name", "seed"} <= set(table):
        raise InputError("Give the table of her.load_runs, with its run, env_name and seed.")
    x, numeric = _X_COLUMNS.get(x, x), list(table.select_dtypes("number"))
    for name in (x, y):
        if name not in numeric:
            hint = _NOT_EVALUATED if name == "success_rate" else did_you_mean(str(name), numeric)
            raise InputError(f"The logs have no numeric column {name!r}.{hint}")
    tasks = {task: rows for task, rows in table.groupby("env_name") if rows[y].notna().any()}
    if not tasks:
        raise InputError(f"No run in the table has a value of {y}.")
    if not by_task and len(tasks) > 1:
        tasks = {"": table}
    return [Panel(task, x, y, conditions(rows)) for task, rows in tasks.items()]


def names_in(panels: Iterable[Panel]) -> list[str]:
    return list(dict.fromkeys(name for panel in panels for name in panel.lines))


def plot_panels(
    panels: Sequence[Panel], style: Style = _PLAIN, figure: Figure | None = None
) -> Figure:
    """A label has one colour in all panels. With more labels than colours, each has a legend."""
    labels, caption = style.labels_of(names_in(panels)), _caption(panels, style)
    is_shared = len(labels) <= _COLOURS
    # Rows of 4 where that fills them, so that a grid of settings keeps its shape.
    columns = 4 if len(panels) % 4 == 0 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    legends = 0.17 * (1 + max(len(one.lines) for one in panels)) * (1 if is_shared else rows)
    width, height = (4.2 * columns, 3.1 * rows) if len(panels) > 1 else (5.6, 3.6)
    figure = figure or Figure()  # without pyplot, which would look for a screen
    figure.set(size_inches=style.size or (width, height + legends), layout_engine="constrained")
    lines: dict[str, Line2D] = {}
    for number, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, number)
        own = _draw_panel(axes, panel, style, labels if is_shared else style.labels_of(panel.lines))
        lines |= own
        if not is_shared:
            _legend_below(axes, own, caption)
    if is_shared and lines:
        by_panel = [_rows_by_label(panel, style) for panel in panels]
        entries = {_counted(one, by_panel): lines[one] for one in labels if one in lines}
        widest = 0.6 + 0.065 * max(map(len, entries))  # in inches
        look = {"title": caption, "ncols": max(1, int(figure.get_figwidth() / widest)), **_LEGEND}
        legend = figure.legend(entries.values(), entries, loc="outside lower center", **look)
        _show_as_typed(legend.get_texts())
    return figure


def figure_bytes(figure: Figure, kind: str) -> bytes:
    """The figure at its own size, unless that would cut off a long label."""
    file, dpi = io.BytesIO(), min(_DPI, _MOST_PIXELS_A_SIDE / max(figure.get_size_inches()))
    # Journals refuse the Type 3 fonts that matplotlib embeds by default.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.draw_without_rendering()
        content = figure.get_tightbbox()
        fits = min(content.min) >= 0 and (figure.get_size_inches() >= content.max).all()
        figure.savefig(file, format=kind, dpi=dpi, bbox_inches=None if fits else "tight")
    return file.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    kind = output_path(path, ".png", ".pdf", ".svg").suffix.lower().removeprefix(".")
    try:
        write_whole(path, figure_bytes(figure, kind))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _rows_by_label(panel: Panel, style: Style) -> dict[str, pd.DataFrame]:
    """Only some runs have a plugin's column, and one that diverged has none after that."""
    found = {}
    for name, rows in panel.lines.items():
        if (label := style.labels.get(name, name)) in found:
            raise InputError(f"Two conditions of one panel have the label {label!r}.")
        found[label] = rows[np.isfinite(rows[[panel.x, panel.y]]).all(axis=1)]
    return {label: found[label] for label in style.labels_of(panel.lines) if len(found[label])}


def _draw_panel(axes: Axes, panel: Panel, style: Style, labels: list[Any]) -> dict[str, Line2D]:
    """A line's place in `labels` gives its colour and its dashes."""
    title, x, y, _ = panel
    colours = {style.labels.get(name, name): colour for name, colour in style.colors.items()}
    lines, by_label = {}, _rows_by_label(panel, style)
    for label, rows in by_label.items():
        turn, place = divmod(labels.index(label), _COLOURS)
        lines[label] = _draw_line(axes, rows, x, y, style, colours.get(label, f"C{place}"))
        lines[label].set(label=_counted(label, [by_label]), linestyle=_DASHES[turn % len(_DASHES)])
    axes.set_title(axes.get_title() or textwrap.fill(title, 36))
    axes.set(xlabel=_AXIS_LABELS.get(x, x), ylabel=_AXIS_LABELS.get(y, y))
    if re.search(FRACTIONS, y):
        axes.set_ylim(-0.02, 1.02)
    axes.update_datalim([(0, 0)], updatey=False)  # a curve starts where training did
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    _show_as_typed([axes.title, axes.xaxis.label, axes.yaxis.label])
    return lines


def _draw_line(axes: Axes, rows: pd.DataFrame, x: str, y: str, style: Style, colour: Any) -> Line2D:
    """The mean over runs, wherever all of them have data. Between epochs, runs are interpolated."""
    by_epoch = rows.sort_values("epoch", kind="stable") if "epoch" in rows else rows
    in_order = by_epoch.sort_values(x, kind="stable")
    curves = [_curve_of(log, x, y, style.smooth) for _, log in in_order.groupby("run")]
    first, last = max(one[0, 0] for one in curves), min(one[-1, 0] for one in curves)
    grid = np.unique(rows[x][rows[x].between(first, last)])
    grid = np.linspace(first, last, _MOST_POINTS) if len(grid) > _MOST_POINTS else grid
    values = pd.DataFrame([np.interp(grid, *one.T) for one in curves])
    mean, error = values.mean(), values.sem()
    if len(curves) > 1 and style.band != "none":
        band = (
            (values.min(), values.max()) if style.band == "range" else (mean - error, mean + error)
        )
        axes.fill_between(grid, *band, color=colour, alpha=0.18, linewidth=0)
    if len(curves) > 1 and style.each_run:
        alpha = min(0.3, 3 / len(curves))
        axes.add_collection(LineCollection(curves, color=colour, alpha=alpha, linewidth=0.6))
    return axes.plot(grid, mean, marker="o" if len(grid) == 1 else "", color=colour)[0]


def _curve_of(log: pd.DataFrame, x: str, y: str, smooth: int) -> Array:
    """Of several epochs at one `x`, the last counts, as it does in a study's measures."""
    points = np.column_stack([log[x], log[y].rolling(smooth, 1, center=True).mean()])
    kept: Array = points[~log[x].duplicated(keep="last").to_numpy()]
    return kept


def _counted(label: str, by_panel: Sequence[Mapping[str, pd.DataFrame]]) -> str:
    counts = [lines[label]["run"].nunique() for lines in by_panel if label in lines]
    number = " to ".join(map(str, sorted({min(counts), max(counts)})))
    runs = f"{number} run{'s' * (max(counts) > 1)}"
    return f"{label} ({runs})" if label else runs


def _caption(panels: Sequence[Panel], style: Style) -> str | None:
    parts = [f"smoothed over {style.smooth} epochs"] if style.smooth > 1 else []
    if any(rows["run"].nunique() > 1 for panel in panels for rows in panel.lines.values()):
        band = {"error": "band: ±1 standard error", "range": "band: range of the runs", "none": ""}
        parts = ["line: mean", band[style.band], "faint: each run" * style.each_run, *parts]
    return "; ".join(filter(None, parts)) or None if style.caption else None


def _legend_below(axes: Axes, own: Mapping[str, Line2D], caption: str | None) -> None:
    """Left to itself, matplotlib would leave out a label that starts with an underscore."""
    if handles := list(dict.fromkeys([*own.values(), *axes.get_legend_handles_labels()[0]])):
        # The pad is in font sizes, and puts the legend below the ticks and the axis label.
        look = {"title": caption, "bbox_to_anchor": (0.5, 0), "borderaxespad": 4.8, **_LEGEND}
        texts = axes.legend(handles=handles, loc="upper center", **look).get_texts()
        _show_as_typed(one for one in texts if re.search(r"\d runs?\)$", one.get_text()))


def _show_as_typed(texts: Iterable[Text]) -> None:
    """Turn off formulas, and add fallback fonts for characters that the first font lacks."""
    regular = (font for font in fontManager.ttflist if (font.style, font.weight) == ("normal", 400))
    others = sorted({font.name for font in regular if not font.name.startswith("Last Resort")})
    for text in texts:
        text.set(parse_math=False, usetex=False)
        if not text.get_text().isascii():
            text.set_fontfamily([*text.get_fontfamily(), *others])
