"""A task trains alike in any units."""

import json

import numpy as np
import onnxruntime
import pytest
from support import (
    collected,
    first_batches,
    log_of,
    python_example,
    timeless_log,
    tiny,
    trainer_for,
)
from toy_tasks import InUnits

import her
from her.config.settings import PAPER_UNITS

TASK = "toy_tasks:InUnits-v0"
TUNED = {"goal_offset": True, "move_bonus": 0.5, "moving_share": 0.5, "relative_action_l2": 0.3}
RECIPES = [{}, {"algorithm": "td3"}, {"algorithm": "sac"}, {**TUNED, "n_step": 2}]


def in_units(units, cost=1.0, hit=0.0, **settings):
    kwargs = {"units": units, "miss": hit - cost, "hit": hit}
    return tiny(env_name=TASK, env_kwargs=kwargs, **settings)


def learnt(config):
    trainer = trainer_for(config)
    for _ in range(2):
        trainer.run_cycle()
    return trainer


@pytest.mark.parametrize("units", range(12))
def test_training_in_random_units_gives_the_same_networks(units):
    cost, recipe = 10 ** np.random.default_rng(units).uniform(-6, 6), RECIPES[units % len(RECIPES)]
    cost = float(f"{cost:.3g}")
    # Under SGD, so that rounding is not blown up to whole steps.
    plain, other = (
        learnt(in_units(*one, optimizer="sgd", **recipe))
        for one in ((0,), (units + 1, cost, cost * (units in (4, 5, 6))))
    )
    (expected,), (found,) = (first_batches(one) for one in (plain, other))
    for name, values in expected.tensors().items():
        np.testing.assert_allclose(found.tensors()[name], values, atol=1e-3, err_msg=name)
    assert found.return_bounds == pytest.approx(expected.return_bounds, abs=1e-4)
    np.testing.assert_allclose(*(one.model.weights for one in (plain, other)), atol=1e-6)


@pytest.mark.parametrize("units", [None, 3, 4])
def test_an_entry_is_ignored_while_constant_and_seen_once_it_moves(units):
    trainer = collected(tiny(env_name=TASK, env_kwargs={"units": units, "late": 10**9}), 3)
    sizes = first_batches(trainer)[0].inputs.abs().amax(dim=0).tolist()
    assert min(sizes[:2]) > 1
    assert (sizes[2], sizes[4]) == pytest.approx((0, 0), abs=1e-9)
    assert sizes[3] > 1
    for env in trainer.envs:
        env.unwrapped.late = 0
    trainer.collect()
    assert 1 < first_batches(trainer)[0].inputs[:, 4].abs().max() <= 5


@pytest.mark.slow
def test_the_policy_its_export_and_the_numpy_reader_centre_before_they_round(cli):
    config = tiny(env_name=TASK, env_kwargs={"units": 5}, n_epochs=1, n_cycles=2, goal_offset=True)
    folder, env = her.train(config), InUnits(units=5)
    assert np.abs(env.offsets / env.scales).max() > 1e5
    seen = env.reset(seed=0)[0]
    expected = learnt(config).policy(seen)
    np.testing.assert_array_equal(her.load_policy(folder)(seen), expected)
    exec(python_example("files.md"), page := {})
    np.testing.assert_allclose(
        page["act"](folder / "policy.safetensors", seen), expected, atol=1e-5
    )
    assert cli("export", folder, "-o", "a.onnx")[0] == 0
    feed = {entry: values[None] for entry, values in seen.items()}
    (actions,) = onnxruntime.InferenceSession("a.onnx").run(None, feed)
    np.testing.assert_allclose(actions[0], expected, atol=1e-5)


def test_scales_are_shown_stored_and_taken_from_the_run_on_resume(capsys):
    folder = her.train(in_units(2, 0.01, n_epochs=1))
    assert "reward unit 0.01;" in capsys.readouterr().out
    assert json.loads((folder / "config.json").read_text())["scales"]["reward"] == 0.01
    her.resume(folder, allow_import=True, n_epochs=2)
    assert timeless_log(folder) == timeless_log(her.train(in_units(2, 0.01)))
    assert -0.5 < float(log_of(folder)[-1]["mean_q"]) < 0


def test_a_value_that_is_given_is_in_the_tasks_own_units():
    given = {"action_l2": 0.5, "initial_temperature": 0.02, "std_floor": 7, "clip_obs": 0.25}
    trainer = collected(in_units(None, 0.1, algorithm="sac", min_move=9, **given))
    algorithm = trainer.algorithm
    assert (algorithm.action_l2, algorithm.initial_temperature) == pytest.approx((5, 0.2))
    assert set(trainer.policy.normalizer.std) == {7}
    assert trainer.policy.measured(np.ones(9), None).max() == 0.25
    assert trainer.run.scales.has_moved(np.zeros(2), np.array([[6, 6], [7, 7]])).tolist() == [0, 1]


@pytest.mark.parametrize(
    "name", ["Point", "FarPrize", "SaysWhenItEnds", "SaysWhenItFalls", "Cliff"]
)
@pytest.mark.parametrize(("miss", "hit"), [(0, 1), (2, 6), (-3, -1)])
def test_any_two_rewards_train_as_minus_one_and_zero_however_episodes_end(name, miss, hit):
    plain, other = (
        first_batches(
            collected(tiny(env_name=f"toy_tasks:{name}-v0", env_kwargs=one, gamma=0.9), 9)
        )[0]
        for one in ({}, {"miss": miss, "hit": hit})
    )
    np.testing.assert_allclose(other.rewards, plain.rewards, atol=1e-4)
    np.testing.assert_array_equal(other.discounts, plain.discounts)
    assert {*plain.rewards.numpy().round(3).tolist()} <= {0, -1, -9, -10}


def test_the_values_of_a_prize_are_reported_in_the_tasks_own_rewards():
    config = tiny(
        env_name="toy_tasks:EndsOnSuccess-v0", env_kwargs={"miss": 0, "hit": 4}, gamma=0.5
    )
    run = collected(config, 9).run
    to_the_critic = np.array([0, -1, -1.5, -2])  # the goal in 1, 2 and 3 steps, and never
    assert run.endings.ends_at_goal
    assert run.scales.returns(to_the_critic, ends_at_goal=True).tolist() == [4, 2, 1, 0]


@pytest.mark.parametrize("setting", [{"patience": 50}, {"gamma": "auto"}, {"near_miss": 0.5}])
def test_a_setting_that_reads_the_task_changes_no_unit(setting):
    trainer = trainer_for(tiny(env_name="FetchPush-v4", episodes_per_worker=1, **setting))
    assert {name: getattr(trainer.config, name) for name in PAPER_UNITS} == PAPER_UNITS
    scales, inputs = trainer.task.scales, trainer.policy.inputs
    assert (scales.floors, scales.min_move, scales.centres, len(inputs)) == (0.01, 0.001, (), 28)


def test_the_papers_tasks_keep_its_numbers_until_they_are_wrapped():
    plain, wrapped = (
        trainer_for(tiny(env_name="FetchReach-v4", env_wrappers=one, episodes_per_worker=1))
        for one in ([], ["toy_plugins:Noisy"])
    )
    assert {name: getattr(plain.config, name) for name in PAPER_UNITS} == PAPER_UNITS
    assert (plain.task.scales.floors, wrapped.config.std_floor) == (0.01, "auto")
    # What is measured there is close to them.
    np.testing.assert_allclose(wrapped.task.scales.floors[-3:], 0.012, atol=0.0025)
    np.testing.assert_allclose(wrapped.task.scales.min_move, 0.0012, atol=0.00025)
