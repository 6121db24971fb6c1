"""Learning curves: a panel for each task, and a line for each setting."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from her.analysis.curves import conditions, mean_curve
from her.base.errors import InputError, did_you_mean
from her.base.files import output_path, replacing

_AXIS_LABELS = {
    "env_steps": "environment steps, over all workers",
    "updates": "updates",
    "wall_time": "wall time (s)",
    "success_rate": "test success rate",
}
_LINE_STYLES = ("-", "--", ":", "-.")


class Panel(NamedTuple):
    title: str
    x: str
    y: str
    lines: Mapping[str, pd.DataFrame]  # by label, the runs that make up each


def plot_curves(table: pd.DataFrame, x: str = "env_steps", y: str = "success_rate") -> Figure:
    """Draw the table that `load_runs` gives."""
    numeric = list(table.select_dtypes("number"))
    if y not in numeric:
        raise InputError(f"The logs have no numeric column {y!r}.{did_you_mean(y, numeric)}")
    tasks = table.groupby("env_name")
    return plot_panels([Panel(task, x, y, dict(conditions(runs))) for task, runs in tasks])


def plot_panels(panels: Sequence[Panel]) -> Figure:
    """In rows of 4 where that fills them, so that a grid of settings keeps its shape; else of 3."""
    columns = 4 if len(panels) % 4 == 0 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(5.6 * columns, 4.2 * rows), layout="constrained")
    for number, panel in enumerate(panels, start=1):
        _draw_panel(figure.add_subplot(rows, columns, number), panel)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    kind = output_path(path, ".png", ".pdf", ".svg").suffix.lower().removeprefix(".")
    try:
        # Journals refuse the Type 3 fonts that matplotlib embeds by default.
        with replacing(path) as file, matplotlib.rc_context({"pdf.fonttype": 42}):
            figure.savefig(file, format=kind, dpi=130, bbox_inches="tight")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _draw_panel(axes: Axes, panel: Panel) -> None:
    title, x, y, lines = panel
    for index, (label, runs) in enumerate(lines.items()):
        if len(runs):
            _draw_condition(axes, runs, x, y, label, index)
    axes.set(title=title, xlabel=_AXIS_LABELS.get(x, x), ylabel=_AXIS_LABELS.get(y, y))
    axes.set_xlim(left=0)
    if "success" in y or y.endswith("_rate"):
        axes.set_ylim(-0.02, 1.02)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    has_band = len(axes.collections) > 0
    if axes.lines:
        axes.legend(
            title="line: mean; band: its 95% t interval; faint: each run" if has_band else None,
            fontsize=8,
            title_fontsize=8,
            frameon=False,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.16),
        )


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
        for _, log in runs.groupby("run"):
            axes.plot(log[x], log[y], color=colour, alpha=0.3, linewidth=0.6)
