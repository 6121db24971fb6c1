"""The estimate of a study takes what `her train` takes, and refuses what it refuses."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from made_up import write_demos
from support import TINY, tiny

import her
from her.study import cost
from her.study.file import read_study


class NeedsOption(her.DDPG):
    def __init__(self, weight):
        self.weight = weight


class Brought(her.Plugin):
    def __init__(self, cycles):
        self.cycles = cycles

    def settings(self, env):
        return {"n_cycles": self.cycles}

    def cut_return(self, step):
        return np.zeros(len(step.actions), bool)


class Brings(her.DDPG):
    plugins = (Brought,)


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(one)}" for key, one in value.items()) + "}"
    return json.dumps(value)


def runs_of(rest="", **settings):
    head = "budget = { updates = 24 }" if "dataset" in settings else ""
    Path("s.toml").write_text(f"seeds = [1]\n{head}\nbase = {as_toml(TINY | settings)}\n{rest}")
    return read_study(Path("s.toml")).runs(Path("runs/s"))


def cost_of(**settings):
    return cost.costs_of(runs_of(**settings))["base"]


def logged(episodes=20):
    states = np.random.default_rng(0).uniform(-1, 1, (episodes, 5, 2))
    goals = states[:, -1:].repeat(5, axis=1)
    arrays = {"observation": states, "achieved_goal": states, "desired_goal": goals}
    np.savez("logged.npz", **arrays, action=np.diff(states, axis=1) / 2)
    return {"dataset": "logged.npz", "buffer_size": 10**6}


BRINGS = {"algorithm": f"{__name__}:Brings", "plugin_kwargs": {"Brought": {"cycles": 5}}}
ACCEPTED = {
    "options": lambda: {"algorithm": f"{__name__}:NeedsOption", "algorithm_kwargs": {"weight": 1}},
    "dataset": logged,
    "dataset alone": lambda: logged() | {"env_name": "none", "goal_tolerance": 0.3},
    "demos": write_demos,
    "warm start": lambda: {"init_from": str(her.train(tiny(n_epochs=1)))},
    "batch": lambda: {"env_name": "wide_tasks:synced", "num_envs": 4},
    "a gpu elsewhere": lambda: {"device": "cuda", "plugins": ["toy_plugins:OwnActor"]},
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_what_can_be_trained_is_estimated(name):
    found = cost_of(**ACCEPTED[name]())
    assert (found.updates, found.core_seconds > 0) == (24, True)
    assert (found.steps == 0) == name.startswith("dataset")


def test_the_plugins_of_an_algorithm_get_their_options_and_settle_values():
    assert cost_of(**BRINGS, n_step=2).updates == 2 * 5 * 4


def test_settings_that_diverge_are_a_result_and_not_refused():
    assert cost_of(optimizer="sgd", lr_critic=1e30)[1:3] == (24, None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algorithm": f"{__name__}:NeedsOption"}, "missing a required argument"),
        (BRINGS, "needs --n-step above 1"),
        ({"demos": "absent.npz", "demo_batch_size": 8}, "absent.npz"),
        ({"init_from": "absent"}, "absent"),
        ({"test_env_kwargs": {"absent": 1}}, "--test-env-kwargs"),
        ({"state_prediction": 1}, "needs images"),
    ],
)
def test_a_wrong_condition_is_refused_before_any_run(refusal, settings, message):
    runs_of(f"[conditions]\ngood = {{}}\nbad = {as_toml(settings)}")
    said = refusal("study", "s.toml")
    assert "The condition 'bad'" in said
    assert message in said
    assert not Path("runs").exists()


def test_a_stored_run_no_longer_needs_the_source_of_its_warm_start():
    source = her.train(tiny(n_epochs=1))
    (run,) = runs_of(init_from=str(source))
    her.train(replace(run.config, run_dir=run.folder, n_epochs=1))
    shutil.rmtree(source)
    assert cost.costs_of([run])["base"].updates == 24


def test_a_dataset_counts_in_the_memory():
    small, large = (cost_of(**logged(episodes)).memory for episodes in (20, 2020))
    assert large - small > 2 * 2000 * 5 * 6 * 4  # as read, and in the buffer


def test_a_grid_of_numbers_is_planned_once_and_warns_once(monkeypatch, capsys):
    plans, make_plan = [], cost.make_plan
    monkeypatch.setattr(cost, "make_plan", lambda *x, **y: plans.append(1) or make_plan(*x, **y))
    grid = "[grid]\nn_batches = [4, 8]\nlr_actor = [0.1, 0.2, 0.3]\nlayer_norm = [false, true]"
    costs = cost.costs_of(runs_of(grid, offset_only=True))
    assert [one.updates for one in costs.values()] == [24] * 6 + [48] * 6
    assert len(plans) == 2
    assert capsys.readouterr().err.count("--offset-only has no effect") == 1


@pytest.mark.process
def test_a_dataset_without_a_task_is_trained_and_has_no_measures(cli):
    runs_of(**logged(), env_name="none", goal_tolerance=0.3)
    status, out, _ = cli("study", "s.toml")
    assert (status, "these have no measures: base." in out) == (0, True)
