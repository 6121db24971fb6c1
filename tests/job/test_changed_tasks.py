"""Wrappers, a test task of its own, and warm starts."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import (
    ROOT,
    TESTS,
    log_of,
    some_observations,
    timeless_log,
    tiny,
    tiny_flags,
    trainer_for,
)
from toy_plugins import Narrowed, Noisy, OwnActor, Reporting, halved
from toy_tasks import Robot

import her
from her.job.startup import open_run
from mpi_utils.world import World

STILL = {"lr_actor": 1e-30, "lr_critic": 1e-30, "n_epochs": 1, "n_cycles": 1, "seed": 7}


def test_wrappers_wrap_the_test_task_and_that_of_eval_with_consent(cli, refusal):
    folder = her.train(tiny(env_wrappers=[Reporting], n_epochs=1))
    (row,) = log_of(folder)
    numbers = {name: float(value) for name, value in row.items() if name.startswith("info_")}
    assert numbers == {"info_t": 8, "info_t_final": 15, "info_arm_is_hot": 1} | {
        "info_arm_is_hot_final": 1
    }
    named = ("--env-name", "toy_tasks:Point-v0", "--json", "--episodes", 1)
    assert "--env-wrappers toy_plugins:Reporting" in refusal("eval", folder, *named)
    assert json.loads(cli("eval", folder, *named, "--allow-import")[1])["info_t"] == 8
    assert "info_t" not in json.loads(cli("eval", folder, *named, "--env-wrappers")[1])
    policy = her.load_policy(folder)
    assert type(her.make_env(policy.env_name, env_wrappers=policy.env_wrappers)) is Reporting


def test_what_a_wrapper_remembers_survives_a_resume():
    folder = her.train(tiny(env_wrappers=[Narrowed], n_epochs=1))
    her.resume(folder, allow_import=True, n_epochs=2)
    unbroken = her.train(tiny(env_wrappers=[Narrowed]))
    assert log_of(folder)[1]["replica_hash"] == log_of(unbroken)[1]["replica_hash"]


def test_the_test_task_takes_the_training_arguments_and_its_own_on_top(cli, refusal):
    trained = {"miss": -2, "hit": -1, "max_episode_steps": 9}
    folder = her.train(tiny(env_kwargs=trained, test_env_kwargs={"miss": -1.0}, n_epochs=1))
    assert log_of(folder)[0]["mean_return"] == "-9.0"
    assert json.loads(cli("eval", folder, "--allow-import", "--json")[1])["mean_return"] == -9
    plain = her.train(tiny(env_kwargs=trained, n_epochs=1))
    assert log_of(folder)[0]["replica_hash"] == log_of(plain)[0]["replica_hash"]
    for wrong in ({"high": 2}, {"colour": 1}):
        assert "With --test-env-kwargs" in refusal("train", *tiny_flags(test_env_kwargs=wrong))


def test_a_wrapped_fetch_keeps_the_fast_preset_while_its_observations_keep_their_meaning():
    small = {"n_epochs": 1, "n_cycles": 1, "n_batches": 1, "n_test_rollouts": 1, "num_workers": 1}
    small["env_name"] = "FetchPush-v4"
    folder = her.train(her.Config.from_preset("fast", env_wrappers=[Noisy], **small))
    assert her.load_runs(folder)[["env_name", "mirror"]].values.tolist() == [["FetchPush-v4", True]]
    with pytest.raises(her.InputError, match=r"rescale.*--relative-inputs"):
        her.train(her.Config.from_preset("fast", env_wrappers=[halved], **small))


@pytest.mark.parametrize("settings", [{}, {"algorithm": "sac"}, {"plugins": [OwnActor]}])
@pytest.mark.parametrize("part", ["", "policy.safetensors"])
@pytest.mark.slow
def test_a_warm_start_takes_the_networks_and_the_normaliser(settings, part):
    source = her.train(tiny(n_cycles=10, n_epochs=1, **settings))
    seen, actions = some_observations(20), np.zeros((20, 2))
    with ExitStack() as cleanup:
        run = open_run(tiny(init_from=source / part, seed=7, **settings), World(), cleanup)
    replica, expected = run.trainer.replica, her.load_policy(source, allow_import=True)(seen)
    np.testing.assert_allclose(replica.policy(seen), expected, atol=1e-5)
    values = replica.run.values(np.hstack(list(seen.values())), actions)
    assert np.allclose(values, her.load_critic(source)(seen, actions), atol=1e-5) == (not part)
    assert replica.run.env_steps == len(run.trainer.team.workers[0].buffer) == 0


@pytest.mark.parametrize("part", ["", "policy.safetensors"])
@pytest.mark.parametrize("name", ["toy_tasks:Point-v0", "HandReach-v3"])
@pytest.mark.parametrize(("first", "second"), [("tuned", "reference"), ("reference", "tuned")])
@pytest.mark.slow
def test_a_warm_start_under_another_preset_takes_the_networks_as_they_were(
    name, first, second, part
):
    small = {"env_name": name, "n_epochs": 1, "n_cycles": 1, "n_batches": 2, "n_test_rollouts": 0}
    source = her.train(her.Config.from_preset(first, **small, hidden_sizes=(9, 7), polyak=0))
    with ExitStack() as cleanup:
        config = her.Config.from_preset(second, **small, init_from=source / part, gamma=0.9)
        replica = open_run(config, World(), cleanup).trainer.replica
    seen = her.make_env(name).reset(seed=0)[0]
    action = her.load_policy(source)(seen)
    np.testing.assert_allclose(replica.policy(seen), action, atol=1e-5)
    if not part:
        value = replica.run.values(replica.run.layout.state_of(seen)[None], action[None])
        assert value[0] == pytest.approx(her.load_critic(source)(seen, action), abs=1e-5)


@pytest.mark.parametrize("plugins", [[], [OwnActor]])
def test_a_robot_takes_only_the_steps_that_are_asked_for(plugins, monkeypatch):
    robot = {"env_name": "toy_tasks:Robot-v0", "n_test_rollouts": 0, "plugins": plugins}
    robot |= {"n_epochs": 1, "n_cycles": 1, "episodes_per_worker": 1}
    folder = her.train(tiny(**robot))
    simulated = her.train(tiny(plugins=plugins, n_epochs=1))
    for start, steps in (
        (lambda: her.resume(folder, allow_import=True), 0),
        (lambda: her.resume(folder, allow_import=True, n_epochs=2), 15),
        (lambda: her.train(tiny(**robot, init_from=folder)), 15),
        (lambda: her.train(tiny(**robot, init_from=simulated / "policy.safetensors")), 15),
    ):
        monkeypatch.setattr(Robot, "steps", 0)
        start()
        assert Robot.steps == steps
    assert "success_rate" not in log_of(folder)[0]


def test_a_warm_start_refuses_a_reward_that_ignores_its_goal_on_its_first_episode(finished_run):
    task = {"env_name": "toy_tasks:Slow-v0", "env_kwargs": {"fault": "own goal"}}
    with pytest.raises(her.InputError, match="ignores the desired goal"):
        her.train(tiny(**task, init_from=finished_run))


def test_the_start_holds_no_action_and_never_steers():
    actions = []

    class Watched(gymnasium.ActionWrapper):
        def action(self, action):
            actions.append(action)
            return action

    trainer_for(tiny(env_wrappers=[Watched]))
    assert 200 <= len(actions) < 400
    assert abs(np.corrcoef(np.array(actions)[:-1, 0], np.array(actions)[1:, 0])[0, 1]) < 0.2
    assert np.abs(actions).mean() == pytest.approx(0.5, abs=0.05)


def test_the_actor_of_a_policy_file_rests_while_its_new_critic_catches_up(finished_run):
    source = finished_run / "policy.safetensors"
    folder = her.train(tiny(init_from=source, polyak=0, n_cycles=5, n_epochs=1))
    for epochs, has_learnt in ((2, False), (3, True)):
        her.resume(folder, allow_import=True, n_epochs=epochs)
        old, new = (her.load_policy(one).actor.body.layers[0].weight for one in (source, folder))
        assert old.equal(new) != has_learnt


def test_a_warm_run_resumes_with_the_inputs_of_a_source_that_is_gone():
    source = her.train(tiny(goal_offset=True, n_epochs=1))
    unbroken = her.train(tiny(init_from=source))
    folder = her.train(tiny(init_from=source, n_epochs=1))
    shutil.rmtree(source)
    assert timeless_log(her.resume(folder, allow_import=True, n_epochs=2)) == timeless_log(unbroken)


@pytest.mark.filterwarnings("ignore:.*the task may differ")
def test_a_shipped_policy_and_a_run_of_format_1_start_new_runs():
    policy = ROOT / "experiments/policies/FetchReach-v4.safetensors"
    warm = her.Config(init_from=policy, n_test_rollouts=4, n_batches=1, **STILL)
    assert log_of(her.train(warm))[0]["success_rate"] == "1.0"
    old, seen = TESTS / "fixtures/format-1-sac", some_observations(5, 10, 3)
    settings = {"env_name": "FetchReach-v4", "algorithm": "sac", "hidden_sizes": (8, 8)}
    new = her.train(tiny(init_from=old, train_horizon=1, **settings, **STILL))
    values = [her.load_critic(run)(seen, np.zeros((5, 4))) for run in (old, new)]
    np.testing.assert_allclose(*values, atol=0.05)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"plugins": ("toy_plugins:OwnActor",)}, "Give the algorithm and the plugins"),
        ({"env_name": "FetchReach-v4"}, "FetchReach-v4 has observation (10,)"),
        ({"init_from": "nowhere"}, "no policy at nowhere"),
    ],
)
def test_a_warm_start_that_does_not_fit_is_refused(finished_run, refusal, changes, message):
    assert message in refusal("train", *tiny_flags(**{"init_from": finished_run, **changes}))
    assert not Path("runs").exists()
