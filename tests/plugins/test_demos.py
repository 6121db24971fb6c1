"""Recording demonstrations, reading them, and learning from them."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from made_up import BATCH, NETWORKS, write_demos
from support import check_task, log_of, python_example, timeless_log, tiny, tiny_flags

import her
from her.plugins.built_in.losses import Demonstrations
from her.store.demos import demos_buffer


@pytest.mark.parametrize(("q_filter", "expected"), [(True, 0.5 / 2), (False, (0.5 + 2.5) / 2)])
def test_cloning_takes_the_demonstrated_actions_that_the_critic_prefers(q_filter, expected):
    # The actor gives (0.5, -0.5), and the critic likes the first dimension to be high.
    actions = torch.tensor([[1.0, 0], [-1, 0], [1, 1]])
    cloning = Demonstrations(None)
    settings = {"batch_size": 3, "demo_batch_size": 2, "bc_weight": 6, "reward_unit": 2}
    cloning.run = SimpleNamespace(config=SimpleNamespace(**settings, q_filter=q_filter))
    loss = cloning.cloning_loss(NETWORKS, replace(BATCH, actions=actions.roll(1, 0)))
    assert loss == pytest.approx(3 * expected)


def test_recorded_episodes_replay_the_task_in_its_own_units(cli):
    name, kwargs = "toy_tasks:Cliff-v0", {"low": 10, "high": 14}
    folder = her.train(tiny(env_name=name, env_kwargs=kwargs))
    status, out, _ = cli("eval", folder, "--allow-import", "--record", "new/d.npz", "--json")
    with np.load("new/d.npz") as file:
        lengths, dead_ends = file["length"], file["dead_end"]
        assert (status, file["success"].mean()) == (0, json.loads(out)["success_rate"])
        assert file["action"][:, 0].min() >= 10
    buffer = demos_buffer(Path("new/d.npz").read_bytes(), Path(), check_task(name, kwargs).layout)
    steps = buffer.steps_since(0)
    assert lengths.min() < lengths.max()
    assert (len(steps), buffer.dead_ends.sum()) == (lengths.sum(), dead_ends.sum())
    moved = steps.achieved_at(steps.t) + 0.25 * buffer.actions[steps.rows_at(steps.t)]
    np.testing.assert_allclose(moved.clip(-1, 1), steps.achieved_at(steps.t + 1), atol=1e-5)


@pytest.mark.slow
def test_the_script_in_the_docs_writes_demos_that_teach_reach_in_200_steps():
    exec(python_example("demos.md"), {})
    settings = {"n_epochs": 1, "n_cycles": 2, "n_batches": 300, "n_test_rollouts": 10}
    config = tiny(env_name="FetchReach-v4", batch_size=64, hidden_sizes=(64, 64), **settings)
    shown = her.Config(**{**vars(config), "demos": "reach.npz", "q_filter": False})
    alone, taught = (log_of(her.train(one))[0] for one in (config, shown))
    assert alone["env_steps"] == taught["env_steps"] == "200"
    assert float(alone["success_rate"]) < 0.5 < float(taught["success_rate"])


def test_a_run_with_demos_resumes_from_its_own_copy():
    settings = {**write_demos(), "algorithm": "td3"}
    unbroken = her.train(tiny(**settings))
    her.train(tiny(run_dir="run", **settings, n_epochs=1))
    write_demos(action=np.ones((3, 4, 2)))
    assert timeless_log(her.resume("run", allow_import=True, n_epochs=2)) == timeless_log(unbroken)
    assert float(log_of("run")[0]["cloning_loss"]) > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action": None, "actions": [1]}, "lacks 'action'"),
        ({"action": np.zeros((3, 5, 2))}, "need (3, 6, 2)"),
        ({"action": np.zeros(4)}, "(episodes, steps, ...)"),
        ({"action": np.zeros((3, 4))}, "This task needs (2,)"),
        ({"observation": np.zeros((3, 5, 3))}, "'observation' of episode 0 does not fit"),
        ({"action": np.full((3, 4, 2), 1.1)}, "outside the task's bounds"),
        ({"observation": np.full((3, 5, 2), np.nan)}, "episode 0 has NaN or infinity in row 0 of"),
        ({"observation": np.array([{}])}, "plain arrays"),
        ({"length": [4, 5, 1]}, "from 1 to 4"),
        ({"dead_end": [0, np.nan, 1]}, "true or false"),
        ({"lengths": [4, 2, 1]}, "Did you mean length?"),
        ({"format": 99}, "Upgrade her"),
    ],
)
def test_wrong_demos_are_refused_before_any_file_is_written(refusal, changes, message):
    assert message in refusal("train", *tiny_flags(**write_demos(**changes)))
    assert not Path("runs").exists()
