"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from support import ROOT, log_of, python_example

import her
from her.plugins.loading import HOOKS

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in titles]
                assert heading in anchors, (page, path, heading)


def test_the_reference_has_every_hook_and_its_example_runs():
    page = (ROOT / "docs/reference/plugins.md").read_text()
    assert [hook for hook in HOOKS if f"| `{hook}(" not in page] == []
    example = python_example("plugins.md").replace("=200", "=200, n_batches=2, n_test_rollouts=1")
    exec(example, {"__name__": "notebook"})
    (row,) = log_of(next(Path("runs").iterdir()))
    assert float(row["smoothness_weight"]) == pytest.approx((1.98 + 1.9602) / 2)
    assert float(row["smoothness_loss"]) > 0


@pytest.mark.process
def test_the_tutorial_runs_on_a_small_budget(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    page = (ROOT / "docs/start/tutorial.md").read_text()
    plugin, trial, study, command, figure = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    Path("travel.py").write_text(plugin)
    study = study.replace("1, 2, 3, 4", "1").replace("15_000", "100\nn_test_rollouts = 1")
    Path("travel.toml").write_text(study)
    for line in (trial.replace("500", "100 --n-test-rollouts 1"), command):
        assert cli(*shlex.split(line)[1:])[0] == 0
    exec(figure, space := {})
    assert len(space["axes"].get_legend().texts) == 2
    assert her.load_runs("runs/travel")["travel"].count() == 1
    assert Path("travel.png").exists()
    assert Path("runs/travel/report/steps.pdf").exists()
