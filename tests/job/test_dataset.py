"""Learning from logged episodes alone."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from made_up import write_demos
from support import (
    ROOT,
    collected,
    first_batches,
    log_of,
    python_example,
    tiny,
    trainer_for,
)

import her
from her.job.planning import make_plan


def record(name, episodes=100, **kwargs):
    env, rows = her.make_env(name, **kwargs), []
    env.action_space.seed(0)
    for seed in range(episodes):
        actions = [env.action_space.sample() for _ in range(15)]
        states = [env.reset(seed=seed)[0], *(env.step(one)[0] for one in actions)]
        rows.append({key: [one[key] for one in states] for key in states[0]} | {"action": actions})
    np.savez("log.npz", **{key: [row[key] for row in rows] for key in rows[0]})


def test_it_takes_no_training_step_and_counts_updates(tmp_path):
    settings = {"dataset": write_demos()["demos"], "env_kwargs": {"diary": str(tmp_path)}}
    folder = her.train(tiny(**settings, total_updates=8, n_test_rollouts=0, num_workers=2))
    (diary,) = tmp_path.glob("*.txt")
    at_start_up = len(diary.read_text().split())
    her.train(tiny(**settings, total_updates=80, n_test_rollouts=0, num_workers=2))
    assert len(diary.read_text().split()) == 2 * at_start_up
    Path("demos.npz").unlink()
    rows = log_of(her.resume(folder, allow_import=True, total_updates=20))
    assert [(row["env_steps"], row["updates"]) for row in rows] == [("0", "8"), ("0", "20")]
    assert json.loads((folder / "config.json").read_text())["algorithm"] == "iql"


def test_no_target_of_iql_holds_the_value_of_an_action_that_the_data_lack():
    trainer = collected(tiny(algorithm="iql"))
    iql, model, (batch,) = (
        trainer.algorithm,
        trainer.model,
        first_batches(trainer),
    )
    batch = replace(batch, return_bounds=(-99, 99))
    before = iql.targets(model.networks, batch), iql.value_loss(model.networks, batch)
    for weight in (*model.trained["actor"].parameters(), *model.targets["actor"].parameters()):
        weight.add_(1)
    assert torch.equal(before[0], iql.targets(model.networks, batch))
    errors = (
        model.networks.target.value(batch.inputs, batch.actions)
        - model.trained["state_value"](batch.inputs)[:, 0]
    )
    expected = 0.9 * errors.relu().square().mean() + 0.1 * (-errors).relu().square().mean()
    assert before[1] == iql.value_loss(model.networks, batch) == pytest.approx(expected)


def test_iql_clones_the_skilled_action_and_not_its_mean_with_random_ones():
    iql = trainer_for(tiny(algorithm="iql", relative_action_l2=0)).algorithm
    logged = torch.cat([torch.full((100,), 0.8), torch.linspace(-1, 1, 100)])[:, None]

    def loss_of(action):
        networks = SimpleNamespace(actor=lambda _: 0 * logged + action, value=lambda *_: 0)
        return iql.actor_loss(networks, SimpleNamespace(inputs=None, actions=logged))

    assert 0.7 < min(np.linspace(-1, 1, 41), key=loss_of) <= 0.8  # the mean is 0.4


@pytest.mark.parametrize(
    ("settings", "cloning"),
    [
        ({"n_step": 6}, 2),
        ({"n_step": 2, "desired_share": 0.3}, 0.25),
        ({"n_step": 8, "goal_noise": 1.5}, 4),
        ({"n_step": 20, "desired_share": 0.3}, 4),
        ({"desired_share": 0.3, "algorithm_kwargs": {"cloning": 0}}, 0),
    ],
)
def test_the_cloning_weight_follows_the_returns_where_the_critic_leads(settings, cloning):
    assert trainer_for(tiny(algorithm="iql", **settings)).algorithm.cloning == cloning


def write_walks(episodes):
    """Each has 500 steps, so that 40 make a dataset that is not small."""
    actions = np.random.default_rng(0).uniform(-1, 1, (episodes, 501, 2))
    places = np.clip(0.05 * actions.cumsum(axis=1), -1, 1)
    seen = np.concatenate([places, actions], axis=-1)
    entries = {"observation": seen, "achieved_goal": places, "desired_goal": places[::-1]}
    np.savez("walks.npz", **entries, action=actions[:, 1:])


@pytest.mark.parametrize(
    "task", [{"env_name": "PointMaze_UMaze-v3"}, {"env_name": "none", "goal_tolerance": 0.02}]
)
@pytest.mark.parametrize(
    ("episodes", "algorithm", "desired_share", "cut_at_goal"),
    [
        (40, "iql", 0.3, 1),
        (39, "iql", 0, 1),
        (40, f"{ROOT}/experiments/ideas/cloning.py:Cloning", 0, 0),
    ],
)
@pytest.mark.slow
def test_only_a_critic_with_many_logs_gets_goals_that_an_episode_did_not_reach(
    task, episodes, algorithm, desired_share, cut_at_goal
):
    write_walks(episodes)
    config = her.Config.from_preset("tuned", **task, dataset="walks.npz", algorithm=algorithm)
    derived = make_plan(config, None, 1, bf16_is_native=False).config
    assert (derived.desired_share, derived.cut_at_goal) == (desired_share, cut_at_goal)


@pytest.mark.slow
def test_a_later_stage_knows_the_size_of_a_dataset_that_is_gone():
    write_walks(40)
    settings = {"dataset": "walks.npz", "n_batches": 1, "n_test_rollouts": 0, "waypoints": 0}
    agent = her.Agent("PointMaze_UMaze-v3", verbose=False, **settings).learn(1)
    Path("walks.npz").unlink()
    assert agent.learn(1, algorithm_kwargs={"expectile": 0.8}).settings["desired_share"] == 0.3


@pytest.mark.parametrize(
    ("way", "reward", "discount"),
    [
        ([0.9, 0.7, 0.5, 0.3, 0.5], -1 - 0.5 - 0.25 - 0.125, 0.0625),  # It never arrives.
        ([0.5, 0.3, 0.05, -0.3, -0.6], -1, 0.25),  # It passes through.
        ([0.3, 0.05, 0.05, 0.3, 0.6], 0, 0.5),  # It arrives, and may not be able to stay.
        ([0.05, 0.05, 0.3, 0.6, 0.9], 0, 0),  # It rests there.
    ],
)
def test_a_return_is_not_charged_for_what_its_episode_did_after_the_goal(way, reward, discount):
    places = np.array([[[x, 0] for x in way]])
    entries = {"observation": places, "achieved_goal": places, "desired_goal": 0 * places}
    np.savez("way.npz", **entries, action=np.linspace(-1, 1, 8).reshape(1, 4, 2))
    settings = {"n_step": 4, "gamma": 0.5, "cut_at_goal": 1, "replay_k": 0, "num_workers": 1}
    config = tiny(env_name="none", dataset="way.npz", goal_tolerance=0.1, **settings)
    trainer = trainer_for(replace(config, buffer_size=her.Config.buffer_size))
    trainer.take_dataset()
    first = trainer.replay(trainer.buffer.steps_since(0), np.random.default_rng(0))
    assert (first.rewards[0], first.discounts[0]) == (reward, discount)


@pytest.mark.parametrize("name", ["toy_tasks:Point-v0", "wide_tasks:Stepped-v0"])
@pytest.mark.slow
def test_random_episodes_and_a_tolerance_are_enough_with_no_task(cli, refusal, name):
    record(name)
    flags = "--preset", "tuned", "--hidden-sizes", 32, 32, "--total-updates", 1500
    assert (
        cli("train", "--dataset", "log.npz", "--goal-tolerance", 0.15, "--run-dir", "run", *flags)[
            0
        ]
        == 0
    )
    assert "success_rate" not in log_of("run")[0]
    assert "--env-name" in refusal("eval", "run")
    assert json.loads(cli("eval", "run", "--env-name", name, "--json")[1])["success_rate"] > 0.6
    assert cli("train", "--resume", "run", "--total-updates", 1600)[0] == 0


def test_a_discrete_action_that_the_task_lacks_is_refused(refusal):
    record("wide_tasks:Stepped-v0", 2)
    np.savez("bad.npz", **{**np.load("log.npz"), "action": np.full((2, 15), 3)})
    message = refusal("train", "--env-name", "wide_tasks:Stepped-v0", "--dataset", "bad.npz")
    assert "outside the task's bounds" in message


def test_a_dataset_that_the_memory_cannot_hold_is_refused(cli, refusal, monkeypatch):
    monkeypatch.setattr("her.job.memory.memory_limit", lambda: 420 * 2**20)
    flags = ["train", "--dataset", "demos.npz", "--goal-tolerance", 0.1, "--total-updates", 1]
    flags += ["--hidden-sizes", 8, "--batch-size", 8, "--n-cycles", 1, "--n-batches", 1]

    def write(episodes):
        states = np.random.default_rng(0).uniform(-1, 1, (episodes, 1001, 2))
        goals = {"achieved_goal": states, "desired_goal": np.zeros_like(states)}
        write_demos(observation=states, **goals, action=np.zeros((episodes, 1000, 2)))

    write(400)
    assert "Lower the size of --dataset" in refusal(*flags)
    write(4)
    assert cli(*flags)[0] == 0


def test_a_budget_of_steps_is_refused(refusal):
    assert "--total-updates" in refusal("train", "--dataset", "log.npz", "--total-steps", 5)


@pytest.mark.slow
def test_the_guide_learns_reach_from_random_episodes():
    exec(python_example("logged-data.md"), space := {"__name__": "notebook"})
    assert float(log_of(space["folder"])[-1]["success_rate"]) > 0.8


@pytest.mark.parametrize("lengths", [[4, 4], [0, 0, 0]])
def test_wrong_lengths_are_refused_where_there_is_no_task(lengths):
    write_demos(length=np.array(lengths))
    with pytest.raises(her.InputError, match="length"):
        her.train(her.Config.from_preset("tuned", dataset="demos.npz", goal_tolerance=0.1))
