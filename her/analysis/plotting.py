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
_BAND_CAPTIONS = {"error": "band: ±1 standard error", "range": "band: range of the runs"}
_COLOURS = 10
_DASHES = ("-", "--", ":", "-.")
_LEGEND: dict[str, Any] = {"fontsize": 8, "title_fontsize": 8, "frameon": False}
# Runs that evaluate at different steps each add their own points to a line.
_MOST_POINTS = 2000
_PLAIN = Style.of({}, ())
_DPI = 130
_MOST_PIXELS_A_SIDE = 30_000


class Panel(NamedTuple):
    title: str
    x: str
    y: str
    lines: Mapping[str, pd.DataFrame]  # The rows of each condition's runs.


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
    colours_taken = max(len(axes.lines) for axes in all_axes)
    labels = [None] * colours_taken + style.labels_of(names_in(panels))
    for axes, panel in zip(all_axes, panels, strict=False):
        lines = _draw_panel(axes, panel, style, labels)
        _legend_below(axes, lines, _caption([panel], style))
    return ax


def panels_of(table: pd.DataFrame, x: str, y: str, *, by_task: bool = True) -> list[Panel]:
    if not isinstance(table, pd.DataFrame) or not {"run", "env_name", "seed"} <= set(table):
        raise InputError("Give the table of her.load_runs, with its run, env_name and seed.")
    x = _X_COLUMNS.get(x, x)
    numeric = list(table.select_dtypes("number"))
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
    """The names of the panels' conditions, once each."""
    names: list[str] = []
    for panel in panels:
        names.extend(panel.lines)
    return list(dict.fromkeys(names))


def plot_panels(
    panels: Sequence[Panel], style: Style = _PLAIN, figure: Figure | None = None
) -> Figure:
    """A label has one colour in all panels. With more labels than colours, each has a legend."""
    labels = style.labels_of(names_in(panels))
    caption = _caption(panels, style)
    shares_legend = len(labels) <= _COLOURS
    rows, columns = _grid_shape(len(panels))
    figure = figure or Figure()  # pyplot would look for a screen.
    size = style.size or _figure_size(panels, shares_legend)
    figure.set(size_inches=size, layout_engine="constrained")

    all_lines: dict[str, Line2D] = {}
    for number, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, number)
        if shares_legend:
            all_lines |= _draw_panel(axes, panel, style, labels)
        else:
            lines = _draw_panel(axes, panel, style, style.labels_of(panel.lines))
            _legend_below(axes, lines, caption)

    if all_lines:
        by_panel = [_rows_by_label(panel, style) for panel in panels]
        entries = {}
        for label in labels:
            if label in all_lines:
                entries[_with_run_count(label, by_panel)] = all_lines[label]
        _shared_legend(figure, entries, caption)
    return figure


def figure_files(figure: Figure, kinds: Iterable[str]) -> dict[str, bytes]:
    """The figure in each format, at its own size unless that would cut off a long label.

    This fixes the figure's layout, which takes longer to work out than the figure does to draw.
    """
    figure.draw_without_rendering()
    figure.set_layout_engine(None)
    content = figure.get_tightbbox()
    fits = min(content.min) >= 0 and (figure.get_size_inches() >= content.max).all()
    dpi = min(_DPI, _MOST_PIXELS_A_SIDE / max(figure.get_size_inches()))
    files = {}
    # Journals refuse the Type 3 fonts that matplotlib embeds by default.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        for kind in kinds:
            file = io.BytesIO()
            figure.savefig(file, format=kind, dpi=dpi, bbox_inches=None if fits else "tight")
            files[kind] = file.getvalue()
    return files


def save_figure(figure: Figure, path: Path) -> None:
    kind = output_path(path, ".png", ".pdf", ".svg").suffix.lower().removeprefix(".")
    try:
        write_whole(path, figure_files(figure, [kind])[kind])
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _grid_shape(n_panels: int) -> tuple[int, int]:
    """Rows hold 4 panels where that fills them, so that a grid of settings keeps its shape."""
    columns = 4 if n_panels % 4 == 0 else min(n_panels, 3)
    return math.ceil(n_panels / columns), columns


