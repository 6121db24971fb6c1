"""Writes a study's report: Markdown to read, CSV to compute with, LaTeX and PDF for a paper."""

import fcntl
import math
from contextlib import suppress
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from her.analysis.plotting import Panel, figure_files, plot_panels
from her.analysis.statistics import ALPHA
from her.base.files import write_whole
from her.study.formats import Escape, csv_table, for_markdown, latex_table, piped_table
from her.study.plan import Study
from her.study.results import SCORES, TO_SOLVE, Results

_TABLES = ("conditions", "differences", "overall")
_FIGURES = ("steps", "updates", "diagnostics")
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
    text = markdown(results)
    files: dict[str, bytes] = {}
    if not results.logs.empty:
        files |= _table_files(results)
        for name, figure in figures_of(results).items():
            for kind, content in figure_files(figure, ("png", "pdf")).items():
                files[f"{name}.{kind}"] = content
            text += f"\n![{name}]({name}.png)\n"
    files["report.md"] = text.encode()
    _replace_report(folder, files)
    return folder / "report.md"


def _table_files(results: Results) -> dict[str, bytes]:
    files = {"runs.csv": csv_table(results.runs)}
    for name in _TABLES:
        table = getattr(results, name)
        if len(table):
            files[f"{name}.csv"] = csv_table(table)
            files[f"{name}.tex"] = latex_table(_readable(table, results.study.measure))
    return files


def _replace_report(folder: Path, files: dict[str, bytes]) -> None:
    """Write the files, and delete those that only an earlier report had."""
    possible_files = {"runs.csv"}
    for name in _TABLES:
        possible_files |= {f"{name}.csv", f"{name}.tex"}
    for name in _FIGURES:
        possible_files |= {f"{name}.png", f"{name}.pdf"}

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("ab") as lock:
        # Jobs of an array may finish at once. Some file systems have no locks.
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        for name, content in files.items():
            write_whole(folder / name, content)
        for stale in possible_files - files.keys():
            (folder / stale).unlink(missing_ok=True)


def figures_of(results: Results) -> dict[str, Figure]:
    lines_by_panel: dict[str, dict[str, pd.DataFrame]] = {}
    for condition in results.study.conditions:
        rows = results.logs[results.logs["condition"] == condition.name]
        if len(rows):
            lines = lines_by_panel.setdefault(condition.panel, {})
            lines[condition.line] = rows

    style = results.study.style
    figures = {}
    for name, x in (("steps", "env_steps"), ("updates", "updates")):
        panels = [Panel(title, x, "success_rate", lines) for title, lines in lines_by_panel.items()]
        figures[name] = plot_panels(panels, style)

    diagnostics = list(results.logs.filter(regex=_DIAGNOSTICS))
    if diagnostics:
        panels = []
        for title, lines in lines_by_panel.items():
            panels += [Panel(title, "env_steps", y, lines) for y in diagnostics]
        figures["diagnostics"] = plot_panels(panels, style.model_copy(update={"size": None}))
    return figures


def markdown(results: Results, escape: Escape = for_markdown) -> str:
    paragraphs = [f"# {escape(results.study.name)}"]
    paragraphs += _on_missing_results(results, escape)
    if not results.logs.empty:
        paragraphs += _on_measures(results, escape)
    paragraphs += _on_differing_values(results, escape)
    return "\n\n".join(paragraphs) + "\n"


def _on_missing_results(results: Results, escape: Escape) -> list[str]:
    paragraphs = []
    statuses = results.statuses
    not_done = statuses[statuses["status"] != "done"]
    if len(not_done):
        paragraphs.append(
            f"**{len(not_done)} of {len(statuses)} runs are not done.** A failed run has "
            "diverged, and counts with no success from then on. The others do not count yet."
        )
        paragraphs.append(piped_table(not_done.drop(columns="task"), escape))
    conditions = results.study.conditions
    untested = [escape(condition.name) for condition in conditions if not condition.is_evaluated]
    if untested:
        names = "; ".join(untested)
        paragraphs.append(f"With no task to evaluate on, these have no measures: {names}.")
    return paragraphs


