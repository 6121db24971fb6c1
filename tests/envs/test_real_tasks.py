"""Tasks from other people's libraries, on their real simulators."""

import copy
import inspect

import gymnasium
import numpy as np
import pytest
from support import collected, log_of, tiny, trainer_for

import her
from her.envs.building import library
from her.envs.building.fetch_stepping import FastFetch
from her.envs.spaces.layout import ENTRIES
from her.envs.task import build_env

FETCH = ["FetchReach-v4", "FetchPush-v4", "FetchPickAndPlace-v4", "FetchSlide-v4"]


def play(env, seed):
    """An episode that heads for the object, so that it has contacts."""
    rng, (observation, _) = np.random.default_rng(seed), env.reset(seed=seed)
    rows, ended = [], False
    while not ended:
        action = rng.uniform(-1, 1, 4)
        action[:3] += 10 * observation["observation"][6:9]
        observation, reward, terminated, ended, info = env.step(action.astype(np.float32))
        rows.append([*state_of(observation), reward, terminated, info["is_success"]])
    return np.array(rows)


def stock_and_fast(name):
    fast = her.make_env(name)
    assert isinstance(fast.unwrapped._get_obs.__self__, FastFetch)
    return gymnasium.make(name), fast


@pytest.mark.parametrize("name", [*FETCH, "FetchPushDense-v4"])
def test_fast_stepping_equals_the_stock_task(name):
    stock, fast = stock_and_fast(name)
    for seed in range(3):
        np.testing.assert_allclose(play(fast, seed), play(stock, seed), rtol=0, atol=1e-12)
        for part in ("qacc", "efc_force"):  # which a wrapper may read
            np.testing.assert_array_equal(*(getattr(x.unwrapped.data, part) for x in (fast, stock)))


def with_weaker_actions(env):
    set_action = env.unwrapped._set_action
    env.unwrapped._set_action = lambda action: set_action(action / 2)
    return env


def with_a_new_simulator(env):
    env.unwrapped.data = copy.copy(env.unwrapped.data)
    return env


@pytest.mark.parametrize("wrapper", [with_weaker_actions, with_a_new_simulator])
def test_a_wrapper_may_change_a_fetch_task_from_within(wrapper):
    stock, _ = stock_and_fast("FetchPush-v4")
    fast = build_env("FetchPush-v4", {}, (wrapper,))
    np.testing.assert_allclose(play(fast, 0), play(wrapper(stock), 0), rtol=0, atol=1e-12)


def test_reseeding_replays_an_episode_whatever_came_before():
    env = build_env("FetchPickAndPlace-v4", {})
    first, other, again = (play(env, seed) for seed in (1, 2, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("name", ["FetchPush-v1", "FetchSlideDense-v2", "FetchReach-v3"])
def test_old_fetch_ids_run_as_v4_with_a_notice(name, capsys):
    assert her.make_env(name).spec.id == f"{name[:-1]}4"
    assert f"{name} runs as {name[:-1]}4" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", ["HandReach-v3", "HandManipulateBlock-v1", "AdroitHandPen-v1", "AntMaze_UMaze-v5"]
)
def test_the_librarys_other_tasks_build_and_step(name):
    env = her.make_env(name)
    env.reset(seed=0)
    assert np.isfinite(env.step(np.zeros(env.action_space.shape, np.float32))[1])


def test_the_library_is_left_alone_once_it_works(monkeypatch):
    library.load_robotics()
    from gymnasium_robotics.utils import mujoco_utils

    monkeypatch.setattr(mujoco_utils, "mujoco", library.mujoco)
    monkeypatch.setattr(mujoco_utils, "get_joint_qpos", lambda *_: 0.0)
    library.load_robotics.__wrapped__()
    assert mujoco_utils.mujoco is library.mujoco


@pytest.mark.slow
@pytest.mark.parametrize("name", ["HandManipulatePen-v1", "HandManipulatePenRotateDense-v1"])
def test_pens_hindsight_rewards_come_in_batches_and_are_those_of_single_steps(name):
    trainer = collected(tiny(env_name=name, buffer_size=1000))
    (worker,), layout = trainer.workers, trainer.task.layout
    assert worker.oracle.rewards.takes_batches
    batch, reward = worker.sample(2000), gymnasium.make(name).unwrapped.compute_reward
    after = batch.next_states.astype(np.float64)
    achieved, desired = after[:, layout.achieved], after[:, layout.desired]
    expected = [reward(*pair, {}) for pair in zip(achieved, desired, strict=True)]
    np.testing.assert_allclose(batch.rewards, expected, atol=1e-6)
    assert abs(reward(achieved, desired, {}) - expected).max() > 0.1, "the library is mended"


@pytest.mark.parametrize(
    ("kwargs", "ends"),
    [({}, False), ({"continuing_task": False}, True), ({"reset_target": True}, False)],
)
def test_point_maze_is_understood(kwargs, ends):
    trainer = collected(tiny(env_name="PointMaze_UMaze-v3", env_kwargs=kwargs, buffer_size=999))
    (worker,) = trainer.workers
    assert (trainer.task.horizon, worker.oracle.rewards.takes_batches) == (300, True)
    batch = worker.sample(200)
    np.testing.assert_array_equal(batch.discounts == 0, batch.is_reached & ends)


@pytest.mark.slow
def test_panda_ends_on_success_for_hindsight_goals_too():
    pytest.importorskip("panda_gym", reason="pybullet has wheels for x86 Linux only")
    trainer = trainer_for(tiny(env_name="panda_gym:PandaReach-v3", episodes_per_worker=4))
    while not trainer.collect().successes:
        pass
    batch = trainer.sample(500)
    assert set(batch.rewards) == {-1, 0}
    np.testing.assert_array_equal(batch.discounts == 0, batch.rewards == 0)


@pytest.mark.slow
def test_reach_is_learnt():
    settings = {"hidden_sizes": (64, 64), "n_cycles": 10, "n_epochs": 7, "n_test_rollouts": 20}
    folder = her.train(her.Config(**settings), on_epoch=lambda row: row["success_rate"] >= 0.9)
    assert float(log_of(folder)[-1]["success_rate"]) >= 0.9


def state_of(observation):
    return np.concatenate([observation[entry] for entry in ENTRIES])


@pytest.mark.parametrize("name", ["FetchPush-v4", "HandReach-v3", "HandManipulateBlockRotateZ-v1"])
def test_the_joints_are_read_as_the_library_reads_them(name):
    env = her.make_env(name).unwrapped
    env.reset(seed=0)
    env.step(np.ones(env.action_space.shape, np.float32))
    read, names = env._utils.robot_get_obs, env._model_names.joint_names
    for some in (names, names[::-1], names[:1], ()):
        found, expected = (f(env.model, env.data, some) for f in (read, inspect.unwrap(read)))
        np.testing.assert_array_equal(found, expected, strict=True)
