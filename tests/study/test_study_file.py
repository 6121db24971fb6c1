"""Study files, and the runs and folders that they multiply out to."""

import json
from pathlib import Path

import pytest
from committed_studies import STUDIES
from support import ROOT
from written_runs import write_run

from her.study.file import read_study

BASE = "[base]\nnum_workers = 2\n"
THOUSAND = list(range(1, 1001))


def study_of(text):
    Path("s.toml").write_text(text)
    return read_study(Path("s.toml"))


def runs_by_name(**gammas):
    lines = [f"{json.dumps(name)} = {{ gamma = {gamma} }}" for name, gamma in gammas.items()]
    runs = study_of("\n".join(["seeds = [1]", "[conditions]", *lines])).runs(Path("out"))
    return {run.condition.name: run for run in runs}


def store(run):
    write_run(run, [1])
    (run.folder.parent / "condition.txt").write_text(f"{run.condition.name}\n")


def test_conditions_and_grid_multiply_and_compare_within_a_panel():
    study = study_of(
        'seeds = [7, 8]\npanels = ["num-workers"]\n[base]\npreset = "tuned"\ngamma = 0.5\n'
        "[conditions]\na = {}\nb = { Gamma = 0.6, ranks = 2 }\n[grid]\nnum-workers = [2, 4]"
    )
    assert [(c.name, c.config.gamma, c.config.num_workers, c.ranks) for c in study.conditions] == [
        ("a, num_workers=2", 0.5, 2, 1),
        ("a, num_workers=4", 0.5, 4, 1),
        ("b, num_workers=2", 0.6, 2, 2),
        ("b, num_workers=4", 0.6, 4, 2),
    ]
    assert study.comparisons == tuple(
        (f"b, num_workers={n}", f"a, num_workers={n}") for n in (2, 4)
    )
    last = study.runs(Path("out"))[7]
    assert (last.folder, last.config.seed) == (Path("out/b_num_workers=4/seed8"), 8)
    assert last.config.layer_norm


