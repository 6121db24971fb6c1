"""The code that makes the manual's tables, and the script of the study on the sum and the mean."""

import runpy
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from committed_studies import RESULTS
from support import ROOT, run

import her

SUM_VS_MEAN = [sys.executable, ROOT / "experiments/sum_vs_mean/run.py"]
PAGE = "Before.\n\n<!-- generated: tables.wider.cameras -->\nstale\n<!-- end -->\n\nAfter.\n"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return runpy.run_path(ROOT / "docs/result_tables.py")


@pytest.fixture
def cameras(script):
    """Rewrites a page from a copy of the logs, which a test may change first."""
    for name in ("camera_reach", "camera_push", "stable_baselines3"):
        shutil.copytree(RESULTS / name, name)
    tables = script["PAGES"]["docs/results/wider.md"]
    chosen = [table for table in tables if table.__name__ == "cameras"]
    return lambda page: script["with_tables"](page, chosen, Path())


def test_a_table_follows_its_logs_and_leaves_the_text_around_it(cameras):
    for seed, success in ((1, 0.11), (2, 0.22), (3, 0.33)):
        file = f"camera_reach/tuned_goal-image/seed{seed}/progress.csv"
        pd.read_csv(file).assign(success_rate=success).to_csv(file, index=False)
    page = cameras(PAGE)
    (row,) = (line for line in page.splitlines() if "goal image" in line)
    assert "| -, -, - |" in row
    assert "| 11%, 22%, 33% |" in row
    assert page.startswith("Before.\n\n<!-- generated")
    assert page.endswith("<!-- end -->\n\nAfter.\n")
    assert "stale" not in page


def test_a_missing_run_is_refused(cameras):
    shutil.rmtree("camera_reach/tuned_goal-image/seed2")
    with pytest.raises(her.InputError, match="has finished 5 of its 6 runs"):
        cameras(PAGE)


@pytest.mark.parametrize("page", ["No table.", PAGE.replace("<!-- end -->", ""), PAGE * 2])
def test_a_page_must_mark_each_of_its_tables_once(cameras, page):
    with pytest.raises(ValueError, match="The page marks"):
        cameras(page)


def test_the_tables_of_a_folder_with_no_runs_are_left_out(script, capsys):
    pages = sys.modules["tables.pages"]
    for page, tables in pages.RESULTS.items():
        assert not pages.show(page, Path())
        assert capsys.readouterr().out.count("Left out.") == len(tables)


def test_the_one_script_reports_on_the_studies_that_have_run():
    shutil.copytree(RESULTS / "large_batch", "runs/large_batch")
    shutil.copytree(RESULTS / "fast_rates", "runs/fast_rates")
    done = run([*SUM_VS_MEAN, "--report-only"])
    assert done.returncode == 0, done.stderr
    assert "| `none-19` |" in done.stdout
    assert "Left out. runs/high_epsilon has no finished run." in done.stdout


def test_the_one_script_tries_its_parts_out():
    done = run([*SUM_VS_MEAN, "high_epsilon", "adam_steps", "--quick", "--cores", "1"])
    assert done.returncode == 0, done.stderr
    assert set(her.load_runs("runs/high_epsilon/_quick")["grad_reduce"]) == {"sum", "mean"}
    assert "gap_of_whole_step" in done.stdout
    assert not Path("runs/adam_steps.csv").exists()  # it would pass for the real one


def test_the_one_script_refuses_an_unknown_part():
    done = run([*SUM_VS_MEAN, "tuned"])
    assert done.returncode == 2
    assert "There is no part tuned" in done.stderr
