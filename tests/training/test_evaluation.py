"""Evaluation by episode and on chosen goals, and the critic after training."""

import json
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pandas as pd
import pytest
from support import ROOT, collected, log_of, some_observations, tiny

import her

REACH = ROOT / "experiments/policies/FetchReach-v4.safetensors"


def test_a_row_for_each_episode_adds_up_to_the_score_and_replays_it(finished_run, cli):
    _, out, _ = cli("eval", finished_run, "--allow-import", "--json", "--csv", "new/rows.csv")
    rows, score = pd.read_csv("new/rows.csv"), json.loads(out)
    assert (len(rows), set(rows["length"])) == (100, {15})
    means = rows[["success", "return", "final_distance"]].mean()
    assert list(means) == pytest.approx(
        [score[x] for x in ("success_rate", "mean_return", "final_distance")]
    )
    env, policy, row = (
        her.make_env("toy_tasks:Point-v0"),
        her.load_policy(finished_run),
        rows.iloc[7],
    )
    seen, _ = env.reset(seed=int(row["seed"]))
    for _ in range(15):
        seen = env.step(policy(seen))[0]
    assert list(seen["desired_goal"]) == pytest.approx([row["goal_0"], row["goal_1"]])
    distance = np.linalg.norm(seen["achieved_goal"] - seen["desired_goal"])
    assert distance == pytest.approx(row["final_distance"], abs=1e-5)


@pytest.mark.parametrize("task", ["FetchReach-v4", "FetchReachDense-v4"])
def test_chosen_goals_are_pursued_and_judged_in_turn(cli, task):
    Path("goals.csv").write_text("x;y;z\n1,3;0,7;0,6\n\n9;0,7;0,6\n")
    flags = ["--goals", "goals.csv", "--csv", "rows.csv", "--env-name", task]
    assert "over 2 episodes" in cli("eval", REACH, *flags)[1]
    assert cli("eval", REACH, *flags, "--episodes", 3)[0] == 0
    rows = pd.read_csv("rows.csv")
    assert rows[["goal_0", "success"]].values.tolist() == [[1.3, 1], [9, 0], [1.3, 1]]
    assert rows["final_distance"][0] < 0.05 < 7 < rows["final_distance"][1]


@pytest.mark.parametrize("name", ["Point", "MovingGoal"])
def test_rows_of_its_own_table_are_replayed_exactly_on_any_task(finished_run, cli, name):
    flags = ["eval", finished_run, "--env-name", f"toy_tasks:{name}-v0", "--csv"]
    cli(*flags, "all.csv", "--episodes", 9)
    header, *rows = Path("all.csv").read_text().splitlines(keepends=True)
    Path("some.csv").write_text(header + rows[7] + rows[2])
    assert cli(*flags, "again.csv", "--goals", "some.csv", "--seed", 5)[0] == 0
    assert Path("again.csv").read_text() == Path("some.csv").read_text()


def test_a_goal_is_set_only_by_set_goal(finished_run, cli, refusal):
    Path("goals.csv").write_text("0.5,0.25\n")
    flags = ["eval", finished_run, "--goals", "goals.csv", "--csv", "rows.csv", "--env-name"]
    assert "no set_goal(goal)" in refusal(*flags, "toy_tasks:Point-v0")
    assert not Path("rows.csv").exists()
    assert cli(*flags, "toy_tasks:TakesGoals-v0")[0] == 0
    assert pd.read_csv("rows.csv")[["goal_0", "goal_1"]].values.tolist() == [[0.5, 0.25]]
    halved = ["--env-wrappers", "toy_plugins:negated"]
    assert "but shows" in refusal(*flags, "toy_tasks:TakesGoals-v0", *halved)


