"""Evaluation, policy files, and `her eval`."""

import dataclasses
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from support import check_task, log_of, python_example, run, some_observations, tiny, trainer_for

import her
from her.base import versions
from her.store.log import Log
from her.store.policy_file import policy_bytes
from her.training.evaluation import Evaluator, means_of, measures_of


def test_evaluation_changes_no_training_state():
    few, many = (log_of(her.train(tiny(n_test_rollouts=count))) for count in (1, 9))
    for column in ("replica_hash", "env_steps", "episodes", "train_success_rate"):
        assert [row[column] for row in few] == [row[column] for row in many]


@pytest.mark.parametrize(("leaves", "at_the_end"), [(False, 1.0), (True, 0.0)])
def test_success_is_judged_at_the_last_step_and_success_any_at_all_of_them(leaves, at_the_end):
    class Scripted:
        calls = 0

        def new_state(self, count):
            return None

        def act(self, states, state, rows):
            self.calls += 1
            if leaves and self.calls % 15 == 0:
                return -np.sign(states[:, :2])
            return np.clip(4 * (states[:, 4:] - states[:, :2]), -1, 1)

    task = check_task("toy_tasks:Point-v0", {})
    episodes = Evaluator(task, task.build_some(4), task.endings).roll_out(Scripted(), [*range(10)])
    score = means_of(measures_of(one, task) for one in episodes)
    assert (score["success_rate"], score["success_any"]) == (at_the_end, 1.0)
    assert (score["final_distance"] > 0.1) == leaves


def test_evaluation_builds_the_task_as_training_does(cli):
    folder = her.train(tiny(env_kwargs={"miss": 2, "hit": 2.0001, "max_episode_steps": 7}))
    assert float(log_of(folder)[0]["mean_return"]) == pytest.approx(14, abs=0.01)
    status, out, _ = cli("eval", folder, "--allow-import", "--episodes", 6, "--json")
    assert (status, round(json.loads(out)["mean_return"]), json.loads(out)["episodes"]) == (
        0,
        14,
        6,
    )


def test_eval_repeats_for_a_seed(finished_run, cli):
    best = finished_run / "best.safetensors"
    outs = [cli("eval", best, "--allow-import", "--seed", seed)[1] for seed in (1, 1, 2)]
    assert outs[0] == outs[1] != outs[2]


def test_the_best_policy_is_the_latest_with_the_highest_success(tmp_path):
    record = Log(tmp_path)
    for name, success in ((b"first", 0.2), (b"high", 0.5), (b"tied", 0.5), (b"worse", 0.4)):
        record.add({"success_rate": success}, name)
    assert Path("best.safetensors").read_bytes() == b"tied"
    assert Path("policy.safetensors").read_bytes() == b"worse"


def test_one_call_in_a_fresh_process_gives_the_same_actions_with_no_mpi_or_simulator():
    config = tiny(env_kwargs={"low": 10, "high": 14})
    trainer = trainer_for(config)
    trainer.run_cycle()
    Path("saved.safetensors").write_bytes(policy_bytes(trainer.policy))
    np.savez("observations.npz", **some_observations(20))
    script = """
import sys, numpy, her
numpy.save("actions.npy", her.load_policy("saved.safetensors")(numpy.load("observations.npz")))
print({"mpi4py", "mujoco", "gymnasium"} & set(sys.modules))
"""
    done = run([sys.executable, "-c", script])
    assert done.stdout == "set()\n", done.stderr
    actions = np.load("actions.npy")
    np.testing.assert_array_equal(actions, trainer.policy(some_observations(20)))
    assert ((actions >= 10) & (actions <= 14)).all()


def test_actions_stay_within_bounds_that_float32_cannot_hold(finished_run):
    policy = her.load_policy(finished_run)
    layout = dataclasses.replace(policy.layout, action_low=(0.1, 0.1), action_high=(0.1, 0.1))
    assert dataclasses.replace(policy, layout=layout)(some_observations(1)).tolist() == [[0.1, 0.1]]
    assert policy(some_observations(1)).dtype == np.float32


def test_a_policy_takes_one_observation_or_a_batch(finished_run):
    policy, batch = her.load_policy(finished_run), some_observations(3)
    single = {entry: batch[entry][1].tolist() for entry in batch}
    assert policy(single).shape == (2,)
    np.testing.assert_allclose(policy(single), policy(batch)[1], atol=1e-6)
    with pytest.raises(her.InputError, match=r"'observation' has the shape \(3, 5\), but.*\(2,\)"):
        policy(some_observations(3, observation_size=5))
    with pytest.raises(her.InputError, match="lacks 'desired_goal'"):
        policy({"observation": [0, 0], "achieved_goal": [0, 0]})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good: good[:-1] + bytes([good[-1] ^ 1]), "checksum"),
        (lambda good: good.replace(b"3e+38", b"2e+38"), "checksum"),
        (lambda good: good[:-10], "damaged"),
        (lambda good: b"", "damaged"),
        (lambda good: pickle.dumps({"weights": 1}), "not a safetensors file"),
        (lambda good: safetensors.numpy.save({"w": np.ones(2)}), "not written by her"),
        (lambda good: good.replace(b'format\\": 4', b'format\\": 9'), "Upgrade her"),
    ],
)
def test_a_damaged_foreign_or_newer_policy_is_refused(finished_run, refusal, spoil, message):
    Path("bad").write_bytes(spoil((finished_run / "policy.safetensors").read_bytes()))
    assert message in refusal("eval", "bad", "--allow-import")


def test_a_policy_is_not_scored_on_a_task_of_another_shape(finished_run, refusal):
    assert "The policy has observation (2,), achieved_goal (2,)" in refusal(
        "eval", finished_run, "--env-name", "FetchReach-v4"
    )
    assert "no policy at nowhere" in refusal("eval", "nowhere")
    assert "from 1 up" in refusal("eval", finished_run, "--episodes", 0)


def test_another_simulator_version_gives_a_warning(finished_run, monkeypatch, cli):
    monkeypatch.setattr(versions, "_version", lambda name: "0.1")
    with pytest.warns(UserWarning, match=r"mujoco [\d.]+ \(now 0.1\)"):
        her.load_policy(finished_run)
    assert "(now 0.1)" in cli("train", "--resume", finished_run, "--allow-import")[2]


def test_the_numpy_reader_in_the_docs_gives_the_same_actions():
    path = her.train(tiny(env_kwargs={"low": 10, "high": 14})) / "policy.safetensors"
    page = {}
    exec(python_example("files.md"), page)
    observation = {entry: values[0] for entry, values in some_observations(1).items()}
    expected = her.load_policy(path)(observation)
    np.testing.assert_allclose(page["act"](path, observation), expected, atol=1e-5)
