"""An agent that is held: live environments, budgets, callbacks and loading."""

import json
import shutil
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
from agents import SMALL, learnt_state, point, small
from gymnasium.wrappers import TimeLimit, TransformAction
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook
from support import MPICH, ROOT, TESTS, assert_same_run, log_of
from toy_tasks import OneInstance, Point, Robot

import her


class Counted(Point):
    built = closed = 0

    def __init__(self):
        super().__init__()
        Counted.built += 1

    def close(self):
        Counted.closed += 1


class Walled(Point):
    def __init__(self, walls, scale):
        super().__init__()
        assert walls.dtype == np.float32
        assert walls.tolist() == [[-np.inf, 0.5], [1.0, 2.0]]
        assert scale == 2


class Slower(gymnasium.ActionWrapper):
    def __init__(self, env, factor):
        super().__init__(env)
        self.factor = factor

    def action(self, action):
        return self.factor * action


def some_observation():
    return point().reset(seed=0)[0]


def test_a_live_environment_does_everything_and_stays_open():
    Counted.built = Counted.closed = 0
    with small(point(Counted)) as agent:
        agent.learn(80).learn(40, lr_actor=1e-4).learn(40, move_bonus=0.5)
        assert len(agent.evaluate(3)) == 3
        assert len(her.evaluate(agent.policy, episodes=2)) == 2
    assert (Counted.built, Counted.closed) == (1, 0)
    with pytest.raises(her.InputError, match="closed"):
        agent.learn(1)


def test_a_live_batch_trains_and_evaluates():
    envs = gymnasium.vector.SyncVectorEnv([point] * 3)
    agent = small(envs).learn(100)
    assert int(log_of(agent.folder)[-1]["episodes"]) % 3 == 0
    assert len(agent.evaluate(7)) == 7
    assert agent.predict(envs.reset(seed=0)[0]).shape == (3, 2)
    assert not envs.closed


@pytest.mark.parametrize("env", ["toy_tasks:Point-v0", point])
def test_an_agent_makes_the_run_of_her_train(env):
    agent = small(env).learn(160)
    config = her.Config.from_preset("tuned", env_name=env, total_steps=160, **SMALL)
    assert_same_run(agent.folder, her.train(config))


@pytest.mark.parametrize("parts", [(130, 90), (50, 10, 160), (1, 219)])
@pytest.mark.parametrize("preset", ["tuned", "reference"])
def test_budgets_add_up_as_asked(parts, preset):
    settings = {"preset": preset, "num_workers": 2, "batch_size": 16}
    if preset == "reference":
        settings["steps_per_cycle"] = None
    whole = small(point(), **settings).learn(220)
    agent = small(point(), **settings)
    for steps in parts:
        agent.learn(steps)
    assert learnt_state(agent.folder) == learnt_state(whole.folder)
    assert agent.settings["total_steps"] == 220


def test_looking_changes_nothing():
    seen = []

    def look(agent, metrics):
        seen.append(metrics)
        agent.evaluate(2)
        agent.predict(some_observation())
        agent.buffers[0].draw(5, np.random.default_rng())

    watched = small(point()).learn(200, look)
    assert learnt_state(watched.folder) == learnt_state(small(point()).learn(200).folder)
    assert [metrics["updates"] for metrics in seen] == [3, 6, 9, 12, 15]
    first, second, third = (float(row["mean_return"]) for row in log_of(watched.folder))
    assert np.isnan(seen[0]["success_rate"])
    returns = [metrics["mean_return"] for metrics in seen[1:]]
    assert returns == [first, first, second, third]


def test_a_callback_may_come_each_epoch_and_may_stop():
    epochs = []
    agent = small().learn(160, lambda _, row: epochs.append(row["epoch"]), every="epoch")
    assert epochs == [1, 2]
    agent.learn(10_000, lambda _, metrics: metrics["updates"] == 15)
    assert log_of(agent.folder)[-1]["updates"] == "15"
    stored = her.load_policy(agent.folder)
    assert np.array_equal(stored(some_observation()), agent.predict(some_observation()))
    agent.learn(40)  # What was left of the 10,000 is not owed.
    assert log_of(agent.folder)[-1]["updates"] == "18"


