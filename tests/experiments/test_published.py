"""The policies, logs, studies and notebook that the repository ships."""

import json
import os
import sys
from pathlib import Path

import nbformat
import pytest
from committed_studies import RESULTS, STUDIES, results_of
from nbclient import NotebookClient
from support import ROOT, run

import her
from her.config.fields import about
from her.config.settings import DERIVED, EXTRAS, FETCH, FIELDS, experiment_of
from her.config.values import in_paper_units
from her.job.planning import make_plan
from her.store.manifest import read_manifest
from her.study.file import read_study

STUDY_NAMES = {file.stem for file in STUDIES.glob("*.toml")}
WITH_EXTRAS = {
    "algorithms_push",
    "discrete_demos",
    "fast_rates",
    "fast_sum_vs_mean",
    "high_epsilon",
    "tuned",
    "tuned_ablations",
    "tuned_long",
    "tuned_workers",
    "worked_tasks",
    "ideas",
    "memory",
    "offline",
    *("batched", "bit_flipping", "camera_push", "camera_reach", "logged_push", "tuned_demos"),
}
NOT_RUN = {"push_1_to_19_workers"}
LACKING = {"one_worker_claims": 11}  # five were stopped once solved, and six never ran
PLAIN = her.Config()


@pytest.mark.filterwarnings("ignore:.*the task may differ")
@pytest.mark.parametrize(
    "name", ["FetchReach-v4", "FetchPush-v4", "FetchPickAndPlace-v4", "FetchSlide-v4"]
)
@pytest.mark.slow
def test_a_shipped_policy_solves_the_stock_task(name):
    policy = her.load_policy(ROOT / f"experiments/policies/{name}.safetensors")
    env, successes = her.make_env(name), 0
    for seed in range(15):
        observation, _ = env.reset(seed=seed)
        for _ in range(50):
            observation, *_, info = env.step(policy(observation))
        successes += info["is_success"]
    assert successes >= (10 if "Slide" in name else 13)


@pytest.mark.parametrize(
    ("folder", "preset"),
    [
        ("reference/push", "reference"),
        ("fast/push/seed11", "fast"),
        ("fast/pick-and-place/seed11", "fast"),
        ("fast/slide/seed11", "fast"),
    ],
)
def test_published_curves_were_made_with_todays_presets(folder, preset):
    folder = RESULTS / folder
    stored = experiment_of(vars(read_manifest(folder)[0]))
    chosen = {name: stored[name] for name in ("env_name", "seed", "num_workers", "algorithm")}
    chosen["dead_end_cost"] = stored["dead_end_cost"]  # no episode of Fetch terminates
    assert stored == experiment_of(vars(in_paper_units(her.Config.from_preset(preset, **chosen))))
    assert her.load_runs(folder)["success_rate"].max() >= (0.75 if "slide" in folder.parts else 0.9)


@pytest.mark.parametrize(
    ("name", "least", "flags"),
    [
        ("HandReach-v3", 0.6, []),
        ("HandManipulateBlockRotateZ-v1", 0.3, []),
        ("PointMaze_Medium-v3", 0.8, []),
        ("PointMaze_Large-v3", 0.8, []),
        ("parking-v0", 0.5, ["--env-kwargs", '{"max_episode_steps": 50}']),  # it is slow
    ],
)
@pytest.mark.filterwarnings("ignore:.*the task may differ")
@pytest.mark.slow
def test_a_shipped_policy_of_the_tuned_preset_solves_its_task(cli, name, least, flags):
    policy = ROOT / f"experiments/policies/{name}.safetensors"
    _, out, _ = cli("eval", policy, "--episodes", 20, "--json", "--allow-import", *flags)
    assert json.loads(out)["success_rate"] >= least


@pytest.mark.slow
@pytest.mark.parametrize(
    "condition", read_study(STUDIES / "tuned.toml").conditions, ids=lambda condition: condition.name
)
def test_the_tuned_preset_derives_today_what_its_published_runs_had(condition, monkeypatch):
    monkeypatch.chdir(ROOT)  # A study names its own tasks from there.
    if "panda" in condition.config.env_name:
        pytest.importorskip("panda_gym", reason="pybullet has wheels for x86 Linux only")
    today = make_plan(condition.config, None, 1, bf16_is_native=True).config
    folder = RESULTS / "tuned" / condition.name.replace(", ", "_") / f"seed{condition.seeds[0]}"
    stored, _ = read_manifest(folder)
    assert [getattr(stored, name) for name in DERIVED] == [getattr(today, name) for name in DERIVED]


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(STUDY_NAMES - NOT_RUN))
def test_a_study_matches_its_committed_logs_and_has_all_its_runs(name):
    statuses = results_of(name).statuses["status"]
    assert sum(statuses != "done") == LACKING.get(name, 0)


@pytest.mark.process
def test_the_notebook_redraws_every_figure():
    notebook = nbformat.read(ROOT / "plots/curves.ipynb", as_version=4)
    committed = figures_in(notebook)
    NotebookClient(notebook, resources={"metadata": {"path": ROOT / "plots"}}).execute()
    names = [path.stem for path in (ROOT / "plots").glob("*.png")]
    assert figures_in(notebook) == committed >= len(names)
    assert all(any(f'"{name}"' in cell.source for cell in notebook.cells) for name in names)


def figures_in(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.parametrize("name", sorted(STUDY_NAMES - WITH_EXTRAS))
def test_a_study_keeps_to_the_reference_algorithm(name):
    for condition in read_study(STUDIES / f"{name}.toml").conditions:
        changed = {name for name in FIELDS if vars(condition.config)[name] != vars(PLAIN)[name]}
        assert not {about(FIELDS[name]).group for name in changed} & {EXTRAS, FETCH}


@pytest.mark.parametrize("name", ["sum_vs_mean_reach", "sum_vs_mean", "single_process"])
def test_the_quick_form_of_a_study_has_every_condition_once(cli, name):
    status, out, _ = cli("study", STUDIES / f"{name}.toml", "--quick", "--dry-run")
    listed = [line.split()[1] for line in out.splitlines() if line.endswith("not started")]
    conditions = read_study(STUDIES / f"{name}.toml").conditions
    assert (status, listed) == (0, [one.name for one in conditions])


@pytest.mark.process
def test_the_script_runs_a_study_by_its_name():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [ROOT / "experiments/study.sh", "sum_vs_mean_reach", "--quick", "--only", 16]
    done = run(command, {"PATH": path})
    assert done.returncode == 0, done.stderr
    runs = her.load_runs("runs/sum_vs_mean_reach/_quick")
    assert (list(runs["epoch"]), runs["lr_scaling"][0]) == ([1, 2], "sqrt")