def _figure_size(panels: Sequence[Panel], shares_legend: bool) -> tuple[float, float]:
    """The width and the height in inches, with room for the legends."""
    rows, columns = _grid_shape(len(panels))
    most_lines = max(len(panel.lines) for panel in panels)
    legend_height = 0.17 * (1 + most_lines)
    if not shares_legend:
        legend_height *= rows
    if len(panels) == 1:
        return 5.6, 3.6 + legend_height
    return 4.2 * columns, 3.1 * rows + legend_height


def _rows_by_label(panel: Panel, style: Style) -> dict[str, pd.DataFrame]:
    """The rows that can be drawn. A run may lack a plugin's column, or may have diverged."""
    finite = {}
    for name, rows in panel.lines.items():
        label = style.labels.get(name, name)
        if label in finite:
            raise InputError(f"Two conditions of one panel have the label {label!r}.")
        is_finite = np.isfinite(rows[[panel.x, panel.y]]).all(axis=1)
        finite[label] = rows[is_finite]
    return {label: finite[label] for label in style.labels_of(panel.lines) if len(finite[label])}


def _draw_panel(axes: Axes, panel: Panel, style: Style, labels: list[Any]) -> dict[str, Line2D]:
    """A line's place in `labels` gives its colour and its dashes."""
    chosen_colours = {style.labels.get(name, name): colour for name, colour in style.colors.items()}
    by_label = _rows_by_label(panel, style)
    lines = {}
    for label, rows in by_label.items():
        dash_number, colour_number = divmod(labels.index(label), _COLOURS)
        colour = chosen_colours.get(label, f"C{colour_number}")
        dashes = _DASHES[dash_number % len(_DASHES)]
        line = _draw_line(axes, rows, panel.x, panel.y, style, colour)
        line.set(label=_with_run_count(label, [by_label]), linestyle=dashes)
        lines[label] = line
        _mark_stages(axes, rows, panel, colour)
    _format_axes(axes, panel)
    return lines


def _mark_stages(axes: Axes, rows: pd.DataFrame, panel: Panel, colour: Any) -> None:
    """A dotted line where each later stage began, and a ring at its success before any update."""
    if "stage" not in rows:
        return
    ends = rows.groupby(["stage", "run"])[panel.x].max().groupby("stage").mean()
    starts = ends.shift().dropna()
    across = axes.get_xaxis_transform()
    axes.vlines(starts, 0, 1, transform=across, colors=colour, linestyles=":", linewidth=1)
    if panel.y == "success_rate" and "start_success_rate" in rows:
        successes = rows.groupby("stage")["start_success_rate"].mean()[starts.index]
        axes.scatter(starts, successes, facecolors="none", edgecolors=colour)


def _format_axes(axes: Axes, panel: Panel) -> None:
    axes.set_title(axes.get_title() or textwrap.fill(panel.title, 36))
    axes.set(xlabel=_AXIS_LABELS.get(panel.x, panel.x), ylabel=_AXIS_LABELS.get(panel.y, panel.y))
    if re.search(FRACTIONS, panel.y):
        axes.set_ylim(-0.02, 1.02)
    axes.update_datalim([(0, 0)], updatey=False)  # The x axis starts where training did.
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    show_as_typed([axes.title, axes.xaxis.label, axes.yaxis.label])


def _draw_line(axes: Axes, rows: pd.DataFrame, x: str, y: str, style: Style, colour: Any) -> Line2D:
    """The mean over runs, wherever all of them have data. Between epochs, runs are interpolated."""
    by_epoch = rows.sort_values("epoch", kind="stable") if "epoch" in rows else rows
    in_order = by_epoch.sort_values(x, kind="stable")
    curves = [_curve_of(log, x, y, style.smooth) for _, log in in_order.groupby("run")]
    grid = _common_grid(curves, rows[x])
    values = pd.DataFrame([np.interp(grid, curve[:, 0], curve[:, 1]) for curve in curves])
    if len(curves) > 1 and style.band != "none":
        low, high = _band(values, style)
        axes.fill_between(grid, low, high, color=colour, alpha=0.18, linewidth=0)
    if len(curves) > 1 and style.each_run:
        alpha = min(0.3, 3 / len(curves))
        axes.add_collection(LineCollection(curves, color=colour, alpha=alpha, linewidth=0.6))
    marker = "o" if len(grid) == 1 else ""
    return axes.plot(grid, values.mean(), marker=marker, color=colour)[0]