def test_an_error_of_a_callback_loses_nothing():
    def fail(agent, metrics):
        if metrics["updates"] == 9:
            agent.learn(5)

    agent = small()
    with pytest.raises(her.InputError, match="callback cannot call learn"):
        agent.learn(200, fail)
    her.Agent.load(agent.folder, verbose=False).learn()
    assert learnt_state(agent.folder) == learnt_state(small().learn(200).folder)
    with pytest.raises(her.InputError, match="Another job has trained"):
        agent.learn(40)


def test_after_a_crash_within_a_cycle_it_goes_on_from_its_checkpoint(monkeypatch):
    agent = small(point()).learn(80)
    with monkeypatch.context() as patched:
        patched.setattr("her.agent.learner.Learner.move_targets", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            agent.learn(80)
    agent.learn()
    assert learnt_state(agent.folder) == learnt_state(small(point()).learn(160).folder)


def test_a_policy_stays_as_it_was_and_keeps_its_episode():
    agent = small(history=2).learn(40)
    policy = agent.policy
    agent.reset()
    first = agent.predict(some_observation())
    assert not np.array_equal(agent.predict(point().reset(seed=1)[0]), first)
    agent.learn(40)
    policy.reset()
    agent.reset()
    assert np.array_equal(policy(some_observation()), first)
    assert not np.array_equal(agent.predict(some_observation()), first)


def test_an_agent_evaluates_as_the_command_does(cli):
    agent = small().learn(80)
    table = agent.evaluate(20, seed=3)
    _, out, _ = cli("eval", agent.folder, "--episodes=20", "--seed=3", "--json", "--allow-import")
    assert table["return"].mean() == pytest.approx(json.loads(out)["mean_return"])
    assert table["success"].mean() == json.loads(out)["success_rate"]


def test_objects_are_asked_for_again():
    wrappers = [partial(Slower, factor=0.5)]
    agent = small(point(), env_wrappers=wrappers).learn(80)
    with pytest.raises(her.InputError, match=r"Point was given as an object.* as env,"):
        her.Agent.load(agent.folder)
    with pytest.raises(her.InputError, match=r"Slower\(factor=0.5\) was given as an object"):
        her.Agent.load(agent.folder, point())
    with pytest.raises(her.InputError, match=r"factor=0.5.* to .*factor=0.9"):
        her.Agent.load(agent.folder, point(), env_wrappers=[partial(Slower, factor=0.9)])
    with pytest.raises(her.InputError, match="was given as an object"):
        her.evaluate(agent.folder)

    her.Agent.load(agent.folder, point(), False, env_wrappers=wrappers).learn(80)
    whole = small(point(), env_wrappers=wrappers).learn(160)
    assert learnt_state(agent.folder) == learnt_state(whole.folder)


def test_another_live_environment_is_noticed_on_loading():
    agent = small(point()).learn(80)
    with pytest.raises(her.InputError, match="another version"):
        her.Agent.load(agent.folder, point(miss=-2.0), False).learn(40)


def test_a_moved_folder_loads_and_stays_where_it_is():
    moved = shutil.move(small().learn(80).folder, "moved")
    agent = her.Agent.load(moved, verbose=False).learn(40, lr_actor=1e-4, move_bonus=0.5)
    assert agent.folder.name == "moved"
    assert log_of(moved)[-1]["stage"] == "2"


def test_options_may_hold_arrays():
    walls = np.array([[-np.inf, 0.5], [1, 2]], np.float32)
    options = {"walls": walls, "scale": np.int64(2), "max_episode_steps": 15}
    agent = small(Walled, env_kwargs=options).learn(40)
    policy = her.load_policy(agent.folder)
    assert isinstance(her.make_env(policy.env_name, **policy.env_kwargs).unwrapped, Walled)
    her.Agent.load(agent.folder, verbose=False).learn(40)


def test_two_lambdas_are_two_tasks():
    agent = small(lambda: point()).learn(40)
    agent.learn(40, env=lambda: point(miss=-5.0))
    assert agent.evaluate(4)["return"].min() == -75


def test_a_live_environment_takes_no_options_but_a_time_limit():
    with pytest.raises(her.InputError, match=r"built already.*miss"):
        small(point(), env_kwargs={"miss": -2})
    agent = small(Point(), env_kwargs={"max_episode_steps": 7})
    assert set(agent.evaluate(2)["length"]) == {7}


def test_a_robot_is_never_open_twice():
    agent = small("toy_tasks:OneInstance-v0", single_instance=True).learn(40)
    agent.learn(40, env_kwargs={"miss": -2.0}, keep_buffer=True)
    agent.evaluate(1, env_kwargs={"miss": -3.0})
    agent.learn(40).close()
    assert not OneInstance.is_open


def test_settings_of_the_first_learn_begin_no_second_stage():
    agent = small().learn(80, lr_actor=1e-4, hidden_sizes=(8, 8))
    assert_same_run(agent.folder, small(lr_actor=1e-4, hidden_sizes=(8, 8)).learn(80).folder)


def test_a_plugin_reads_the_budget_of_the_first_learn():
    class ReadsBudget(her.Plugin):
        def __init__(self):
            self.first = self.run.config.total_steps

        def columns(self):
            return {"first": self.first, "now": self.run.config.total_steps}

    last = log_of(small(plugins=[ReadsBudget]).learn(80).learn(40).folder)[-1]
    assert (float(last["first"]), float(last["now"])) == (80, 120)


def test_a_quiet_agent_prints_nothing_and_logs_its_warnings(capfd, caplog):
    agent = small(TimeLimit(Robot(), 15)).learn(80).learn(40, env=point())
    agent.evaluate(2)
    assert capfd.readouterr() == ("", "")
    assert "does not replay" in caplog.text


def test_a_loud_agent_shows_its_summary_once_a_stage(capsys):
    small(verbose=True).learn(40).learn(40).learn(40, env=TransformAction(point(), abs, None))
    out = capsys.readouterr().out
    assert out.count("run folder") == 2
    assert "left (keep_buffer=True would keep them)" in out
    assert "--" not in out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"steps": 0}, "steps takes a whole number"),
        ({"steps": 2.5}, "steps takes a whole number"),
        ({"steps": 5, "total_steps": 9}, "not both"),
        ({"steps": 5, "callback": 3}, "callback takes"),
        ({"steps": 5, "every": "step"}, "every takes"),
        ({"steps": 5, "run_dir": "other"}, "stays in its folder"),
        ({"steps": 5, "lr_acter": 1}, "Did you mean lr_actor"),
        ({"steps": 5, "learning_rate": 1}, "use lr_actor and lr_critic"),
        ({"total_timesteps": 5}, "as steps"),
        ({"steps": 5, "lr_actor": -1}, "^lr_actor must be above 0"),
        ({"steps": 5, "env": 3}, "^env takes"),
        ({"steps": 5, "hidden_sizes": (8, 8)}, r"^hidden_sizes stays \(16, 16\)"),
        ({"lr_actor": 1e-4}, "needs its number of steps"),
    ],
)
def test_a_wrong_call_is_refused_and_changes_nothing(arguments, words):
    agent = small().learn(40)
    before = (agent.folder / "config.json").read_text()
    with pytest.raises(her.InputError, match=words):
        agent.learn(**arguments)
    assert (agent.folder / "config.json").read_text() == before


def test_each_rank_has_a_live_environment_of_its_own_unless_it_is_a_robot():
    done = MPICH.run(2, [sys.executable, TESTS / "on_ranks/live.py"])
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("has stepped 15 times and holds 1 buffer") == 2
    assert done.stdout.count("instance_per_rank=True") == 2
    alone = small(point(), exact=True).learn(80)
    alone.learn(400, lambda _, metrics: metrics["updates"] == 9)
    assert_same_run("run", alone.folder)


@pytest.mark.process
def test_a_notebook_gets_one_bar_and_one_curve_unless_the_agent_is_quiet(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{TESTS}:{ROOT}")
    cells = ["from agents import small", "small(verbose=True).learn(240);", "small().learn(80);"]
    notebook = new_notebook(cells=[*map(new_code_cell, cells)])
    _, loud, quiet = NotebookClient(notebook).execute().cells
    bar, curve = (output.data for output in loud.outputs if "data" in output)
    assert '<progress value="1.000">' in bar["text/html"]
    assert "image/png" in curve
    assert quiet.outputs == []
