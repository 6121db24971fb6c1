"""Writes a study's report: Markdown to read, CSV to compute with, LaTeX and PDF for a paper."""

import fcntl
import math
from contextlib import suppress
from itertools import product
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from her.analysis.plotting import Panel, figure_bytes, plot_panels
from her.analysis.statistics import ALPHA
from her.base.files import write_whole
from her.study.formats import Escape, csv_table, for_markdown, latex_table, piped_table
from her.study.plan import Study
from her.study.results import SCORES, TO_SOLVE, Results

_TABLES, _FIGURES = ("conditions", "differences", "overall"), ("steps", "updates", "diagnostics")
_FILES = [("runs", "csv"), *product(_TABLES, ("csv", "tex")), *product(_FIGURES, ("png", "pdf"))]
_DIAGNOSTICS = r"^goal_(moved|unreached)_rate$|^(actor|critic)_(grad_norm|step_size|eps_share)$"
_WORDS = {"nan": "-", "inf": "never"}
_INTERQUARTILE_MEAN = (
    "Each is the interquartile mean: that of the middle half of the runs, with the same weight for "
    "each task. Only rows with the same tasks compare."
)
_VALUES = (
    "These are the values that the runs used, with those that were derived, measured or set by a "
    "plugin. A part of a name stands for all conditions that have it."
)


def write_report(results: Results, folder: Path) -> Path:
    files, text = {}, markdown(results)
    if not results.logs.empty:
        files["runs.csv"] = csv_table(results.runs)
        for name in _TABLES:
            if len(table := getattr(results, name)):
                files[f"{name}.csv"] = csv_table(table)
                files[f"{name}.tex"] = latex_table(_readable(table, results.study.measure))
        for name, figure in figures_of(results).items():
            files |= {f"{name}.{kind}": figure_bytes(figure, kind) for kind in ("png", "pdf")}
            text += f"\n![{name}]({name}.png)\n"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("ab") as lock:
        with suppress(OSError):  # where the file system has no locks
            fcntl.flock(lock, fcntl.LOCK_EX)  # jobs of an array may finish at once
        for name, content in {**files, "report.md": text.encode()}.items():
            write_whole(folder / name, content)
        for stale in set(map(".".join, _FILES)) - files.keys():
            (folder / stale).unlink(missing_ok=True)
    return folder / "report.md"


def figures_of(results: Results) -> dict[str, Figure]:
    lines: dict[str, dict[str, pd.DataFrame]] = {}  # by panel
    for one in results.study.conditions:
        if len(rows := results.logs[results.logs["condition"] == one.name]):
            lines.setdefault(one.panel, {})[one.line] = rows
    style = results.study.style
    figures = {
        name: plot_panels([Panel(one, x, "success_rate", lines[one]) for one in lines], style)
        for name, x in (("steps", "env_steps"), ("updates", "updates"))
    }
    if diagnostics := list(results.logs.filter(regex=_DIAGNOSTICS)):
        panels = [Panel(one, "env_steps", y, lines[one]) for one in lines for y in diagnostics]
        figures["diagnostics"] = plot_panels(panels, style.model_copy(update={"size": None}))
    return figures


def markdown(results: Results, escape: Escape = for_markdown) -> str:
    study, statuses = results.study, results.statuses
    parts = [f"# {escape(study.name)}"]
    if len(open_runs := statuses[statuses["status"] != "done"]):
        parts += [
            f"**{len(open_runs)} of {len(statuses)} runs are not done.** A failed run has "
            "diverged, and counts with no success from then on. The others do not count yet.",
            piped_table(open_runs.drop(columns="task"), escape),
        ]
    if untested := [escape(one.name) for one in study.conditions if not one.is_evaluated]:
        parts += [f"With no task to evaluate on, these have no measures: {'; '.join(untested)}."]
    if not results.logs.empty:
        pairing = "paired by seed" if study.is_paired else "unpaired"
        sections = (
            ("Conditions", results.conditions, _measures(results, escape)),
            ("Over tasks", results.overall, _INTERQUARTILE_MEAN),
            (f"Differences, {pairing}", results.differences, _verdicts(study)),
        )
        for title, table, note in (one for one in sections if len(one[1])):
            parts += [f"## {title}", piped_table(_readable(table, study.measure), escape), note]
    if results.differing_values:
        parts += ["## Values that differ", _VALUES]
    for task, table in results.differing_values.items():
        shown = piped_table(table, escape) if len(table) else "The conditions use the same values."
        parts += [f"### {escape(task)}", shown]
    return "\n\n".join(parts) + "\n"


