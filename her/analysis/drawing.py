"""Draws panels of learning curves. A label has one look in the whole figure, and one legend."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter

from her.analysis.curves import curves_of, mean_curve
from her.analysis.style import Style
from her.base.errors import InputError

_AXIS_LABELS = {
    "env_steps": "environment steps",
    "wall_time": "wall time (s)",
    "success_rate": "evaluation success rate",
}
_BANDS = {"error": "band: ±1 standard error", "range": "band: range of the runs", "none": ""}
_COLOURS, _LINE_STYLES = 10, ("-", "--", ":", "-.")
_LONG_TITLE = 36  # letters, beyond which titles side by side would touch
_OWN_LABEL = re.compile(r"\d (seed|run)s?\)?$")
_LEGEND: dict[str, Any] = {"fontsize": 8, "title_fontsize": 8, "frameon": False}
_INCHES_A_LETTER, _INCHES_A_HANDLE = 0.065, 0.6


class Panel(NamedTuple):
    title: str
    x: str
    y: str
    lines: Mapping[str, pd.DataFrame]  # by condition, the runs that make up each


def known(runs: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    """Only some runs have a plugin's column, and one that diverged has none after that."""
    return runs[np.isfinite(runs[[x, y]]).all(axis=1)]


def can_share_a_legend(panels: Sequence[Panel], style: Style) -> bool:
    """With more labels than colours, each panel has a legend of its own."""
    return len(_labels_in(panels, style)) <= _COLOURS


def draw_panels(
    all_axes: Sequence[Axes], panels: Sequence[Panel], style: Style, figure: Figure | None = None
) -> None:
    """With a figure, the legend is the figure's; without, each axes has one."""
    shared, caption = can_share_a_legend(panels, style), _caption(panels, style)
    taken = max(len(axes.lines) for axes in all_axes)  # the caller's lines have the first colours
    chosen = {style.label_of(name): colour for name, colour in style.colors.items()}
    handles, drawn = {}, defaultdict(list)
    for axes, panel in zip(all_axes, panels, strict=True):
        labels = _labels_in(panels if shared else [panel], style)
        for label, runs in _lines_of(panel, style).items():
            turn, colour = divmod(taken + labels.index(label), _COLOURS)
            line = _draw_line(axes, runs, panel, style, chosen.get(label, f"C{colour}"))
            dashes = _LINE_STYLES[turn % len(_LINE_STYLES)]
            line.set(label=_counted(label, [runs]), linestyle=dashes)
            handles[label] = line
            drawn[label].append(runs)
        _finish(axes, panel)
        if figure is None:
            _axes_legend(axes, caption)
    if figure and handles:
        labels = [label for label in _labels_in(panels, style) if label in handles]
        entries = {_counted(label, drawn[label]): handles[label] for label in labels}
        _figure_legend(figure, entries, caption)


def _labels_in(panels: Sequence[Panel], style: Style) -> list[str]:
    conditions = style.ordered(dict.fromkeys(name for panel in panels for name in panel.lines))
    return list(dict.fromkeys(map(style.label_of, conditions)))


def _lines_of(panel: Panel, style: Style) -> dict[str, pd.DataFrame]:
    lines = {}
    for name in style.ordered(panel.lines):
        if (label := style.label_of(name)) in lines:
            raise InputError(f"Two conditions of one panel have the label {label!r}.")
        lines[label] = known(panel.lines[name], panel.x, panel.y)
    return {label: runs for label, runs in lines.items() if len(runs)}


def _draw_line(axes: Axes, runs: pd.DataFrame, panel: Panel, style: Style, colour: Any) -> Line2D:
    curves = curves_of(runs, panel.x, panel.y, style.smooth)
    mean = mean_curve(curves, style.band)
    (line,) = axes.plot(mean.x, mean.mean, marker="o" if len(mean.x) == 1 else "", color=colour)
    if len(curves) > 1 and style.band != "none":
        axes.fill_between(mean.x, mean.low, mean.high, color=colour, alpha=0.18, linewidth=0)
    if len(curves) > 1 and style.each_run:
        alpha = min(0.3, 3 / len(curves))
        axes.add_collection(LineCollection(curves, color=colour, alpha=alpha, linewidth=0.6))
        axes.autoscale_view()
    return line


def _finish(axes: Axes, panel: Panel) -> None:
    title, x, y, _ = panel
    axes.set(xlabel=_AXIS_LABELS.get(x, x), ylabel=_AXIS_LABELS.get(y, y))
    if not axes.get_title():
        axes.set_title(title, {"fontsize": "small"} if len(title) > _LONG_TITLE else None)
    if axes.get_xscale() == "linear" and axes.dataLim.xmin >= 0:
        axes.set_xlim(left=0, auto=None)  # a later call may widen it
    if re.fullmatch(r"(train_)?success_(rate|any)|goal_(moved|unreached)_rate", y):
        axes.set_ylim(-0.02, 1.02)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    _show_as_typed([axes.title, axes.xaxis.label, axes.yaxis.label])


def _counted(label: str, by_panel: Sequence[pd.DataFrame]) -> str:
    counts = sorted({runs["run"].nunique() for runs in by_panel})
    are_seeds = all(runs["seed"].nunique() == runs["run"].nunique() for runs in by_panel)
    number = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
    counted = f"{number} {'seed' if are_seeds else 'run'}{'s' * (counts[-1] > 1)}"
    return f"{label} ({counted})" if label else counted


def _caption(panels: Sequence[Panel], style: Style) -> str | None:
    parts = [f"smoothed over {style.smooth} epochs"] if style.smooth > 1 else []
    if any(runs["run"].nunique() > 1 for panel in panels for runs in panel.lines.values()):
        parts = ["line: mean", _BANDS[style.band], "faint: each run" * style.each_run, *parts]
    return "; ".join(filter(None, parts)) or None if style.caption else None


def _axes_legend(axes: Axes, caption: str | None) -> None:
    """Left to itself, matplotlib leaves out a label that starts with an underscore."""
    ours = [line for line in axes.lines if _OWN_LABEL.search(str(line.get_label()))]
    if handles := list(dict.fromkeys([*ours, *axes.get_legend_handles_labels()[0]])):
        # The pad is in font sizes, and puts the legend below the ticks and the axis label.
        place: dict[str, Any] = {"bbox_to_anchor": (0.5, 0), "borderaxespad": 4.8}
        legend = axes.legend(handles=handles, title=caption, loc="upper center", **place, **_LEGEND)
        _show_as_typed(legend.get_texts()[: len(ours)])


def _figure_legend(figure: Figure, lines: Mapping[str, Line2D], caption: str | None) -> None:
    widest = _INCHES_A_HANDLE + _INCHES_A_LETTER * max(map(len, lines))
    place: dict[str, Any] = {"ncols": max(1, int(figure.get_figwidth() / widest)), **_LEGEND}
    legend = figure.legend(
        lines.values(), lines, title=caption, loc="outside lower center", **place
    )
    _show_as_typed(legend.get_texts())


def _show_as_typed(texts: Iterable[Text]) -> None:
    """Not as a formula. For a character that a font lacks, matplotlib takes the next family."""
    regular = (font for font in fontManager.ttflist if (font.style, font.weight) == ("normal", 400))
    others = sorted({font.name for font in regular if not font.name.startswith("Last Resort")})
    for text in texts:
        text.set(parse_math=False, usetex=False)
        if not text.get_text().isascii():
            text.set_fontfamily([*text.get_fontfamily(), *others])
