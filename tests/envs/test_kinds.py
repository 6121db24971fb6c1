"""Tasks with nested values, with no success key, and with one simulator."""

import json

import numpy as np
import pytest
from gymnasium import spaces
from support import collected, log_of, timeless_log, tiny
from toy_tasks import Nested, OneInstance, near

import her
from her.envs.spaces.forms import flatten, unflatten
from her.envs.spaces.reading import layout_of


@pytest.mark.parametrize(
    "space",
    [
        Nested().observation_space["observation"],
        spaces.MultiBinary((2, 3)),
        spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[1, 0], [0, 5]]),
        spaces.Tuple([spaces.Dict(a=spaces.Discrete(2)), spaces.Box(0, 9, (1, 2), np.int32)]),
    ],
)
def test_values_are_flattened_as_gymnasium_does_and_come_back(space):
    env = Nested()
    env.observation_space["observation"] = space
    form = json.loads(json.dumps(layout_of(env, "").forms["observation"]))
    space.seed(0)
    values = [space.sample() for _ in range(5)]
    flat = np.array([flatten(form, value) for value in values])
    np.testing.assert_array_equal(flat, [spaces.flatten(space, value) for value in values])
    np.testing.assert_equal(unflatten(form, flat[0]), values[0])
    np.testing.assert_array_equal(flatten(form, unflatten(form, flat)), flat)


def test_a_policy_and_a_critic_take_the_tasks_own_nested_observations(cli):
    config = tiny(env_name="toy_tasks:Nested-v0", n_epochs=1)
    folder, env = her.train(config), Nested()
    policy, (seen, _) = her.load_policy(folder), env.reset(seed=0)
    assert env.action_space.contains(policy(seen))
    assert her.load_critic(folder)(seen, policy(seen)).shape == ()
    assert cli("eval", folder, "--allow-import", "--episodes", 2, "--record", "demos.npz")[0] == 0
    with pytest.raises(her.InputError, match=r"'desired_goal\.y' has a part missing"):
        policy({**seen, "desired_goal": {"x": [[0]]}})
    batch = collected(config).sample(300)
    after = batch.next_states
    np.testing.assert_array_equal(batch.rewards, near(after[:, -4:-2], after[:, -2:]) - 1.0)


@pytest.mark.parametrize("name", ["OneSimulator", "OneInstance", "NoSuccess"])
@pytest.mark.slow
def test_it_is_the_run_of_the_plain_task(name, cli):
    # With one episode at a time, so that both call the actor on the same rows.
    settings = {"episodes_per_worker": 1, "num_workers": 2, "exact": True, "n_test_rollouts": 1}
    folder = her.train(tiny(env_name=f"toy_tasks:{name}-v0", **settings, n_epochs=1))
    her.resume(folder, allow_import=True, n_epochs=3)
    plain = her.train(tiny(**settings, n_epochs=3))
    for found, expected in zip(timeless_log(folder), timeless_log(plain), strict=True):
        assert expected.items() <= found.items()
    scores = [
        json.loads(cli("eval", one, "--allow-import", "--json")[1]) for one in (folder, plain)
    ]
    assert scores[0]["success_any"] == scores[1]["success_any"] > 0


def test_episodes_on_one_simulator_do_not_disturb_each_other():
    trainer = collected(tiny(env_name="toy_tasks:OneSimulator-v0", num_workers=2), 2)
    batch = trainer.sample(200)
    trainer.close()
    moved = (batch.states[:, :2] + 0.25 * batch.actions).clip(-1, 1)
    np.testing.assert_allclose(batch.next_states[:, :2], moved, atol=1e-6)


def test_one_instance_serves_a_test_task_with_other_arguments_and_is_closed_at_the_end():
    settings = {"test_env_kwargs": {"miss": 5, "hit": 5}, "env_wrappers": ["toy_plugins:Reporting"]}
    folder = her.train(tiny(env_name="toy_tasks:OneInstance-v0", **settings))
    assert [row["mean_return"] for row in log_of(folder)] == ["75.0", "75.0"]
    assert not OneInstance.is_open


class FullThrottle(her.Plugin):
    def steer(self, rng):
        return lambda t, state, action: np.array([1.0, 0.0])


@pytest.mark.slow
def test_parking_trains_and_keeps_its_crashes():
    short = {"config": {"duration": 8}}
    config = tiny(env_name="highway_env:parking-v0", env_kwargs=short, plugins=[FullThrottle])
    trainer = collected(config)
    batch = trainer.sample(2000)
    crashed = batch.rewards < -4
    assert (crashed & batch.is_hindsight).any()
    assert (batch.discounts[crashed] == 0).all()


@pytest.mark.slow
def test_the_kitchen_trains_with_no_argument_for_its_reward():
    kitchen = {"env_name": "FrankaKitchen-v1", "n_epochs": 1, "n_cycles": 1, "n_test_rollouts": 1}
    short = {"max_episode_steps": 50, "tasks_to_complete": ["microwave", "kettle"]}
    folder = her.train(tiny(**kitchen, env_kwargs=short))
    assert log_of(folder)[0]["success_rate"] == "0.0"
