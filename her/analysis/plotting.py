"""Learning curves: a panel for each task, and a line for each condition."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from her.analysis.drawing import Panel, can_share_a_legend, draw_panels, known
from her.analysis.labels import conditions
from her.analysis.style import Style
from her.base.errors import InputError, did_you_mean
from her.base.files import output_path, write_whole

_X_COLUMNS = {"steps": "env_steps", "time": "wall_time"}
_EVALUATION = ("success_rate", "success_any", "mean_return", "final_distance", "mean_q")
_NOT_EVALUATED = " Runs with --n-test-rollouts 0 do not log it: plot -y train_success_rate instead."
_PANEL_INCHES, _LONE_PANEL_INCHES = (4.2, 3.1), (5.6, 3.6)
_INCHES_A_LEGEND_LINE = 0.17
_DPI, _MOST_PIXELS_A_SIDE = 130, 30_000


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
    if ax is None:
        from matplotlib import pyplot

        return plot_curves(table, x, y, options, pyplot.figure)
    all_axes = list(np.ravel(np.array(ax, dtype=object)))
    if not all(isinstance(axes, Axes) for axes in all_axes):
        raise InputError(f"ax takes matplotlib's Axes, or a list of them, not {ax!r}.")
    if options.get("size") is not None:
        raise InputError("size is for a new figure. With ax, size the figure that holds it.")
    panels = _panels_of(table, x, y, by_task=len(all_axes) != 1)
    if len(panels) > len(all_axes):
        raise InputError(f"ax has {len(all_axes)} Axes for {len(panels)} tasks. Give 1, or 1 each.")
    draw_panels(all_axes[: len(panels)], panels, _style_for(panels, options))
    return ax


def plot_curves(
    table: pd.DataFrame,
    x: str,
    y: str,
    options: Mapping[str, Any],
    new_figure: Callable[..., Figure] = Figure,
) -> Figure:
    """By default without pyplot, which would look for a screen."""
    panels = _panels_of(table, x, y)
    return plot_panels(panels, _style_for(panels, options), new_figure)


def plot_panels(
    panels: Sequence[Panel], style: Style | None = None, new_figure: Callable[..., Figure] = Figure
) -> Figure:
    """In rows of 4 where that fills them, so that a grid of settings keeps its shape; else of 3."""
    style = style or Style.of({}, ())
    columns = 4 if len(panels) % 4 == 0 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    width, height = _PANEL_INCHES if len(panels) > 1 else _LONE_PANEL_INCHES
    is_shared = can_share_a_legend(panels, style)
    legend = (1 + max(len(panel.lines) for panel in panels)) * _INCHES_A_LEGEND_LINE
    size = (width * columns, height * rows + legend * (1 if is_shared else rows))
    figure = new_figure(figsize=style.size or size, layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    all_axes = [figure.add_subplot(grid[number]) for number in range(len(panels))]
    draw_panels(all_axes, panels, style, figure if is_shared else None)
    return figure


def figure_bytes(figure: Figure, kind: str) -> bytes:
    """At the figure's own size, unless that would cut off a long label."""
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


def _style_for(panels: Sequence[Panel], options: Mapping[str, Any]) -> Style:
    return Style.of(options, dict.fromkeys(name for panel in panels for name in panel.lines))


def _panels_of(table: pd.DataFrame, x: str, y: str, *, by_task: bool = True) -> list[Panel]:
    if not isinstance(table, pd.DataFrame) or not {"run", "env_name", "seed"} <= set(table):
        raise InputError("Give the table of her.load_runs, with its run, env_name and seed.")
    x, numeric = _X_COLUMNS.get(x, x), list(table.select_dtypes("number"))
    for name in (x, y):
        if name not in numeric:
            hint = _NOT_EVALUATED if name in _EVALUATION else did_you_mean(str(name), numeric)
            raise InputError(f"The logs have no numeric column {name!r}.{hint}")
    tasks = {task: runs for task, runs in table.groupby("env_name") if len(known(runs, x, y))}
    if not tasks:
        raise InputError(f"No run in the table has a value of {y}.")
    if not by_task and len(tasks) > 1:
        tasks = {"": table}
    return [Panel(task, x, y, conditions(runs)) for task, runs in tasks.items()]
