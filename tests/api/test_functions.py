"""Each command has a function, which gives the command's result."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from agents import point, small
from support import timeless_log
from toy_tasks import Point, SwapsGoals, WrongShape

import her
from her.base.callers import in_callers_words
from her.job.resources import compute_settings

STUDY = """
seeds = [1]
[base]
env_name = "toy_tasks:Point-v0"
n_epochs = 1
n_cycles = 1
n_batches = 2
hidden_sizes = [8]
n_test_rollouts = 2
[conditions]
plain = {}
"""


def test_evaluate_gives_the_commands_rows(finished_run, cli):
    cli("eval", finished_run, "--allow-import", "--episodes=7", "--seed=3", "--csv=rows.csv")
    for policy in (finished_run, her.load_policy(finished_run)):
        table = her.evaluate(policy, episodes=7, seed=3)
        pd.testing.assert_frame_equal(table, pd.read_csv("rows.csv"), check_dtype=False)


def test_evaluate_acts_on_one_thread_and_leaves_the_callers_threads(finished_run):
    threads = set()
    env = point()
    step = env.step
    env.step = lambda action: threads.add(torch.get_num_threads()) or step(action)
    with compute_settings(threads=2):
        her.evaluate(finished_run, env, 1)
        assert (threads, torch.get_num_threads()) == ({1}, 2)


def test_a_row_is_what_the_policy_does_in_the_task(finished_run):
    policy = her.load_policy(finished_run)
    env = point(miss=-2.0)
    for row in her.evaluate(policy, env, 5).to_dict("records"):
        seen, _ = env.reset(seed=row["seed"])
        rewards = []
        for _ in range(15):
            seen, reward, *_, info = env.step(policy(seen))
            rewards.append(reward)
        assert (row["return"], row["success"]) == (sum(rewards), info["is_success"])


def test_evaluate_takes_goals_and_a_sweep(finished_run):
    goals = [[0.5, 0.25], [-0.5, 0]]
    table = her.evaluate(finished_run, "toy_tasks:TakesGoals-v0", goals=goals)
    assert table[["goal_0", "goal_1"]].to_numpy().tolist() == goals
    table = her.evaluate(finished_run, episodes=2, sweep={"max_episode_steps": np.array([3, 5])})
    assert table["length"].tolist() == table["option_max_episode_steps"].tolist() == [3, 3, 5, 5]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"episodes": 0}, "^episodes takes a whole number"),
        ({"episodes": 2.5}, "^episodes takes a whole number"),
        ({"sede": 1}, "Did you mean seed"),
        ({"goals": [[1, 2, 3]]}, r"^goals takes .* \(goals, 2\)"),
        ({"goals": [[1, 2], [3]]}, r"^goals takes .* \(goals, 2\)"),
        ({"figure": "a.png"}, "needs sweep"),
        ({"env": 3}, "^env takes"),
    ],
)
def test_a_wrong_evaluation_is_refused(finished_run, options, words):
    with pytest.raises(her.InputError, match=words):
        her.evaluate(finished_run, **options)


def test_check_gives_the_commands_findings(cli, capsys):
    _, printed, _ = cli("check", "--env-name", "toy_tasks:Point-v0")
    findings = her.check("toy_tasks:Point-v0")
    assert capsys.readouterr().out == in_callers_words(printed)
    assert len(findings) == len(printed.splitlines())


def test_check_takes_a_live_task_and_may_be_quiet(capfd):
    assert "ok" in {finding.verdict for finding in her.check(point(), verbose=False)}
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", [WrongShape, SwapsGoals])
def test_check_raises_for_a_task_that_fails(kind, cli):
    status, *_ = cli("check", "--env-name", f"toy_tasks:{kind.__name__}-v0")
    assert status
    with pytest.raises(her.InputError):
        her.check(point(kind))


def test_check_takes_only_settings_of_a_task():
    with pytest.raises(her.InputError, match="check takes no gamma"):
        her.check(Point, gamma=0.9)


def test_export_writes_a_held_policy_of_a_live_task():
    agent = small(point()).learn(40)
    session = onnxruntime.InferenceSession(her.export(agent.policy, "policy.onnx"))
    seen, _ = point().reset(seed=0)
    (action,) = session.run(None, {key: np.float32([entry]) for key, entry in seen.items()})
    assert action[0] == pytest.approx(agent.predict(seen), abs=1e-5)


def test_export_writes_over_no_file_of_a_run(finished_run):
    with pytest.raises(her.InputError):
        her.export(finished_run, finished_run / "policy.safetensors")
    assert her.load_policy(finished_run)


@pytest.mark.process
def test_run_study_makes_the_commands_runs(cli, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=":")
    Path("small.toml").write_text(STUDY)
    folder = her.run_study("small.toml", verbose=False)
    assert her.load_runs(folder)["condition"].tolist() == ["plain"]
    assert (folder / "report").is_dir()
    assert cli("study", "small.toml", "-o", "again")[0] == 0
    assert timeless_log(folder / "plain/seed1") == timeless_log("again/plain/seed1")
