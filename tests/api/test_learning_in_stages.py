"""Stages: what a change keeps, what it refuses, and what a kill leaves."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from agents import learnt_state, point, small, stored_states
from curriculum import curriculum
from support import MPICH, TESTS, files_of, log_of, run, timeless_log, tiny_flags
from toy_tasks import Broad, Bumper, ReadsInfo
from wide_tasks import Seen

import her
from her.store.checkpoint import read_part


def adam_steps(folder):
    return read_part(folder, "shared")["replica"]["learner"]["optimizer"]["steps"].max()


def _differ(value, other):
    return json.dumps(value) != json.dumps(other)


def begins_with(agent, earlier):
    pairs = zip(stored_states(agent), earlier, strict=True)
    return all(np.array_equal(now[: len(before)], before) for now, before in pairs)


def test_a_change_without_effect_on_learning_leaves_the_bits():
    staged = small().learn(120).learn(120, n_test_rollouts=2, n_cycles=1)
    assert learnt_state(staged.folder) == learnt_state(small().learn(240).folder)
    assert [row["stage"] for row in log_of(staged.folder)] == ["1", "1", "2", "2", "2"]


def test_the_same_values_are_no_change():
    env = point()
    agent = small(env).learn(40)
    agent.learn(40, env=env, lr_actor=0.001, gamma="auto", n_step=agent.settings["n_step"])
    assert agent.stage == 1


@pytest.mark.parametrize(
    "change",
    [
        {"lr_actor": 3e-4},
        {"noise_eps": 0.01, "gamma": 0.8, "batch_size": 8, "steps_per_cycle": 20},
        {"move_bonus": 0.3},
        {"buffer_size": 5000},
        {"patience": 0},
        {"env": "toy_tasks:Bumper-v0", "keep_buffer": True},
    ],
    ids=str,
)
def test_a_stage_goes_on_with_the_buffer_and_the_optimiser(change):
    agent = small().learn(120)
    earlier = stored_states(agent)
    unchanged = {name: value for name, value in agent.settings.items() if name not in change}
    agent.learn(80, **change)
    rows = log_of(agent.folder)
    assert begins_with(agent, earlier)
    assert adam_steps(agent.folder) == int(rows[-1]["updates"])
    assert sum(map(len, agent.buffers)) == int(rows[-1]["env_steps"]) >= 200
    assert [bool(row["start_success_rate"]) for row in rows].count(True) == 1
    moved = {name for name, value in unchanged.items() if _differ(agent.settings[name], value)}
    assert moved <= {"total_steps", "keep_buffer", "env_name"}
    replica = read_part(agent.folder, "shared")["replica"]
    assert replica["learner"]["optimizer"]["rates"]["actor"] == change.get("lr_actor", 0.001)
    assert replica["noise"]["noise_eps"] == agent.settings["noise_eps"]


def test_another_algorithm_keeps_the_buffer():
    agent = small().learn(120)
    earlier = stored_states(agent)
    assert begins_with(agent.learn(40, algorithm="sac"), earlier)


@pytest.mark.parametrize("change", [{"env_kwargs": {"miss": -2.0}}, {"keep_buffer": False}])
def test_steps_that_are_left_stay_with_their_stage(change, capsys):
    agent = small(verbose=True).learn(120)
    steps = sum(map(len, agent.buffers))
    firsts = stored_states(agent)[0][0]
    state = learnt_state(agent.folder)
    agent.learn(80, **change)
    assert f"0 kept, {steps} left" in capsys.readouterr().out
    assert sum(map(len, agent.buffers)) == int(log_of(agent.folder)[-1]["env_steps"]) - steps
    assert not np.array_equal(stored_states(agent)[0][0], firsts)
    assert learnt_state(agent.folder / "stages/1") == state


def test_the_oldest_steps_of_a_full_ring_are_left(capsys):
    agent = small(verbose=True, buffer_size=75, patience=0).learn(240)
    newest = stored_states(agent)[0][-2 * 16 :]
    agent.learn(1, buffer_size=60, steps_per_cycle=1, episodes_per_worker=2)
    assert "120 kept, 30 left" in capsys.readouterr().out
    assert np.array_equal(stored_states(agent)[0][: 2 * 16], newest)


def test_kept_steps_get_the_new_tasks_rewards_and_lose_the_old_penalties():
    rewards = []

    class Notes(her.Plugin):
        def reshape(self, step):
            rewards.extend(step.rewards.tolist())

    plain = {"preset": "reference", "num_workers": 2, "batch_size": 16, "plugins": [Notes]}
    agent = small(point(Bumper, effort=1.0), **plain).learn(120)
    agent.learn(40, buffer_size=500)
    assert agent.buffers[0].steps_since(0).read("reward residual").all()
    rewards.clear()
    agent.learn(40, env=point(miss=-7.0, hit=2.0), keep_buffer=True)
    assert set(rewards) == {-7.0, 2.0}


def test_kept_steps_keep_their_images():
    agent = small(point(Seen)).learn(80)
    before = [buffer.planes_in(buffer.rows_in_order()) for buffer in agent.buffers]
    lengths = [len(buffer.rows_in_order()) for buffer in agent.buffers]
    agent.learn(40, env=point(Seen), keep_buffer=True)
    assert agent.stage == 2
    for buffer, planes, length in zip(agent.buffers, before, lengths, strict=True):
        rows = buffer.rows_in_order()[:length]
        np.testing.assert_equal(buffer.planes_in(rows), planes)


def test_rewards_that_read_info_cannot_keep_steps_without_it():
    agent = small(point()).learn(40)
    with pytest.raises(her.InputError, match="read `info`"):
        agent.learn(40, env=point(ReadsInfo), keep_buffer=True)
    agent = small(point(ReadsInfo)).learn(40)
    earlier = stored_states(agent)
    assert begins_with(agent.learn(40, env=point(ReadsInfo), keep_buffer=True), earlier)


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (lambda: point(Broad), r"the entry 'observation' was of the shape \(2,\), and is"),
        (lambda: point(low=-2.0), r"the action was from \[-1.0, -1.0\]"),
    ],
)
def test_other_spaces_are_refused_and_the_run_goes_on_as_it_was(env, words):
    agent = small().learn(80)
    before = timeless_log(agent.folder), (agent.folder / "config.json").read_text()
    with pytest.raises(her.InputError, match=words):
        agent.learn(40, env=env())
    assert (timeless_log(agent.folder), (agent.folder / "config.json").read_text()) == before
    agent.learn(80)
    assert learnt_state(agent.folder) == learnt_state(small().learn(160).folder)


def test_the_start_of_a_stage_is_scored_with_the_earlier_policy():
    agent = small(n_test_rollouts=40, n_batches=100, lr_actor=0.01, lr_critic=0.01).learn(320)
    agent.learn(40, lr_actor=1e-30, n_batches=1, polyak=0.999999)
    last = log_of(agent.folder)[-1]
    assert last["start_success_rate"] == last["success_rate"]
    assert float(last["success_rate"]) > 0.2


def test_logs_and_plots_have_each_run_once_and_mark_its_stages():
    curriculum("runs/one")
    table = her.load_runs("runs")
    assert table["run"].nunique() == 1
    ends = table.groupby("stage")["env_steps"].max()
    (axes,) = her.plot_runs(table).axes
    marks, rings = axes.collections
    assert [segment[0, 0] for segment in marks.get_segments()] == [ends[1], ends[2]]
    assert rings.get_offsets()[:, 1].tolist() == table["start_success_rate"].dropna().tolist()
    assert set(her.load_runs("runs/one/stages/1")["lr_actor"]) == {0.001}
    assert her.load_policy("runs/one/best.safetensors").env_name == "<given>:Dense"


def test_other_curricula_get_other_lines_and_other_seeds_share_one():
    for seed, rate in [(1, 0.001), (2, 0.001), (3, 0.002)]:
        small(seed=seed, lr_critic=rate).learn(40).learn(40, lr_critic=0.003, move_bonus=0.1)
    sizes = her.load_runs("runs").groupby("condition")["run"].nunique()
    assert sorted(sizes) == [1, 2]


def test_a_curriculum_that_is_killed_in_its_second_stage_ends_with_the_same_bits():
    scores = curriculum("whole", exact=True)
    script = [sys.executable, TESTS / "curriculum.py", "killed"]
    assert run([*script, 18]).returncode == -9
    assert json.loads(Path("killed/config.json").read_text())["stage"] == 2
    done = MPICH.run(2, [*script, 0])
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(" ".join(map(str, scores))) == 2
    assert learnt_state(Path("killed")) == learnt_state(Path("whole"))
    assert timeless_log("killed") == timeless_log("whole")

    files = files_of("whole")
    assert curriculum("whole", exact=True) == scores
    assert files_of("whole").keys() == files.keys()


def test_a_kill_between_a_stages_manifest_and_its_checkpoint_loses_nothing(monkeypatch):
    curriculum("whole")
    with monkeypatch.context() as patched:
        patched.setattr("her.job.stages.keep_demos", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            curriculum("killed")
    curriculum("killed")
    assert timeless_log("killed") == timeless_log("whole")


def test_a_second_start_with_other_calls_is_refused():
    def script(steps, **settings):
        small(run_dir="run", resume_if_exists=True, **settings).learn(steps).learn(40)

    script(40)
    with pytest.raises(her.InputError, match="Call 1 of learn has other arguments"):
        script(80)
    with pytest.raises(her.InputError, match="The agent has other arguments"):
        script(40, gamma=0.5)


def test_a_call_that_its_callback_has_stopped_is_not_made_again():
    for _ in range(2):
        small(run_dir="run", resume_if_exists=True).learn(400, lambda *_: True)
    assert len(log_of("run")) == 1


def test_a_command_resumes_a_later_stage(cli):
    agent = small().learn(80).learn(80, env="toy_tasks:Dense-v0", keep_buffer=True)
    assert cli("train", "--resume", agent.folder, "--total-steps=240", "--allow-import")[0] == 0
    whole = small().learn(80).learn(160, env="toy_tasks:Dense-v0", keep_buffer=True)
    assert learnt_state(agent.folder) == learnt_state(whole.folder)


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_the_command_line_keeps_a_buffer(workers, finished_run, cli):
    flags = tiny_flags(init_from=finished_run, run_dir="next", num_workers=workers, buffer_size=900)
    status, out, err = cli("train", *flags, "--keep-buffer")
    assert status == 0, err
    assert "360 kept, 0 left" in out
    assert adam_steps(Path("next")) == 48


def test_a_buffer_needs_its_run(finished_run, refusal):
    assert "needs --init-from" in refusal("train", *tiny_flags(keep_buffer=True))
    flags = tiny_flags(keep_buffer=True, init_from=finished_run / "policy.safetensors")
    assert "needs a run folder with a checkpoint" in refusal("train", *flags)


@pytest.fixture
def logs(finished_run):
    her.evaluate(finished_run, episodes=6, record="logs.npz")
    return "logs.npz"


@pytest.mark.parametrize("env", ["toy_tasks:Point-v0", None])
def test_logs_fill_half_of_each_batch_once_a_run_goes_online(env, logs):
    shares = []

    class Notes(her.Plugin):
        def end_cycle(self, controls):
            shares.append(self.run.config.demo_batch_size / self.run.config.batch_size)

    agent = small(env, dataset=logs, goal_tolerance=0.15, steps_per_cycle="auto").learn(6)
    assert agent.settings["algorithm"] == "iql"
    agent.learn(100, env="toy_tasks:Point-v0", plugins=[Notes])
    assert (agent.settings["algorithm"], agent.settings["demos"], shares) == ("ddpg", logs, [0.5])
    Path(logs).unlink()
    agent.learn(100, env=point(Bumper), keep_buffer=True)
    kept = json.loads((agent.folder / "config.json").read_text())["kept"]
    assert kept["as_logs"] == 90
    assert kept["in_buffers"] == int(log_of(agent.folder / "stages/2")[-1]["env_steps"])
    assert agent.learn(100, env=point()).settings["demos"] is None


def test_an_offline_stage_has_its_dataset_once(logs):
    agent = small(dataset=logs, steps_per_cycle="auto").learn(6).learn(3, lr_actor=1e-4)
    agent.learn(3, buffer_size=500)
    assert sum(map(len, agent.buffers)) == 90
    assert log_of(agent.folder)[-1]["updates"] == "12"