def test_only_the_failures_are_filmed(cli):
    folder = her.train(tiny(env_name="toy_tasks:TakesGoals-v0", n_epochs=1))
    cli("eval", folder, "--allow-import", "--csv", "rows.csv", "--episodes", 1)
    seed = pd.read_csv("rows.csv")["seed"][0]
    x, y = her.make_env("toy_tasks:Point-v0").reset(seed=int(seed))[0]["achieved_goal"]
    flags = [
        "eval",
        folder,
        "--allow-import",
        "--env-wrappers",
        "toy_plugins:Still",
        "--goals",
        "g.csv",
    ]
    for goals, n_frames in ((f"{seed},{x},{y}\n{seed},9,9\n", 16), (f"{seed},{x},{y}\n", 0)):
        Path("g.csv").write_text("seed,goal_0,goal_1\n" + goals)
        assert cli(*flags, "--video", f"{n_frames}.gif", "--failures-only")[0] == 0
    frames = imageio.mimread("16.gif")
    assert (len(frames), frames[1][0, 0, 0], Path("0.gif").exists()) == (16, 60, False)


@pytest.mark.parametrize("is_dense", [False, True])
@pytest.mark.parametrize("tolerance", [None, 9])
def test_a_crash_is_never_a_success(cli, is_dense, tolerance):
    task = {"env_name": "toy_tasks:Swept-v0", "env_kwargs": {"is_dense": is_dense}}
    folder = her.train(tiny(**task, goal_tolerance=tolerance, n_test_rollouts=40))
    assert {row[x] for row in log_of(folder) for x in ("success_rate", "train_success_rate")} == {
        "0.0"
    }
    assert json.loads(cli("eval", folder, "--allow-import", "--json")[1])["success_rate"] == 0


@pytest.mark.parametrize(
    ("name", "twin", "tolerance"),
    [
        ("Quiet", "Dense", None),
        ("DenseNoSuccess", "Dense", 0.15),
        ("DenseEndsUnflagged", "DenseEndsOnSuccess", None),
    ],
)
def test_success_without_a_steady_flag_is_that_of_the_task_with_one(cli, name, twin, tolerance):
    folder = her.train(tiny(env_name=f"toy_tasks:{name}-v0", goal_tolerance=tolerance, n_cycles=9))
    own, flagged = (
        json.loads(cli("eval", folder, "--json", "--env-name", f"toy_tasks:{one}-v0")[1])
        for one in (name, twin)
    )
    assert own["success_any"] == flagged["success_any"] > 0


@pytest.mark.parametrize("algorithm", ["ddpg", "td3"])
def test_the_loaded_critic_is_the_trained_one_in_the_tasks_units(algorithm):
    config = tiny(algorithm=algorithm, n_epochs=1, n_cycles=1, env_kwargs={"low": 10, "high": 14})
    trainer = collected(config, cycles=0)
    trainer.run_cycle()
    critic, seen = her.load_critic(her.train(config)), some_observations(4)
    expected = trainer.run.values(np.hstack(list(seen.values())), np.full((4, 2), 0.5))
    np.testing.assert_allclose(critic(seen, np.full((4, 2), 13)), expected, rtol=1e-5)
    single = critic({entry: values[0] for entry, values in seen.items()}, [13, 13])
    assert single == pytest.approx(expected[0], rel=1e-4)
    with pytest.raises(her.InputError, match=r"shape \(4, 2\)"):
        critic(seen, [13, 13])


def test_a_plugins_critic_loads_with_consent():
    folder = her.train(tiny(plugins=[f"{ROOT}/experiments/ideas/tqc.py:Tqc"], n_epochs=1))
    with pytest.raises(her.InputError, match="allow-import"):
        her.load_critic(folder)
    critic = her.load_critic(folder, allow_import=True)
    assert critic(some_observations(3), np.zeros((3, 2))).shape == (3,)


def test_mean_q_nears_the_return_of_a_point_that_cannot_move():
    settings = {
        "env_name": "toy_tasks:Stuck-v0",
        "env_kwargs": {"miss": -3},
        "replay_k": 0,
        "gamma": 0.5,
        "polyak": 0,
        "lr_critic": 0.01,
    }
    folder = her.train(tiny(**settings, n_epochs=1, n_cycles=10, n_batches=20, seed=1))
    assert float(log_of(folder)[0]["mean_q"]) == pytest.approx(-6, abs=0.5)