def _common_grid(curves: list[Array], logged_x: pd.Series) -> Array:
    """The places on the x axis that lie within every curve."""
    first = max(curve[0, 0] for curve in curves)
    last = min(curve[-1, 0] for curve in curves)
    grid: Array = np.unique(logged_x[logged_x.between(first, last)])
    if len(grid) > _MOST_POINTS:
        grid = np.linspace(first, last, _MOST_POINTS)
    return grid


def _band(values: pd.DataFrame, style: Style) -> tuple[pd.Series, pd.Series]:
    """The lower and the upper edge of the band, from a table with a row for each run."""
    if style.band == "range":
        return values.min(), values.max()
    mean = values.mean()
    error = values.sem()
    return mean - error, mean + error


def _curve_of(log: pd.DataFrame, x: str, y: str, smooth: int) -> Array:
    """Of several epochs at one `x`, the last counts, as it does in a study's measures."""
    smoothed = log[y].rolling(smooth, min_periods=1, center=True).mean()
    points = np.column_stack([log[x], smoothed])
    is_last = ~log[x].duplicated(keep="last").to_numpy()
    kept: Array = points[is_last]
    return kept


def _with_run_count(label: str, by_panel: Sequence[Mapping[str, pd.DataFrame]]) -> str:
    """A legend's entry, such as "mean (3 runs)", or "mean (3 to 5 runs)" where panels differ."""
    counts = [lines[label]["run"].nunique() for lines in by_panel if label in lines]
    fewest = min(counts)
    most = max(counts)
    number = f"{most}" if fewest == most else f"{fewest} to {most}"
    runs = f"{number} runs" if most > 1 else f"{number} run"
    return f"{label} ({runs})" if label else runs


def _caption(panels: Sequence[Panel], style: Style) -> str | None:
    if not style.caption:
        return None
    parts = []
    if any(_has_several_runs(panel) for panel in panels):
        parts.append("line: mean")
        if style.band != "none":
            parts.append(_BAND_CAPTIONS[style.band])
        if style.each_run:
            parts.append("faint: each run")
    if style.smooth > 1:
        parts.append(f"smoothed over {style.smooth} epochs")
    return "; ".join(parts) or None


def _has_several_runs(panel: Panel) -> bool:
    return any(rows["run"].nunique() > 1 for rows in panel.lines.values())


def _shared_legend(figure: Figure, entries: Mapping[str, Line2D], caption: str | None) -> None:
    entry_inches = 0.6 + 0.065 * max(map(len, entries))
    columns = max(1, int(figure.get_figwidth() / entry_inches))
    legend = figure.legend(
        entries.values(),
        entries.keys(),
        loc="outside lower center",
        title=caption,
        ncols=columns,
        **_LEGEND,
    )
    show_as_typed(legend.get_texts())


def _legend_below(axes: Axes, lines: Mapping[str, Line2D], caption: str | None) -> None:
    """Left to itself, matplotlib would leave out a label that starts with an underscore."""
    labelled, _ = axes.get_legend_handles_labels()
    handles = list(dict.fromkeys([*lines.values(), *labelled]))
    if not handles:
        return
    legend = axes.legend(
        handles=handles,
        loc="upper center",
        title=caption,
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.8,  # This is in font sizes, and clears the ticks and the axis label.
        **_LEGEND,
    )
    # The labels of the user's own lines have no count of runs, and may be meant as formulas.
    our_texts = [text for text in legend.get_texts() if re.search(r"\d runs?\)$", text.get_text())]
    show_as_typed(our_texts)


def show_as_typed(texts: Iterable[Text]) -> None:
    """Turn off formulas, and add fallback fonts for characters that the first font lacks."""
    regular = (font for font in fontManager.ttflist if (font.style, font.weight) == ("normal", 400))
    others = sorted({font.name for font in regular if not font.name.startswith("Last Resort")})
    for text in texts:
        text.set(parse_math=False, usetex=False)
        if not text.get_text().isascii():
            text.set_fontfamily([*text.get_fontfamily(), *others])
