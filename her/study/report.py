"""Writes a study's report: Markdown to read, CSV to compute with, LaTeX and PDF for a paper."""

import fcntl
import math
from contextlib import suppress
from pathlib import Path

import pandas as pd

from her.analysis.plotting import figure_bytes
from her.base.errors import InputError
from her.base.files import write_whole
from her.study.figures import figures_of
from her.study.formats import Escape, csv_table, for_markdown, latex_table, piped_table
from her.study.results import AREAS, SHARES, TO_SOLVE, Results

_MARKDOWN = "report.md"
# The other files that a report may have, each with a sign that it is ours and not the user's.
_SIGNS = {
    "runs.csv": b"run,task,condition,seed,",
    "conditions.csv": b"condition,seeds,failed,",
    "differences.csv": b"condition,minus,seeds,",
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
    ranges = "; ".join(
        f"{escape(task)} from {' to '.join(map(_duration, results.range_of(task, x)))} {x}"
        for task in results.logs["task"].unique()
        for x in AREAS.values()
    )
    parts += [
        piped_table(_readable(results.conditions), escape),
        f"A run is solved at its first test with {study.level:.0%} success. Steps, updates and "
        "seconds are medians of the time to that; a run that never got there counts as slowest. "
        "Final is the success at the last test. An area is the mean success over the range that "
        f"all runs cover: {ranges}. Brackets hold 95% t intervals.",
    ]
    if len(results.differences):
        parts += [
            "## Differences, paired by seed",
            piped_table(_readable(results.differences), escape),
            f"The verdict reads the interval under {study.measure!r}: no difference if it lies "
            f"within the margin of {study.margin:g}, else higher or lower if it leaves out 0. The "
            "intervals are not corrected for the number of comparisons.",
        ]
    return "\n\n".join(parts) + "\n"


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
        tables = {"conditions": results.conditions, "differences": results.differences}
        for name, table in tables.items():
            if len(table):
                files[f"{name}.csv"] = csv_table(table)
                files[f"{name}.tex"] = latex_table(_readable(table))
        for name, figure in figures_of(results).items():
            files |= {f"{name}.{kind}": figure_bytes(figure, kind) for kind in ("png", "pdf")}
            text += f"\n![{name}]({name}.png)\n"
    return {**files, _MARKDOWN: text.encode()}


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    shown = table.astype(object)
    for name in SHARES:
        columns = [name, f"{name}_low", f"{name}_high"]
        shown[name] = [_interval(*values) for values in table[columns].to_numpy()]
        shown = shown.drop(columns=columns[1:])
    if "solved" in table:
        shown["solved"] = table["solved"].astype(str) + " of " + table["seeds"].astype(str)
        shown[list(TO_SOLVE)] = table[list(TO_SOLVE)].map(_duration)
        shown = shown.drop(columns=["seeds"] if table["failed"].any() else ["seeds", "failed"])
    return shown.rename(columns=lambda name: name.replace("_", " "))


def _interval(mean: float, low: float, high: float) -> str:
    if math.isnan(mean):
        return "-"
    return f"{mean:z.3f}" if math.isnan(low) else f"{mean:z.3f} [{low:z.3f}, {high:z.3f}]"


def _duration(value: float) -> str:
    return "-" if math.isnan(value) else "never" if math.isinf(value) else f"{value:,.0f}"
