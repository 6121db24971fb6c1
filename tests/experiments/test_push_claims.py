"""The report that joins the two studies on Push, and the page that quotes it."""

import re
import sys
from pathlib import Path

from support import ROOT, run

from her.store.manifest import write_manifest
from her.study.file import read_study

SCRIPT = [sys.executable, ROOT / "experiments/push_claims.py"]


def write_flat_curves(name, heights):
    study = read_study(ROOT / f"experiments/studies/{name}.toml")
    for planned in study.runs(Path("runs") / name):
        if height := heights.get((planned.condition.name, planned.seed)):
            planned.folder.mkdir(parents=True)
            write_manifest(planned.folder, planned.config, {})
            (planned.folder / "progress.csv").write_text(
                "epoch,env_steps,episodes,updates,success_rate,wall_time\n"
                f"1,10000,200,2000,{height},1\n2,600000,12000,120000,{height},2\n"
            )


def rows_of(text):
    lines = [line for line in text.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def test_runs_of_different_studies_are_paired_by_seed():
    # In both studies, the first condition's seed 1 is run 0.
    write_flat_curves("sum_vs_mean", {("sum", 1): 0.6, ("sum", 2): 0.8, ("sum", 3): 0.1})
    write_flat_curves("single_process", {("as-is", 1): 0.3, ("as-is", 2): 0.48})
    done = run([*SCRIPT, "runs"])
    # The gaps are -0.30 and -0.32, with a standard error of 0.01; t is 12.706.
    gap = "-0.310 [-0.437, -0.183]"
    assert ["as-is", "sum", "2", gap, gap, gap, "lower"] in rows_of(done.stdout), done.stderr


def test_a_folder_with_neither_study_is_refused():
    done = run([*SCRIPT, "."])
    assert done.returncode == 2
    assert "holds neither sum_vs_mean nor single_process" in done.stderr


def test_the_page_quotes_the_committed_logs():
    report = rows_of(run([*SCRIPT, ROOT / "experiments/results"]).stdout)
    page = (ROOT / "docs/sum-vs-mean.md").read_text()
    section = re.search(r"^## Push\n(.*?)^##", page, re.DOTALL | re.MULTILINE)[1]
    quoted = [row for row in rows_of(section) if row[0].startswith("`")]
    assert len(quoted) > 2
    for row in quoted:
        cells = [cell.strip("`") for cell in row]
        assert any(is_in_order_within(cells, whole) for whole in report), row


def is_in_order_within(cells, whole):
    rest = iter(whole)
    return all(cell in rest for cell in cells)
