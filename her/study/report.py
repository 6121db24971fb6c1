"""Writes a study's report: Markdown to read, CSV to compute with, LaTeX and PDF for a paper."""

import fcntl
import math
from contextlib import suppress
from pathlib import Path

import pandas as pd

from her.analysis.plotting import figure_bytes
from her.analysis.statistics import ALPHA
from her.base.errors import InputError
from her.base.files import write_whole
from her.study.figures import figures_of
from her.study.formats import Escape, csv_table, for_markdown, latex_table, piped_table
from her.study.plan import Study
from her.study.results import SCORES, TO_SOLVE, Results

_TABLES = ("conditions", "differences", "overall")
_FILES = {
    "runs.csv",
    *(f"{name}.{kind}" for name in _TABLES for kind in ("csv", "tex")),
    *(f"{name}.{kind}" for name in ("steps", "updates", "diagnostics") for kind in ("png", "pdf")),
}


def write_report(results: Results, folder: Path) -> Path:
    files = _files(results)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / ".lock").open("ab") as lock:
            with suppress(OSError):  # where the file system has no locks
                fcntl.flock(lock, fcntl.LOCK_EX)  # jobs of an array may finish at once
            for name, content in files.items():
                write_whole(folder / name, content)
            for stale in _FILES - files.keys():
                (folder / stale).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from error
    return folder / "report.md"


def markdown(results: Results, escape: Escape = for_markdown) -> str:
    study, statuses = results.study, results.statuses
    parts = [f"# {escape(study.name)}"]
    if len(open_runs := statuses[statuses["status"] != "done"]):
        parts += [
            f"**{len(open_runs)} of {len(statuses)} runs are not done.** A failed run has "
            "diverged, and counts with no success from then on. The others do not count yet.",
            piped_table(open_runs.drop(columns="task"), escape),
        ]
    if results.logs.empty:
        return "\n\n".join(parts) + "\n"
    parts += [piped_table(_readable(results.conditions, study), escape), _measures(results, escape)]
    if len(results.overall):
        parts += [
            "## Over tasks",
            piped_table(_readable(results.overall, study), escape),
            "Each is the interquartile mean: that of the middle half of the runs, with the same "
            "weight for each task. Only rows with the same tasks compare.",
        ]
    if len(results.differences):
        parts += [
            f"## Differences, {'paired by seed' if study.is_paired else 'unpaired'}",
            piped_table(_readable(results.differences, study), escape),
            _verdicts(study),
        ]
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


def _files(results: Results) -> dict[str, bytes]:
    files, text = {}, markdown(results)
    if not results.logs.empty:
        files["runs.csv"] = csv_table(results.runs)
        for name in _TABLES:
            if len(table := getattr(results, name)):
                files[f"{name}.csv"] = csv_table(table)
                files[f"{name}.tex"] = latex_table(_readable(table, results.study))
        for name, figure in figures_of(results).items():
            files |= {f"{name}.{kind}": figure_bytes(figure, kind) for kind in ("png", "pdf")}
            text += f"\n![{name}]({name}.png)\n"
    return {**files, "report.md": text.encode()}


def _readable(table: pd.DataFrame, study: Study) -> pd.DataFrame:
    """Numbers as text, each score with its interval, and without the columns that say nothing."""
    shown, idle = table.astype(object), {"time", "solved"} - {study.measure}
    for name in table.filter(SCORES):
        columns = [name, f"{name}_low", f"{name}_high"]
        shown[name] = [_interval(*values) for values in table[columns].to_numpy()]
        idle |= set(columns[1:])
    if "failed" in table:
        counts = table["solved"].astype(str) + " of " + table["seeds"].astype(str)
        bounds = shown.pop("solved").str.replace(r"^\S+", "", regex=True)
        shown.insert(3, "solved", counts if "solved" in idle else counts + bounds)
        shown[list(TO_SOLVE)] = table[list(TO_SOLVE)].map(_duration)
        idle = idle - {"solved"} | ({"seeds"} if table["failed"].any() else {"seeds", "failed"})
    for name in table.filter(["p", "p_within_margin"]):
        shown[name] = ["-" if math.isnan(p) else f"{p:.2g}" for p in table[name]]
    shown = shown.drop(columns=list(idle), errors="ignore")
    return shown.rename(columns=lambda name: name.replace("_", " "))


def _interval(mean: float, low: float, high: float) -> str:
    if math.isnan(mean):
        return "-"
    return f"{mean:z.3f}" if math.isnan(low) else f"{mean:z.3f} [{low:z.3f}, {high:z.3f}]"


def _duration(value: float) -> str:
    return "-" if math.isnan(value) else "never" if math.isinf(value) else f"{value:,.0f}"