def _measures(results: Results, escape: Escape) -> str:
    study = results.study
    ranges = "; ".join(
        f"{escape(task)} "
        + (f"has no {x} in common" if first > last else f"from {first:,.0f} to {last:,.0f} {x}")
        for (task, x), (first, last) in results.ranges.items()
    )
    levels = [f"{level:.0%} success on {escape(task)}" for task, level in study.levels.items()]
    end = f"{study.budget.amount:,} {study.budget.column}" if study.budget else "the end of a run"
    time = "Time is the fraction of the budget that passed before that, and 1 if all of it did. "
    return (
        f"A run is solved at its first evaluation with {', '.join(levels)}, up to {end}. "
        f"{time if study.measure == 'time' else ''}"
        "Steps, updates and seconds are medians of the time to solve; a run that never got there "
        f"counts as slowest. Final is the success at {end}. An area is the mean success over the "
        f"range that all runs cover: {ranges}. Brackets hold 95% intervals, which allow for an "
        "outcome that no seed has shown, such as a run that never learns."
    )


def _verdicts(study: Study) -> str:
    test = "a paired t test, as are these brackets" if study.is_paired else "a permutation test"
    equal = "the test rules out a shift by the margin of {:g} in each direction (p within margin)"
    if study.measure == "solved":
        test, equal = "Fisher's exact test", "the interval lies within the margin of {:g}"
    return (
        f"The verdict is on {study.measure!r}: no difference if {equal.format(study.margin)}, "
        f"and otherwise higher or lower if p is below {ALPHA}. p is from {test}, "
        f"{'with' if study.is_corrected else 'without'} Holm's correction for the "
        f"{len(study.comparisons)} comparison(s). No test can see a failure that is too rare to "
        "have turned up among the seeds."
    )


def _readable(table: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Numbers as text, each score with its interval. Two scores show only if they decide."""
    shown = table.filter(regex="(?<!_low)(?<!_high)$").astype(object)
    for name in table.filter(SCORES):
        shown[name] = list(map(_interval, table[name], table[f"{name}_low"], table[f"{name}_high"]))
    for name in table.filter(["p", "p_within_margin"]):
        shown[name] = ["-" if math.isnan(p) else f"{p:.2g}" for p in table[name]]
    for name in table.filter(TO_SOLVE):
        shown[name] = [_WORDS.get(text, text) for text in table[name].map("{:,.0f}".format)]
    idle = {"time", "solved"} - {measure}
    if "failed" in table:  # the table of conditions, where solved is a count
        counts = table["solved"].astype(str) + " of " + shown.pop("seeds").astype(str)
        bounds = shown.pop("solved").str.replace(r"^\S+", "", regex=True)
        shown.insert(1, "solved", counts if "solved" in idle else counts + bounds)
        idle.discard("solved")
    shown = shown.drop(columns=list(idle), errors="ignore")
    return shown.rename(columns=lambda name: name.replace("_", " "))


def _interval(mean: float, low: float, high: float) -> str:
    if math.isnan(mean):
        return "-"
    return f"{mean:z.3f}" if math.isnan(low) else f"{mean:z.3f} [{low:z.3f}, {high:z.3f}]"