def _on_measures(results: Results, escape: Escape) -> list[str]:
    study = results.study
    pairing = "paired by seed" if study.is_paired else "unpaired"
    sections = (
        ("Conditions", results.conditions, _explain_measures(results, escape)),
        ("Over tasks", results.overall, _INTERQUARTILE_MEAN),
        (f"Differences, {pairing}", results.differences, _explain_verdicts(study)),
    )
    paragraphs = []
    for title, table, explanation in sections:
        if len(table):
            readable = _readable(table, study.measure)
            paragraphs += [f"## {title}", piped_table(readable, escape), explanation]
    return paragraphs


def _on_differing_values(results: Results, escape: Escape) -> list[str]:
    if not results.differing_values:
        return []
    paragraphs = ["## Values that differ", _VALUES]
    for task, table in results.differing_values.items():
        paragraphs.append(f"### {escape(task)}")
        if len(table):
            paragraphs.append(piped_table(table, escape))
        else:
            paragraphs.append("The conditions use the same values.")
    return paragraphs


def _explain_measures(results: Results, escape: Escape) -> str:
    study = results.study
    ranges = []
    for (task, column), (first, last) in results.ranges.items():
        if first > last:
            ranges.append(f"{escape(task)} has no {column} in common")
        else:
            ranges.append(f"{escape(task)} from {first:,.0f} to {last:,.0f} {column}")
    levels = [f"{level:.0%} success on {escape(task)}" for task, level in study.levels.items()]
    end = f"{study.budget.amount:,} {study.budget.column}" if study.budget else "the end of a run"

    text = f"A run is solved at its first evaluation with {', '.join(levels)}, up to {end}. "
    if study.measure == "time":
        text += (
            "Time is the fraction of the budget that passed before that, and 1 if all of it did. "
        )
    return text + (
        "Steps, updates and seconds are medians of the time to solve; a run that never got there "
        f"counts as slowest. Final is the success at {end}. An area is the mean success over the "
        f"range that all runs cover: {'; '.join(ranges)}. Brackets hold 95% intervals, which allow "
        "for an outcome that no seed has shown, such as a run that never learns."
    )


def _explain_verdicts(study: Study) -> str:
    if study.measure == "solved":
        test = "Fisher's exact test"
        equal = f"the interval lies within the margin of {study.margin:g}"
    else:
        test = "a paired t test, as are these brackets" if study.is_paired else "a permutation test"
        equal = (
            f"the test rules out a shift by the margin of {study.margin:g} in each direction "
            "(p within margin)"
        )
    correction = "with Holm's correction" if study.is_corrected else "without Holm's correction"
    return (
        f"The verdict is on {study.measure!r}: no difference if {equal}, "
        f"and otherwise higher or lower if p is below {ALPHA}. p is from {test}, "
        f"{correction} for the {len(study.comparisons)} comparison(s). "
        "No test can see a failure that is too rare to have turned up among the seeds."
    )


def _readable(table: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Numbers as text, with their intervals. Time and solved show only if they are the measure."""
    shown = table.filter(regex="(?<!_low)(?<!_high)$").astype(object)
    for name in table.filter(SCORES):
        intervals = zip(table[name], table[f"{name}_low"], table[f"{name}_high"], strict=True)
        shown[name] = [_interval(mean, low, high) for mean, low, high in intervals]
    for name in table.filter(["p", "p_within_margin"]):
        shown[name] = ["-" if math.isnan(p_value) else f"{p_value:.2g}" for p_value in table[name]]
    for name in table.filter(TO_SOLVE):
        texts = table[name].map("{:,.0f}".format)
        shown[name] = [_WORDS.get(text, text) for text in texts]

    hidden = {"time", "solved"} - {measure}
    is_of_conditions = "failed" in table
    if is_of_conditions:
        # Here solved is a count, which always shows, as in "3 of 5".
        solved = table["solved"].astype(str) + " of " + table["seeds"].astype(str)
        if measure == "solved":
            brackets = shown["solved"].str.replace(r"^\S+", "", regex=True)
            solved = solved + brackets
        shown = shown.drop(columns=["seeds", "solved"])
        shown.insert(1, "solved", solved)
        hidden.discard("solved")
    shown = shown.drop(columns=list(hidden), errors="ignore")
    return shown.rename(columns=lambda name: name.replace("_", " "))


def _interval(mean: float, low: float, high: float) -> str:
    if math.isnan(mean):
        return "-"
    if math.isnan(low):
        return f"{mean:z.3f}"
    return f"{mean:z.3f} [{low:z.3f}, {high:z.3f}]"
