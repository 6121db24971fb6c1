"""A study's numbers, from logs that are small enough to work them out."""

import math
from pathlib import Path

import pandas as pd
import pytest

from her.analysis.measures import Interval, area
from her.store.manifest import write_manifest
from her.study.file import read_study
from her.study.results import Results

STUDY = """
seeds = [1, 2, 3]
margin = 0.05
[base]
num_workers = 2
total_steps = 300
[conditions.sum]
[conditions."mean & 5%"]
grad_reduce = "mean"
"""
# The success at 100, 200 and 300 steps, in the order of the runs: sum and mean for each seed.
CURVES = [(0, 1, 0.8), (0, 0.6, 0.8), (0.2, 0.5, 1), (0.2, 0.2, 0.8), (0, 0.4, 0.4), (0, 0, 0)]


def write_runs(curves, failed=()):
    Path("s.toml").write_text(STUDY)
    study = read_study(Path("s.toml"))
    for run, curve in zip(study.runs(Path("runs/s")), curves, strict=True):
        run.folder.parent.mkdir(parents=True, exist_ok=True)
        if run.number in failed:
            run.failure_file.write_text("status 1: NaN\n")
        if curve:
            run.folder.mkdir()
            write_manifest(run.folder, run.config, {})
            rows = [f"{n},{100 * n},{n},{20 * n},{rate},{7 * n}" for n, rate in enumerate(curve, 1)]
            header = "epoch,env_steps,episodes,updates,success_rate,wall_time"
            (run.folder / "progress.csv").write_text("\n".join([header, *rows]))
    return Results.load(study, Path("runs/s"))


def test_each_run_has_its_area_its_final_success_and_its_time_to_solve():
    runs = write_runs(CURVES).runs
    assert list(runs["area"]) == pytest.approx([0.7, 0.5, 0.55, 0.35, 0.3, 0])
    assert list(runs["final"]) == [0.8, 0.8, 1, 0.8, 0.4, 0]
    assert list(runs["steps"]) == [200, math.inf, 300, math.inf, math.inf, math.inf]


def test_a_run_that_never_solves_the_task_counts_as_slowest():
    total, mean = write_runs(CURVES).conditions.to_dict("records")
    assert [total[name] for name in ("solved", "steps", "updates", "seconds")] == [2, 300, 60, 21]
    assert (mean["solved"], mean["seeds"], mean["steps"]) == (0, 3, math.inf)


def test_differences_are_paired_by_seed():
    (row,) = write_runs(CURVES).differences.to_dict("records")
    # The gaps are -0.2, -0.2 and -0.3, with a standard error of 1/30; t is 4.303.
    expected = [-0.7 / 3 + side * 4.303 / 30 for side in (0, -1, 1)]
    assert [row["area"], row["area_low"], row["area_high"]] == pytest.approx(expected, abs=1e-4)
    assert (row["minus"], row["verdict"]) == ("sum", "lower")


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (-0.04, 0.04, "no difference"),
        (0.01, 0.04, "no difference"),
        (-0.04, 0.06, "not decided"),
        (0.01, 0.06, "higher"),
        (math.nan, math.nan, "not decided"),
    ],
)
def test_equality_needs_an_interval_within_the_margin(low, high, verdict):
    assert Interval((low + high) / 2, low, high).verdict(0.05) == verdict


def test_an_area_interpolates_to_the_ends_of_the_range():
    log = pd.DataFrame({"x": [0, 10, 20], "success_rate": [0, 1, 1]})
    assert area(log, "x", 5, 15) == pytest.approx((0.75 + 1) / 2)


def test_a_failed_run_counts_as_no_success_and_an_unfinished_one_waits(cli):
    results = write_runs([*CURVES[:2], (1, 1), (1,), (), ()], failed=[2, 4])
    assert list(results.runs["status"][2:]) == ["failed", "unfinished", "failed", "not started"]
    assert list(results.runs["area"]) == pytest.approx(
        [0.7, 0.5, 0.5, math.nan, 0, math.nan], nan_ok=True
    )
    assert list(results.conditions["seeds"]) == [3, 1]
    status, out, _ = cli("study", "s.toml", "--report-only")
    assert status == 0
    assert "4 of 6 runs are not done" in out
    assert out.count("status 1: NaN") == 2


def test_the_report_comes_as_markdown_csv_latex_png_and_pdf(cli):
    write_runs(CURVES)
    assert cli("study", "s.toml")[0] == 0
    report = Path("runs/s/report")
    assert "-0.233 [-0.377, -0.090]" in (report / "report.md").read_text()
    assert r"mean \& 5\%" in (report / "conditions.tex").read_text()
    assert list(pd.read_csv(report / "conditions.csv")["steps"]) == [300, math.inf]
    assert (report / "updates.png").read_bytes().startswith(b"\x89PNG")
    assert b"/Type3" not in (report / "steps.pdf").read_bytes()
