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
from her.study.results import AREAS, SHARES, TO_SOLVE, Results

_MARKDOWN = "report.md"
# The other files that a report may have, each with a sign that it is ours and not the user's.
_SIGNS = {
    "runs.csv": b"run,task,condition,seed,",
    "conditions.csv": b"condition,seeds,failed,",
    "differences.csv": b"condition,minus,seeds,",
    "overall.csv": b"condition,tasks,runs,",
    "overall.tex": b"area by updates",
    "conditions.tex": b"area by updates",
    "differences.tex": b"area by updates",
    **{
        f"{name}.{kind}": b"Matplotlib"
        for name in ("steps", "updates", "diagnostics")
        for kind in ("png", "pdf")
    },
}


def write_report(results: Results, folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / ".lock").open("ab") as lock:
            with suppress(OSError):  # where the file system has no locks
                fcntl.flock(lock, fcntl.LOCK_EX)  # jobs of an array may finish at once
            _write(results, folder)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from error
    return folder / _MARKDOWN


def markdown(results: Results, escape: Escape = for_markdown) -> str:
    study, statuses = results.study, results.statuses
    parts = [f"# {escape(study.name)}"]
    if len(open_runs := statuses[statuses["status"] != "done"]):
        parts += [
            f"**{len(open_runs)} of {len(statuses)} runs are not done.** A failed run has "
            "diverged, and counts with no success from then on. The others do not count yet.",
            piped_table(open_runs[["run", "condition", "seed", "status", "cause"]], escape),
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
    study, tasks = results.study, results.logs["task"].unique()
    ranges = "; ".join(
        f"{escape(task)} {_range(*results.range_of(task, x), x)}"
        for task in tasks
        for x in AREAS.values()
    )
    levels = [f"{study.levels[task]:.0%} success" for task in tasks]
    if len(set(levels)) > 1:
        levels = [f"{level} on {escape(task)}" for level, task in zip(levels, tasks, strict=True)]
    end = f"{study.budget.amount:,} {study.budget.column}" if study.budget else "the last test"
    time = "Time is the share of the budget that passed before that, and 1 if all of it did. "
    return (
        f"A run is solved at its first test with {', '.join(dict.fromkeys(levels))}, up to {end}. "
        f"{time if study.measure == 'time' else ''}"
        "Steps, updates and seconds are medians of the time to solve; a run that never got there "
        f"counts as slowest. Final is the success at {end}. An area is the mean success over the "
        f"range that all runs cover: {ranges}. Brackets hold 95% intervals, which allow for seeds "
        "that would have gone quite another way."
    )


def _range(first: float, last: float, x: str) -> str:
    if first > last:
        return f"has no {x} in common"
    return f"from {_duration(first)} to {_duration(last)} {x}"


def _verdicts(study: Study) -> str:
    test = "Fisher's exact test" if study.measure == "solved" else "a permutation test"
    return (
        f"The verdict is on {study.measure!r}: no difference if its interval lies within the "
        f"margin of {study.margin:g}, else higher or lower if p is below {ALPHA}. "
        f"{'Intervals and p are from a t test' if study.is_paired else f'p is from {test}'}, "
        f"{'with' if study.is_corrected else 'without'} Holm's correction of p for the "
        f"{len(study.comparisons)} comparison(s)."
    )


def _write(results: Results, folder: Path) -> None:
    files = _files(results)
    for name, content in files.items():
        write_whole(folder / name, content)
    for name in _SIGNS.keys() - files.keys():
        if (stale := folder / name).is_file() and _SIGNS[name] in stale.read_bytes():
            stale.unlink()


def _files(results: Results) -> dict[str, bytes]:
    files, text = {}, markdown(results)
    if not results.logs.empty:
        files["runs.csv"] = csv_table(results.runs)
        tables = {name: getattr(results, name) for name in ("conditions", "differences", "overall")}
        for name, table in tables.items():
            if len(table):
                files[f"{name}.csv"] = csv_table(table)
                files[f"{name}.tex"] = latex_table(_readable(table, results.study))
        for name, figure in figures_of(results).items():
            files |= {f"{name}.{kind}": figure_bytes(figure, kind) for kind in ("png", "pdf")}
            text += f"\n![{name}]({name}.png)\n"
    return {**files, _MARKDOWN: text.encode()}


def _readable(table: pd.DataFrame, study: Study) -> pd.DataFrame:
    shown = table.astype(object)
    for name in table.filter(SHARES):
        columns = [name, f"{name}_low", f"{name}_high"]
        shown[name] = [_interval(*values) for values in table[columns].to_numpy()]
        shown = shown.drop(columns=columns[1:])
    idle = {"time", "solved"} - {study.measure}
    if "failed" in table:
        counts = table["solved"].astype(str) + " of " + table["seeds"].astype(str)
        bounds = shown["solved"].str.replace(r"^\S+", "", regex=True)
        shown = shown.drop(columns="solved")
        shown.insert(3, "solved", counts if "solved" in idle else counts + bounds)
        shown[list(TO_SOLVE)] = table[list(TO_SOLVE)].map(_duration)
        idle = idle - {"solved"} | ({"seeds"} if table["failed"].any() else {"seeds", "failed"})
    if "p" in table:
        shown["p"] = ["-" if math.isnan(p) else f"{p:.2g}" for p in table["p"]]
    shown = shown.drop(columns=list(idle), errors="ignore")
    return shown.rename(columns=lambda name: name.replace("_", " "))


def _interval(mean: float, low: float, high: float) -> str:
    if math.isnan(mean):
        return "-"
    return f"{mean:z.3f}" if math.isnan(low) else f"{mean:z.3f} [{low:z.3f}, {high:z.3f}]"


def _duration(value: float) -> str:
    return "-" if math.isnan(value) else "never" if math.isinf(value) else f"{value:,.0f}"
