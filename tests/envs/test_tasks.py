"""Tasks of users' own: what the start-up check finds, what it refuses, and that they are learnt."""

from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from support import (
    HER,
    check_task,
    collected,
    first_batches,
    log_of,
    python_example,
    run,
    tiny,
    tiny_flags,
)
from toy_tasks import RADIUS, Mirrored, Point, near

import her

LEARNS = {
    "n_epochs": 1,
    "n_cycles": 30,
    "n_batches": 15,
    "batch_size": 128,
    "buffer_size": 10_000,
    "hidden_sizes": (32, 32),
    "episodes_per_worker": 3,
    "lr_actor": 0.003,
    "lr_critic": 0.003,
    "polyak": 0.5,
    "gamma": 0.9,
    "n_test_rollouts": 50,
}


def toy(name):
    return f"toy_tasks:{name}-v0"


def transitions(name, **changes):
    trainer = collected(tiny(env_name=toy(name), buffer_size=5000, **changes), cycles=60)
    return trainer.sample(2000)


def reached(batch):
    return near(batch.next_states[:, 2:4], batch.next_states[:, 4:])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Point", {"env_kwargs": {"low": 10, "high": 14, "miss": 0, "hit": 1}}),
        ("Dense", {}),
        ("EndsOnSuccess", {}),
        ("SaysWhenItEnds", {"env_kwargs": {"miss": 0, "hit": 1}}),
        ("ReadsInfo", {}),
        ("ReusesArrays", {}),
        ("HidesPosition", {}),
        ("Bumper", {}),
        ("Nested", {}),
        ("Quadrants", {}),
        ("Mirrored", {"n_cycles": 90}),
        ("FarPrize", {"env_kwargs": {"miss": 0, "hit": 1}, "n_cycles": 90, "n_epochs": 4}),
        ("PositiveDense", {}),
        ("DenseEndsUnflagged", {}),
        ("Quiet", {}),
        ("InUnits", {"env_kwargs": {"units": 1, "miss": -1e-4, "late": 1000}}),
    ],
)
def test_the_task_is_learnt(name, settings):
    folder = her.train(tiny(env_name=toy(name), **LEARNS | settings))
    assert float(log_of(folder)[-1]["success_rate"]) >= 0.8


@pytest.mark.parametrize(
    ("name", "takes_batches", "reads_info"),
    [
        ("Point", True, False),
        ("ChecksInfo", True, True),
        ("NoBatches", False, False),
        ("ReadsInfo", False, True),
        ("ReadsInfoQuietly", False, True),
        ("BatchesOnly", True, True),
    ],
)
def test_the_reward_is_called_in_the_fastest_way_that_is_right(name, takes_batches, reads_info):
    (worker,) = collected(tiny(env_name=toy(name))).workers
    assert (worker.oracle.rewards.takes_batches, worker.oracle.reads_info) == (
        takes_batches,
        reads_info,
    )
    assert (worker.buffer.infos is not None) == reads_info


@pytest.mark.parametrize("limit", [12, 1200])
def test_a_task_that_limits_itself_is_never_cut_short(limit):
    config = tiny(env_name=toy("LimitsItself"), env_kwargs={"limit": limit}, buffer_size=3000)
    assert set(collected(config).buffer.steps_since(0).length) == {limit}


def test_short_random_episodes_decide_no_horizon():
    assert check_task(toy("Fenced"), {}).horizon == 1000


def test_the_networks_see_every_entry_and_so_do_the_policys_readers(cli, capsys):
    folder = her.train(tiny(env_name=toy("Mirrored"), n_epochs=1))
    assert "do not see this entry. toy_tasks:Mirrored-v0's 'label'" in capsys.readouterr().err
    policy, (seen, _) = her.load_policy(folder), Mirrored().reset(seed=0)
    for key in ("observation", "signs", "achieved_goal", "desired_goal"):
        assert (policy({**seen, key: -seen[key]}) != policy(seen)).any()
    exec(python_example("files.md"), page := {})
    np.testing.assert_allclose(
        page["act"](folder / "policy.safetensors", seen), policy(seen), atol=1e-5
    )
    assert cli("export", folder, "-o", "a.onnx")[0] == 0
    feed = {key: np.float32([one]) for key, one in seen.items() if key != "label"}
    (actions,) = onnxruntime.InferenceSession("a.onnx").run(None, feed)
    np.testing.assert_allclose(actions[0], policy(seen), atol=1e-5)


