"""Classes, functions, flat environments and tasks of the old gym."""

import re
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import ROOT, log_of, timeless_log, tiny, tiny_flags
from toy_tasks import Point

import her

LIMIT = {"env_kwargs": {"max_episode_steps": 15}}
OLD_GYM = """
import gym
import toy_tasks


class Old(gym.Env):
    def __init__(self):
        self.point = toy_tasks.Point()
        self.compute_reward = self.point.compute_reward
        self.action_space = gym.spaces.Box(-1, 1, (2,))
        self.observation_space = gym.spaces.Dict(
            {key: gym.spaces.Box(-9, 9, (2,)) for key in self.point.observation_space}
        )

    def seed(self, seed=None):
        self.next_seed = seed

    def reset(self):
        return self.point.reset(seed=self.next_seed)[0]

    def step(self, action):
        observation, reward, done, _, info = self.point.step(action)
        return observation, reward, done, info


class Recent(Old):
    def reset(self, *, seed=None, options=None):
        return self.point.reset(seed=seed)

    def step(self, action):
        return self.point.step(action)


gym.envs.register("Old-v0", entry_point="old_tasks:Old", max_episode_steps=15)
"""


def make_point():
    return gymnasium.wrappers.TimeLimit(Point(), 15)


@pytest.fixture(scope="module")
def plain_log(tmp_path_factory):
    return timeless_log(her.train(tiny(save_dir=tmp_path_factory.mktemp("plain"))))


@pytest.mark.parametrize(
    "task",
    [
        {"env_name": "toy_tasks:Point", **LIMIT},
        {"env_name": Point, **LIMIT},
        {"env_name": make_point},
    ],
)
def test_a_class_or_a_function_is_the_registered_task(task, plain_log, cli):
    folder = her.train(tiny(**task, n_epochs=1))
    assert timeless_log(her.resume(folder, allow_import=True, n_epochs=2)) == plain_log
    assert cli("eval", folder, "--allow-import", "--episodes", 1)[0] == 0


def test_a_class_that_no_module_holds_trains_and_resumes(plain_log):
    class Local(Point):
        pass

    folder = her.train(tiny(env_name=Local, **LIMIT, n_epochs=1))
    assert timeless_log(her.resume(folder, env_name=Local, n_epochs=2)) == plain_log


@pytest.mark.parametrize(
    "task", [{"env_name": "old_tasks:Old-v0"}, {"env_name": "old_tasks:Recent", **LIMIT}]
)
def test_a_task_of_the_old_gym_runs_through_shimmy(task, plain_log, cli, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("old_tasks.py").write_text(OLD_GYM)
    status, _, err = cli("train", *tiny_flags(**task, run_dir="run"))
    assert (status, err.count("runs through Shimmy")) == (0, 1)
    assert timeless_log("run") == plain_log
    monkeypatch.setitem(sys.modules, "shimmy", None)
    assert "her-mpi[gym]" in cli("train", *tiny_flags(**task))[2]


def test_what_is_no_environment_is_refused_with_the_forms_that_are_taken(refusal):
    assert "must give a gymnasium.Env" in refusal("train", "--env-name", "builtins:dict")
    assert "Did you mean Point?" in refusal("train", "--env-name", "toy_tasks:Piont")


class Flat(gymnasium.Env):
    """Its observation is the position and the goal. Only its reset's info has the goal too."""

    def __init__(self):
        self.point = Point()
        self.action_space = self.point.action_space
        self.observation_space = gymnasium.spaces.Box(-9, 9, (4,), np.float64)

    def reset(self, *, seed=None, options=None):
        self.point.reset(seed=seed)
        return np.r_[self.point.position, self.point.goal], {"target": self.point.goal}

    def step(self, action):
        self.point.step(action)
        return np.r_[self.point.position, self.point.goal], 123.0, False, False, {"success": True}


@pytest.mark.parametrize(
    "parts",
    [
        {"achieved": slice(2), "desired": [2, -1]},
        {
            "achieved": lambda x, _: x[:2],
            "desired": lambda _, info: info["target"],
            "observation": [0, 1],
        },
    ],
)
def test_the_goal_wrapper_makes_the_goal_task_of_a_flat_one(parts):
    def make():
        return her.GoalWrapper(Flat(), **parts, tolerance=0.15)

    log = log_of(her.train(tiny(env_name=make, **LIMIT)))
    twin = log_of(her.train(tiny(goal_tolerance=0.15)))
    for name in ("replica_hash", "success_any", "mean_return"):
        assert [row[name] for row in log] == [row[name] for row in twin]


def test_a_tolerance_for_each_entry_is_a_box():
    env = her.GoalWrapper(Flat(), achieved=[0, 1], desired=[2, 3], tolerance=[0.1, np.inf])
    assert env.compute_reward(np.array([[0.09, 50], [0.11, 0]]), np.zeros(2), {}).tolist() == [
        0,
        -1,
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"achieved": [0]}, "one size"),
        ({"desired": [2, 4]}, "`desired` must be a slice, a list of indices below 4"),
        ({"tolerance": 0}, "a number above 0"),
        ({"tolerance": [1, 2, 3]}, "or 2 of them"),
    ],
)
def test_the_goal_wrapper_refuses_parts_that_do_not_fit(changes, message):
    with pytest.raises(her.InputError, match=message):
        her.GoalWrapper(
            Flat(), **{"achieved": [0, 1], "desired": [2, 3], "tolerance": 1, **changes}
        )


def test_the_guides_reacher_is_the_shipped_one_and_its_achieved_goal_is_the_fingertip(cli):
    guide = (ROOT / "docs/guides/tasks.md").read_text()
    exec(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)[1], example := {})
    name = f"{ROOT}/experiments/tasks/reacher.py:make"
    env = her.make_env(name)
    seen, _ = env.reset(seed=0)
    np.testing.assert_equal(example["make"]().reset(seed=0)[0], seen)
    np.testing.assert_allclose(seen["achieved_goal"], env.unwrapped.get_body_com("fingertip")[:2])
    assert cli("check", "--env-name", name)[0] == 0
