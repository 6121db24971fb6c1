"""The report lists the values that differ between conditions."""

import html
import re
from dataclasses import replace
from pathlib import Path

import pytest
from committed_studies import results_of
from markdown_it import MarkdownIt

import her
from her.store.manifest import write_manifest
from her.study.file import read_study
from her.study.report import markdown
from her.study.results import Results


class Future(her.Plugin):
    def relabel(self, steps, rng):
        return steps.achieved_at(rng.integers(steps.t + 1, steps.length + 1))

    def settings(self, env):
        return {"polyak": 0.5}


def started(text, facts_of=lambda run: {}):
    Path("s.toml").write_text(text)
    study = read_study(Path("s.toml"))
    for run in study.runs(Path("runs/s")):
        run.folder.mkdir(parents=True)
        write_manifest(run.folder, run.config, facts_of(run))
    return Results.load(study, Path("runs/s"))


def rows_of(results, task="FetchReach-v4"):
    return list(map(tuple, results.differing_values[task].to_numpy()))


@pytest.mark.slow
def test_derived_values_and_those_that_a_plugin_sets_are_listed(cli, monkeypatch):
    monkeypatch.setattr("her.study.report.figures_of", lambda results: {})
    Path("s.toml").write_text(f"""
    seeds = [1]
    [base]
    preset = "tuned"
    env_name = "FetchPush-v4"
    hidden_sizes = [8]
    n_epochs = 1
    n_cycles = 1
    n_batches = 2
    n_test_rollouts = 1
    [conditions]
    tuned = {{}}
    future = {{ plugins = ["{__name__}:Future"] }}
    """)
    for run in read_study(Path("s.toml")).runs(Path("runs/s")):
        her.train(replace(run.config, run_dir=run.folder))
    status, out, _ = cli("study", "s.toml", "--report-only")
    assert status == 0
    for text in (out, Path("runs/s/report/report.md").read_text()):
        lines = text.partition("## Values that differ")[2].splitlines()
        rows = [line.replace("|", " ").split() for line in lines if line.startswith("| ")]
        assert rows[1:] == [
            ["plugins", "none", "tuned"],
            ["plugins", f"{__name__}:Future", "future"],
            ["polyak", "0.7", "tuned"],
            ["polyak", "0.5", "future"],
            ["desired_share", "0.3", "tuned"],
            ["desired_share", "0", "future"],
            ["goal_noise", "1.5", "tuned"],
            ["goal_noise", "0", "future"],
        ]


def test_measured_units_and_the_budget_are_listed_and_seeds_and_housekeeping_are_not():
    def facts_of(run):
        is_first = run.condition.name == "a"
        floors = [0.1, *[0.2 if is_first else 0.3] * 6, 0.5]
        moved = 0.5 if is_first else run.seed / 10
        return {
            "scales": {"reward": 1.0 if is_first else 100.0, "floors": floors, "min_move": moved}
        }

    text = """
    seeds = [1, 2]
    [base]
    env_name = "Mine-v0"
    [conditions]
    a = {}
    b = { total_steps = 500, seeds = [3, 4], threads = 2, save_interval = 3, ranks = 1 }
    """
    assert rows_of(started(text, facts_of), "Mine-v0") == [
        ("reward_unit", "1", "a"),
        ("reward_unit", "100", "b"),
        ("action_l2", "1", "a"),
        ("action_l2", "100", "b"),
        ("std_floor", "0.1 to 0.5, by entry (variant 1)", "a"),
        ("std_floor", "0.1 to 0.5, by entry (variant 2)", "b"),
        ("min_move", "0.5", "a"),
        ("min_move", "0.3 to 0.4, by seed", "b"),
        ("budget", "n_epochs=50", "a"),
        ("budget", "total_steps=500", "b"),
    ]


def test_a_grid_takes_a_row_for_each_value_and_not_for_each_condition():
    def facts_of(run):
        factor = run.config.num_workers if run.config.lr_scaling == "linear" else 1
        return {"effective_learning_rates": {"actor": 0.001 * factor, "temperature": 1}}

    text = """
    seeds = [1]
    [conditions]
    plain = {}
    scaled = { lr_scaling = "linear" }
    [grid]
    num_workers = [1, 2, 4]
    gamma = [0.5, 0.9]
    """
    assert rows_of(started(text, facts_of)) == [
        *(("num_workers", f"{count}", f"num_workers={count}") for count in (1, 2, 4)),
        ("lr_scaling", "none", "plain"),
        ("lr_scaling", "linear", "scaled"),
        ("lr_actor", "0.001", "all others"),
        ("lr_actor", "0.002", "scaled, num_workers=2"),
        ("lr_actor", "0.004", "scaled, num_workers=4"),
        ("gamma", "0.5", "gamma=0.5"),
        ("gamma", "0.9", "gamma=0.9"),
    ]


def test_each_task_has_its_own_list_and_users_text_stays_text():
    text = """
    seeds = [1]
    [tasks]
    "<i>" = { gamma = 0.5 }
    same = { env_kwargs = { a = "*x* | <b>" } }
    alone = {}
    [conditions]
    "*a*" = {}
    "b|" = { env_kwargs = { a = "*x* | <b>" }, tasks = ["<i>", "same"] }
    """
    results = started(text)
    assert list(results.differing_values) == ["<i>", "same"]
    page = MarkdownIt().enable("table").render(markdown(results)).partition("that differ")[2]
    cells = list(map(html.unescape, re.findall(r"<td>([^<]*)</td>", page)))
    assert cells == ["env_kwargs", "none", "*a*", "env_kwargs", '{"a": "*x* | <b>"}', "b|"]
    assert "<h3>&lt;i&gt;</h3>" in page
    assert "<h3>same</h3>\n<p>The conditions use the same values.</p>" in page


@pytest.mark.slow
def test_the_committed_logs_of_an_older_format_have_their_list():
    (table,) = results_of("sum_vs_mean").differing_values.values()
    assert set(table["setting"]) == {"grad_reduce", "lr_scaling", "lr_actor", "lr_critic"}
    assert ("lr_actor", "0.002", "mean-linear") in map(tuple, table.to_numpy())