def test_workers_that_are_not_stated_come_from_the_preset_or_the_ranks():
    study = study_of("seeds = [1]\n[conditions]\na = {}\nb.ranks = 3\nc.preset = 'paper'")
    assert [one.config.num_workers for one in study.conditions] == [1, 3, 19]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"seeds = 5\n{BASE}", "seeds = [1, 2, 3]"),
        ("seeds = [true]", "seeds = [1, 2, 3]"),
        (f"seeds = [1, 1]\n{BASE}", "different seeds"),
        (f"{BASE}seeds = [1]\nmargin = 0.1", "above the first table"),
        ("seeds = [1]\nnum_workers = 2", "Put it under [base]"),
        (f"seeds = [1]\nmargn = 0.1\n{BASE}", "Did you mean margin?"),
        (f"seeds = [1]\nmargin = 5\n{BASE}", "margin takes a number from 0 to 1, not 5."),
        ("seeds = [1]\nlevel = nan", "level takes a number from 0 to 1, not nan."),
        ("seeds = [1]\nmeasure = 'best'", "measure takes area, final, solved or time, not 'best'."),
        ("seeds = [1]\nmeasure = 'time'\npaired = true", "compared unpaired"),
        ("seeds = [1]\nbudget = 5000", "budget takes { steps = N }"),
        ("seeds = [1]\nbudget = { updates = 100_001 }", "ends at 100,000 updates, before the"),
        ("seeds = [1]\n[tasks.reach]\n[conditions.a]\ntasks = ['raech']", "Did you mean reach?"),
        ("seeds = [1]\n[tasks.reach]\nlevel = 90", "level takes a number from 0 to 1, not 90."),
        ("seeds = [1]\n[figure]\ncolours = {}", "Did you mean colors?"),
        ("seeds = [1]\n[figure]\norder = ['sum']", "no condition 'sum'"),
        ("seeds = [1]\n[base]\nn_test_rollouts = 0", "--n-test-rollouts must be at least 1"),
        ("seeds = [1]\nSeeds = [2]", "seeds is set twice"),
        ("seeds = [1]\npanels = 'gamma'", "panels takes a list of settings"),
        ("seeds = [1]\ncompare = ['a', 'b']", "compare takes pairs"),
        ("seeds = [1]\nbase = 3", "base takes a table of settings, not 3."),
        (
            "seeds = [1]\n[conditions]\ngamma = 0.5",
            "a table for each condition, not {'gamma': 0.5}",
        ),
        (f"seeds = [1]\n{BASE}seed = 3", "which the study sets"),
        (f"seeds = [1]\n{BASE}ranks = 3", "from 1 to its 2 worker(s)"),
        ("seeds = [1]\n[base]\nranks = 0", "ranks takes a whole number"),
        (
            f"seeds = [1]\n{BASE}[grid]\ngamma = 0.5",
            "a list of values for each setting, not {'gamma'",
        ),
        (f"seeds = [1]\n{BASE}[grid]\ngamma = [0.5, 2]", "'gamma=2': --gamma must be"),
        ("seeds = [1]\n[grid]\ngamma = [0.5, 0.5]", "two conditions are named 'gamma=0.5'"),
        (f"seeds = [1]\n{BASE}[conditions]\na.gamma = 0.5\n[grid]\ngamma = [0.1]", "both set"),
        (f'seeds = [1]\ncompare = [["sum", "men"]]\n{BASE}[conditions.sum]', "no condition 'men'"),
        (f'seeds = [1]\n{BASE}env_name = "FetchPsh-v4"', "Did you mean FetchPush-v4?"),
        (f"seeds = {list(range(20_001))}", "20,001 runs, and the limit of a study is 20,000"),
        (
            f"seeds = [1]\n[grid]\nn_step = {THOUSAND}\nn_cycles = {THOUSAND}",
            "1,000,000 conditions",
        ),
        (f"[grid]\nn_step = {THOUSAND}\nseeds = [{THOUSAND}]", "1,000,000 runs"),
        (f"seeds = [1]\npanels = ['n_step']\n[grid]\nn_step = {THOUSAND[:101]}", "101 panels"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_wrong_study_is_refused_before_any_file_is_written(refusal, text, message):
    Path("s.toml").write_text(text)
    assert message in refusal("study", "s.toml")
    assert not Path("runs").exists()


def test_every_name_gets_a_folder_of_its_own():
    names = ["_base", "base", "Base", "$", "..", "report", "a|b", "a/b", "基线", "基线" * 60]
    runs = runs_by_name(**dict.fromkeys(names, 0.5))
    for run in runs.values():
        write_run(run, [1])
    folders = [path.name for path in Path("out").iterdir()]
    assert len({name.lower() for name in folders} - {"report"}) == len(names)
    assert {"base", "a_b", "基线"} < set(folders)


def test_a_stored_condition_keeps_its_folder_as_its_namesakes_come_and_go():
    store(runs_by_name(_base=0.5)["_base"])
    both = runs_by_name(base=0.6, _base=0.5)
    assert both["_base"].folder == Path("out/base/seed1") != both["base"].folder
    store(both["base"])
    assert runs_by_name(base=0.6)["base"].folder == both["base"].folder


def test_a_folder_that_does_not_name_its_condition_is_found_by_the_plain_name():
    write_run(runs_by_name(**{"a, b": 0.5})["a, b"], [1])
    assert runs_by_name(**{"other": 0.6, "a, b": 0.5})["a, b"].folder == Path("out/a_b/seed1")


def test_a_condition_may_have_fewer_seeds():
    runs = read_study(STUDIES / "sum_vs_mean.toml").runs(Path())
    assert [one.seed for one in runs if one.condition.name == "mean-linear"] == [1, 2, 3, 4, 5]
    assert len(runs) == 25


def test_the_study_file_in_the_docs_is_valid():
    page = (ROOT / "docs/guides/studies.md").read_text()
    assert len(study_of(page.partition("```toml")[2].partition("```")[0]).runs(Path())) == 20