@pytest.mark.parametrize("shape", [[24, 24], [20_000]])
def test_a_short_run_on_a_large_observation_takes_little_memory(shape):
    task = {"env_name": toy("Broad"), "env_kwargs": {"shape": shape, "env_name": "x"}}
    config = tiny(**task, image_axes={"observation": "none"}, buffer_size=10**6)
    assert len(log_of(her.train(config))) == 2


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        (toy("UnfitSpace"), {"fault": "whole numbers"}, "actions are int64 of shape (2,)"),
        (toy("UnfitSpace"), {"fault": "unbounded"}, "actions are unbounded"),
        (toy("UnfitSpace"), {"fault": "text"}, "'observation' is a Text"),
        (toy("UnfitSpace"), {"fault": "goal sizes"}, "has 2 numbers and its desired_goal 3"),
        (toy("UnfitSpace"), {"fault": "no goal"}, "lack 'achieved_goal'"),
        ("Pendulum-v1", {}, "her.GoalWrapper"),
        (toy("SwapsGoals"), {}, "two goals swapped"),
        (toy("OldStep"), {}, "step must return (observation, reward, terminated, truncated"),
        (toy("WrongShape"), {}, "with the shape (3,), but its space declares (2,)"),
        (toy("Point"), {"colour": 1}, "unexpected keyword argument 'colour'"),
        ("FetchPsuh-v4", {}, "Did you mean FetchPush-v4?"),
        ("nowhere:Point-v0", {}, "Cannot import 'nowhere'"),
        ("toy tasks:Point-v0", {}, "not a module name"),
        ("toy_tasks.py:Point-v0", {}, "there is no such file"),
    ],
)
def test_an_unfit_task_is_refused_by_name_before_any_file(refusal, name, kwargs, message):
    assert message in refusal("train", *tiny_flags(env_name=name, env_kwargs=kwargs))
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Unseeded", "does not replay"),
        ("Leaky", "does not replay"),
        ("StartsSolved", "solved from its first step"),
    ],
)
def test_a_doubtful_task_gets_a_warning(name, message, capsys):
    check_task(toy(name), {})
    assert message in capsys.readouterr().err


def test_the_log_shows_a_goal_that_never_moves():
    rates = [log_of(her.train(tiny(env_name=toy(name))))[0] for name in ("Stuck", "Point")]
    assert float(rates[0]["goal_moved_rate"]) == 0
    assert float(rates[1]["goal_moved_rate"]) > 0.5


def test_the_reward_of_the_outermost_wrapper_is_the_one_used(monkeypatch):
    class Doubled(gymnasium.RewardWrapper):
        def reward(self, reward):
            return 2 * reward

        def compute_reward(self, *arguments):
            return 2 * self.env.compute_reward(*arguments)

    spec = gymnasium.envs.registration.EnvSpec(
        "Doubled-v0", lambda: Doubled(Point()), None, False, 9
    )
    monkeypatch.setitem(gymnasium.registry, "Doubled-v0", spec)
    assert set(transitions("Doubled").rewards) == {-2, 0}


@pytest.mark.parametrize("name", ["EndsOnSuccess", "SaysWhenItEnds"])
def test_termination_is_recomputed_for_the_new_goal(name):
    for strategy in ("future", "random"):
        batch = transitions(name, replay_strategy=strategy)
        assert 0 < reached(batch).mean() < 1
        np.testing.assert_array_equal(batch.discounts == 0, reached(batch))


def test_termination_follows_a_dense_reward_as_far_as_real_endings_show():
    batch = transitions("DenseEndsOnSuccess")
    assert (batch.discounts[~reached(batch)] > 0).all()
    assert (batch.discounts[batch.rewards > -0.8 * RADIUS] == 0).all()


def test_an_ending_that_owes_nothing_to_the_goal_stays_terminal():
    batch = transitions("Cliff")
    at_the_wall = abs(batch.next_states[:, 0]) >= 1
    assert at_the_wall.any()
    np.testing.assert_array_equal(batch.discounts == 0, at_the_wall)


def test_a_time_limit_bootstraps_and_every_step_is_stored():
    trainer = collected(tiny())
    (worker,) = trainer.workers
    assert worker.buffer.n_transitions == 2 * 15
    assert (worker.sample(500).discounts == np.float32(0.98)).all()


def test_each_step_keeps_the_goal_that_it_pursued():
    batch = transitions("MovingGoal", replay_strategy="none")
    assert len(np.unique(batch.states[:, 4])) > 2 * 120  # several goals an episode
    np.testing.assert_array_equal(batch.rewards, reached(batch) - 1.0)


def test_a_hindsight_reward_gets_the_info_of_its_own_step():
    batch = transitions("ReadsInfo")
    effort = ((0.25 * batch.actions) ** 2).sum(axis=1)
    np.testing.assert_allclose(batch.rewards, reached(batch) - 1 - effort, atol=1e-6)


@pytest.mark.parametrize(
    ("kwargs", "clip_return", "expected"),
    [
        ({}, "auto", (-50, 0)),
        ({"miss": 0, "hit": 1}, "auto", (-50, 0)),
        ({"miss": -2, "hit": 3}, "auto", (-50, 0)),
        ({"miss": -2}, 7, (-3.5, 0)),
        ({}, "none", (-np.inf, np.inf)),
    ],
)
def test_targets_are_clipped_to_the_tasks_own_range_as_the_critic_sees_it(
    kwargs, clip_return, expected
):
    trainer = collected(tiny(env_kwargs=kwargs, clip_return=clip_return, num_workers=2))
    (batch,) = first_batches(trainer)
    assert batch.return_bounds == pytest.approx(expected)


def test_the_example_in_the_docs_trains_from_the_working_directory():
    Path("slider.py").write_text(python_example("tasks.md"))
    Path("scipy.py").write_text("raise SystemExit('a stray file shadowed a library')")
    Path("rich.py").write_text(Path("scipy.py").read_text())
    done = run([*HER, "train", *tiny_flags(env_name="slider:Slider-v0", run_dir="run", **LEARNS)])
    assert done.returncode == 0, done.stderr
    assert float(log_of("run")[-1]["success_rate"]) >= 0.8
