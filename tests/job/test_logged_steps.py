"""Logged episodes are replayed as they were logged, with the task's rewards and all entries."""

import json

import numpy as np
import pytest
from meeting_tasks import Windy, write_log
from support import tiny, tiny_flags, trainer_for
from toy_tasks import Point

import her

WINDY = "meeting_tasks:Windy-v0"


def replayed(flag, log, **settings):
    """Transitions of the log under its own goals."""
    trainer = trainer_for(tiny(**{flag: log}, replay_k=0, batch_size=64, **settings))
    (worker,) = trainer.workers
    if flag == "dataset":
        trainer.take_dataset()
    else:
        trainer.run_cycle()
    buffer = worker.buffer if flag == "dataset" else trainer.demos.buffer
    return worker.replay(buffer.steps_since(0), np.random.default_rng(0))


@pytest.mark.parametrize("flag", ["dataset", "demos"])
@pytest.mark.parametrize(
    ("logged", "effort", "is_kept"),
    [
        ({"hit": 10, "miss": 0}, 0.0, False),
        ({"hit": 10, "miss": -1}, 0.2, False),
        ({"effort": 0.2}, 0.0, False),
        ({"effort": 0.2}, 0.2, True),
    ],
)
def test_recorded_rewards_add_only_what_the_task_itself_adds(flag, logged, effort, is_kept, capsys):
    log = write_log("log.npz", Windy(**logged))
    steps = replayed(flag, log, env_name=WINDY, env_kwargs={"effort": effort})
    goals = steps.next_states[:, -4:-2], steps.next_states[:, -2:]
    expected = Point().compute_reward(*goals, {}) - is_kept * effort * abs(steps.actions).mean(1)
    np.testing.assert_allclose(steps.rewards, expected, atol=1e-5)
    assert ("recorded rewards are not" in capsys.readouterr().err) != is_kept


def test_the_end_of_a_shorter_log_is_replayed_as_logged(capsys):
    log = write_log("log.npz", Point(), length=np.arange(15, 3, -1))
    steps = replayed("dataset", log, truncation_cost=2)
    stored = steps.steps
    np.testing.assert_array_equal(steps.next_states, stored.states_at(stored.t + 1))
    assert set(steps.rewards) == {-1, 0}
    assert "--truncation-cost has no effect with --dataset" in capsys.readouterr().err


def test_a_log_says_which_episodes_failed_and_nothing_of_how_the_task_ends():
    log = write_log("log.npz", Point(), dead_end=np.arange(12) % 2)  # most end at their goal
    trainer = trainer_for(tiny(env_name="toy_tasks:EndsOnSuccess-v0", dataset=log, replay_k=0))
    trainer.take_dataset()
    steps = trainer.replay(trainer.buffer.steps_since(0), np.random.default_rng(0))
    assert steps.steps.is_dead_end.sum() == 6
    is_hit = Point().compute_reward(steps.next_states[:, 2:4], steps.next_states[:, 4:], {}) == 0
    np.testing.assert_array_equal(steps.discounts == 0, is_hit | steps.steps.is_dead_end)


def test_a_further_entry_is_read_by_its_name_with_or_without_a_task(cli):
    log = write_log("log.npz", Windy())
    wind = np.load(log)["wind"][:, :-1].reshape(-1, 2)
    np.testing.assert_allclose(replayed("dataset", log, env_name=WINDY).states[:, 2:4], wind, 1e-6)
    folder = her.train(tiny(env_name="none", dataset=log, goal_tolerance=0.15))
    policy, seen = her.load_policy(folder), Windy().reset(seed=0)[0]
    assert abs(policy(seen) - policy(seen | {"wind": -seen["wind"]})).max() > 1e-3
    assert cli("eval", folder, "--env-name", WINDY, "--episodes", 2)[0] == 0


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (WINDY, {}),
        ("meeting_tasks:Map-v0", {"shape": [9, 9]}),
        ("meeting_tasks:Map-v0", {"shape": [17, 17]}),
        ("wide_tasks:SeenAndStepped-v0", {}),
    ],
)
def test_what_was_recorded_and_learnt_with_no_task_acts_alike_on_that_task(cli, name, options):
    task = "--env-name", name, "--env-kwargs", json.dumps(options), "--episodes", 6
    teacher = her.train(tiny(env_name=name, env_kwargs=options, n_epochs=1, lr_actor=0.01))
    assert cli("eval", teacher, *task, "--record", "log.npz")[0] == 0
    folder = her.train(tiny(env_name="none", dataset="log.npz", goal_tolerance=0.15, n_epochs=1))
    assert cli("eval", folder, *task, "--record", "again.npz")[0] == 0
    again = np.load("again.npz")
    seen = {key.removeprefix("image:"): again[key][:, 3] for key in again if again[key].ndim > 2}
    np.testing.assert_allclose(her.load_policy(folder)(seen), again["action"][:, 3], atol=1e-5)


def test_a_log_whose_goal_changes_in_its_first_step_needs_no_task():
    arrays = dict(np.load(write_log("log.npz", Point())))
    arrays["desired_goal"][:, 0] = arrays["achieved_goal"][:, 0]  # as where it was cut at a success
    np.savez("log.npz", **arrays)
    trainer_for(tiny(env_name="none", dataset="log.npz", goal_tolerance=0.15))


def test_her_eval_changes_only_the_arguments_that_it_is_given_and_shows_all(cli):
    assert cli("train", *tiny_flags(env_kwargs={"miss": -3, "hit": -3.5}, run_dir="run"))[0] == 0
    flags = "run", "--allow-import", "--env-kwargs", '{"hit": -3}', "--episodes", 2
    assert """The task's arguments were {"miss": -3, "hit": -3}.""" in cli("eval", *flags)[1]
    assert json.loads(cli("eval", *flags, "--json")[1])["mean_return"] == -45
