"""The report that joins the two studies on Push."""

import runpy
from pathlib import Path

import pytest
from committed_studies import STUDIES
from support import ROOT
from written_runs import write_run

from her.study.file import read_study


@pytest.fixture
def report_on(monkeypatch, capsys):
    def call(folder, *flags):
        monkeypatch.setattr("sys.argv", ["push_claims.py", str(folder), *flags])
        runpy.run_path(ROOT / "experiments/sum_vs_mean/push_claims.py", run_name="__main__")
        return rows_of(capsys.readouterr().out)

    return call


def rows_of(text):
    lines = [line for line in text.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def test_runs_of_different_studies_are_paired_by_seed(report_on):
    # In both studies, the first condition's seed 1 is run 0.
    for name, heights in (("sum_vs_mean", [0.6, 0.8, 0.1]), ("single_process", [0.3, 0.48])):
        study = read_study(STUDIES / f"{name}.toml")
        runs = [one for one in study.runs(Path(name)) if one.condition is study.conditions[0]]
        for planned, height in zip(runs, heights, strict=False):
            write_run(planned, [height, height], steps=[10_000, 600_000])
    # The gaps are -0.30 and -0.32, with a standard error of 0.01; t is 12.706.
    gap = "-0.310 [-0.437, -0.183]"
    assert ["as-is", "sum", "2", gap, gap, gap, "0.021", "1", "lower"] in report_on(".")


def test_a_folder_with_neither_study_is_refused(report_on, capsys):
    with pytest.raises(SystemExit, match="2"):
        report_on(".")
    assert "holds neither sum_vs_mean nor single_process" in capsys.readouterr().err


def test_only_tests_within_the_budget_count_as_solved(report_on):
    study = read_study(STUDIES / "sum_vs_mean.toml")
    runs = [one for one in study.runs(Path("sum_vs_mean")) if one.condition.name == "sum"]
    for planned, middle in zip(runs, [0.9, 0.89], strict=False):
        write_run(planned, [0, middle, 1], steps=[10_000, 500_000, 600_000])
    for updates, count in (("99999", "0 of 2"), ("100000", "1 of 2"), ("120000", "2 of 2")):
        (row,) = (one for one in report_on(".", "--solved-by", updates) if one[0] == "sum")
        assert row[1].startswith(count)
