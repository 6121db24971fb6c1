"""Learning curves: a panel for each task, and a line for each setting."""

import io
import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter

from her.analysis.curves import mean_curve
from her.analysis.labels import conditions
from her.analysis.lettering import show_as_typed
from her.base.errors import InputError, did_you_mean
from her.base.files import output_path, write_whole

_X_COLUMNS = {"steps": "env_steps", "time": "wall_time"}
_AXIS_LABELS = {
    "env_steps": "environment steps, over all workers",
    "wall_time": "wall time (s)",
    "success_rate": "test success rate",
}
_LINE_STYLES = ("-", "--", ":", "-.")
_OWN_LABEL = re.compile(r"\d (seed|run)s?\)?$")
_PANEL_INCHES = (5.6, 4.2)  # with room for a short legend
_SHORT_LEGEND, _INCHES_A_LEGEND_LINE = 4, 0.17
_DPI, _MOST_PIXELS_A_SIDE = 130, 30_000


class Panel(NamedTuple):
    title: str
    x: str
    y: str
    lines: Mapping[str, pd.DataFrame]  # by label, the runs that make up each


def plot_runs(
    table: pd.DataFrame,
    x: str = "steps",
    y: str = "success_rate",
    *,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Draw the table that `load_runs` gives, as `her plot` does. `x` may be any column too.

    `ax` is one Axes for all tasks, or one for each, and is returned. Without it, the result is a
    new pyplot figure.
    """
    if ax is None:
        from matplotlib import pyplot

        return plot_panels(_panels_of(table, x, y), pyplot.figure)
    all_axes = list(np.ravel(np.array(ax, dtype=object)))
    if not all(isinstance(axes, Axes) for axes in all_axes):
        raise InputError(f"ax takes matplotlib's Axes, or a list of them, not {ax!r}.")
    panels = _panels_of(table, x, y, by_task=len(all_axes) != 1)
    if len(panels) > len(all_axes):
        raise InputError(f"ax has {len(all_axes)} Axes for {len(panels)} tasks. Give 1, or 1 each.")
    _draw_panels(all_axes[: len(panels)], panels)
    return ax


def plot_curves(table: pd.DataFrame, x: str = "steps", y: str = "success_rate") -> Figure:
    """The same figure without pyplot, which would look for a screen."""
    return plot_panels(_panels_of(table, x, y))


def plot_panels(panels: Sequence[Panel], new_figure: Callable[..., Figure] = Figure) -> Figure:
    """In rows of 4 where that fills them, so that a grid of settings keeps its shape; else of 3."""
    columns = 4 if len(panels) % 4 == 0 else min(len(panels), 3)
    rows, (width, height) = math.ceil(len(panels) / columns), _PANEL_INCHES
    longest_legend = max(len(panel.lines) for panel in panels)
    height += max(0, longest_legend - _SHORT_LEGEND) * _INCHES_A_LEGEND_LINE
    figure = new_figure(figsize=(width * columns, height * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    _draw_panels([figure.add_subplot(grid[number]) for number in range(len(panels))], panels)
    return figure


def figure_bytes(figure: Figure, kind: str) -> bytes:
    file, dpi = io.BytesIO(), min(_DPI, _MOST_PIXELS_A_SIDE / max(figure.get_size_inches()))
    # Journals refuse the Type 3 fonts that matplotlib embeds by default.
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # said when it was drawn
        figure.savefig(file, format=kind, dpi=dpi, bbox_inches="tight")
    return file.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    kind = output_path(path, ".png", ".pdf", ".svg").suffix.lower().removeprefix(".")
    try:
        write_whole(path, figure_bytes(figure, kind))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _panels_of(table: pd.DataFrame, x: str, y: str, *, by_task: bool = True) -> list[Panel]:
    if not isinstance(table, pd.DataFrame) or not {"run", "env_name", "seed"} <= set(table):
        raise InputError("Give the table of her.load_runs, with its run, env_name and seed.")
    x, numeric = _X_COLUMNS.get(x, x), list(table.select_dtypes("number"))
    for name in (x, y):
        if name not in numeric:
            hint = did_you_mean(str(name), numeric)
            raise InputError(f"The logs have no numeric column {name!r}.{hint}")
    tasks = {task: runs for task, runs in table.groupby("env_name") if len(_known(runs, x, y))}
    if not tasks:
        raise InputError(f"No run in the table has a value of {y}.")
    if not by_task and len(tasks) > 1:
        tasks = {"": table}
    return [Panel(task, x, y, conditions(runs)) for task, runs in tasks.items()]


def _known(runs: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    """Only some runs have a plugin's column, and one that diverged has none after that."""
    return runs[np.isfinite(runs[[x, y]]).all(axis=1)]


def _draw_panels(all_axes: Sequence[Axes], panels: Sequence[Panel]) -> None:
    texts = []
    for axes, panel in zip(all_axes, panels, strict=True):
        _draw_panel(axes, panel)
        texts += [axes.title, axes.xaxis.label, axes.yaxis.label, *_add_legend(axes)]
    show_as_typed(texts)


def _draw_panel(axes: Axes, panel: Panel) -> None:
    title, x, y, lines = panel
    # The caller's axes may have lines already, whose colours are taken.
    for index, (label, runs) in enumerate(lines.items(), start=len(axes.lines)):
        if len(known := _known(runs, x, y)):
            _draw_condition(axes, known, x, y, label, index)
    axes.set(xlabel=_AXIS_LABELS.get(x, x), ylabel=_AXIS_LABELS.get(y, y))
    axes.set_title(axes.get_title() or title)
    if axes.get_xscale() == "linear" and axes.dataLim.xmin >= 0:
        axes.set_xlim(left=0, auto=None)  # a later call may widen it
    if re.fullmatch(r"(train_)?success_(rate|any)|goal_(moved|unreached)_rate", y):
        axes.set_ylim(-0.02, 1.02)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_condition(axes: Axes, runs: pd.DataFrame, x: str, y: str, label: str, index: int) -> None:
    colour, style = f"C{index % 10}", _LINE_STYLES[index // 10 % len(_LINE_STYLES)]
    curve, count = mean_curve(runs, x, y), runs["run"].nunique()
    noun = "seed" if runs["seed"].nunique() == count else "run"
    counted = f"{count} {noun}{'s' if count > 1 else ''}"
    axes.plot(
        curve.x,
        curve.mean,
        style,
        color=colour,
        marker="o" if len(curve.x) == 1 else "",
        label=f"{label} ({counted})" if label else counted,
    )
    if count > 1:
        low, high = curve.mean - curve.half_width, curve.mean + curve.half_width
        axes.fill_between(curve.x, low, high, color=colour, alpha=0.15, linewidth=0)
        each = [log.to_numpy() for _, log in runs[[x, y]].groupby(runs["run"].to_numpy())]
        axes.add_collection(LineCollection(each, color=colour, alpha=0.3, linewidth=0.6))
        axes.autoscale_view()


def _add_legend(axes: Axes) -> list[Text]:
    """Left to itself, matplotlib leaves out a label that starts with an underscore."""
    labelled = [line for line in axes.lines if _OWN_LABEL.search(str(line.get_label()))]
    handles = list(dict.fromkeys([*labelled, *axes.get_legend_handles_labels()[0]]))
    if not handles:
        return []
    has_band = any(isinstance(one, LineCollection) for one in axes.collections)
    legend = axes.legend(
        handles,
        [""] * len(handles),
        title="line: mean; band: its 95% t interval; faint: each run" if has_band else None,
        fontsize=8,
        title_fontsize=8,
        frameon=False,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.8,  # in its font's sizes: below the ticks and the axis's label
    )
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set_text(handle.get_label())
    return legend.get_texts()[: len(labelled)]
