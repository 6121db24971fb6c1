"""Writes a study's report: Markdown to read, CSV to compute with, LaTeX and PDF for a paper."""

import fcntl
import math
from contextlib import suppress
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from her.analysis.plotting import save_figure
from her.base.errors import InputError
from her.base.files import write_whole
from her.study.figures import figures_of
from her.study.results import AREAS, SHARES, TO_SOLVE, Results

_MARKDOWN = "report.md"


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


def markdown(results: Results) -> str:
    study, standings = results.study, results.standings
    parts = [f"# {study.name}"]
    if len(open_runs := standings[standings["status"] != "done"]):
        parts += [
            f"**{len(open_runs)} of {len(standings)} runs are not done.** A failed run counts, "
            "with no success from its failure on. The others do not count yet.",
            _rendered(open_runs[["run", "condition", "seed", "status", "cause"]], "github"),
        ]
    if results.logs.empty:
        return "\n\n".join(parts) + "\n"
    ranges = "; ".join(
        f"{task} from {' to '.join(f'{end:,.0f}' for end in results.range_of(task, x))} {x}"
        for task in results.logs["task"].unique()
        for x in AREAS.values()
    )
    parts += [
        _rendered(_readable(results.conditions), "github"),
        f"A run is solved at its first test with {study.level:.0%} success. Steps, updates and "
        "seconds are medians of the time to that; a run that never got there counts as slowest. "
        "Final is the success at the last test. An area is the mean success over the range that "
        f"all runs cover: {ranges}. Brackets hold 95% t intervals.",
    ]
    if len(results.differences):
        parts += [
            "## Differences, paired by seed",
            _rendered(_readable(results.differences), "github"),
            f"The verdict reads the interval under {study.measure!r}: no difference if it lies "
            f"within the margin of {study.margin:g}, else higher or lower if it leaves out 0. The "
            "intervals are not corrected for the number of comparisons.",
        ]
    return "\n\n".join(parts) + "\n"


def _write(results: Results, folder: Path) -> None:
    text = markdown(results)
    if not results.logs.empty:
        write_whole(folder / "runs.csv", _as_csv(results.runs))
        for name, table in (
            ("conditions", results.conditions),
            ("differences", results.differences),
        ):
            if len(table):
                write_whole(folder / f"{name}.csv", _as_csv(table))
                latex = _rendered(_readable(table), "latex_booktabs")
                write_whole(folder / f"{name}.tex", f"{latex}\n".encode())
        for name, figure in figures_of(results).items():
            for kind in ("png", "pdf"):
                save_figure(figure, folder / f"{name}.{kind}")
            text += f"\n![{name}]({name}.png)\n"
    write_whole(folder / _MARKDOWN, text.encode())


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


def _rendered(table: pd.DataFrame, style: str) -> str:
    rows = [[str(cell).replace("|", "/") for cell in row] for row in table.to_numpy()]
    return tabulate(rows, list(table.columns), style, disable_numparse=True)


def _as_csv(table: pd.DataFrame) -> bytes:
    return str(table.to_csv(index=False, float_format="%.10g", lineterminator="\n")).encode()
