"""Hindsight rewards are right, or the run stops with the cause."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import check_task, collected, first_batches, log_of, tiny
from toy_tasks import near

import her


def expected_rewards(batch, effort):
    after = batch.next_states
    penalties = 3 * (abs(after[:, 0]) == 1) + effort * ((0.25 * batch.actions) ** 2).sum(axis=1)
    return near(after[:, 2:4], after[:, 4:]) - 1 - penalties


@pytest.mark.parametrize("effort", [0, 2])
def test_each_step_keeps_its_own_penalty_under_any_goal(effort):
    trainer = collected(tiny(env_name="toy_tasks:Bumper-v0", env_kwargs={"effort": effort}), 30)
    batch = trainer.sample(2000)
    assert (batch.rewards[batch.is_hindsight] < -2).any()
    np.testing.assert_allclose(batch.rewards, expected_rewards(batch, effort), atol=2e-4)
    assert first_batches(trainer)[0].return_bounds[0] <= -4 / 0.02 + 1e-3


def test_recorded_demonstrations_keep_their_penalties_too(cli, capsys):
    task = {"env_name": "toy_tasks:Bumper-v0", "env_kwargs": {"effort": 2}}
    cli("eval", her.train(tiny(**task, n_epochs=1)), "--allow-import", "--record", "demos.npz")
    config = tiny(**task, demos="demos.npz", demo_batch_size=8)
    trainer, rng = collected(config), np.random.default_rng(0)
    first_batches(trainer)
    batch = trainer.replay(trainer.demos.buffer.draw(500, rng), rng)
    np.testing.assert_allclose(batch.rewards, expected_rewards(batch, 2), atol=2e-4)
    with np.load("demos.npz") as file:
        arrays = {name: file[name] for name in file if name != "reward"}
    np.savez("demos.npz", **arrays)
    first_batches(collected(config))
    assert "demonstrations have no `reward`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("own goal", "ignores the desired goal"),
        ("own position", "ignores the achieved goal"),
        ("live all over", "reads the live simulator"),
    ],
)
def test_a_provably_wrong_reward_is_refused_at_the_start(fault, message):
    with pytest.raises(her.InputError, match=message):
        check_task("toy_tasks:Slow-v0", {"fault": fault})


def test_the_sound_twin_passes():
    assert not check_task("toy_tasks:Slow-v0", {}).has_residuals


def test_a_reward_that_waits_for_a_grasp_passes_and_one_that_only_reads_success_does_not():
    assert check_task("toy_tasks:Grasping-v0", {}).info_bytes
    with pytest.raises(her.InputError, match="ignores the desired goal"):
        check_task("toy_tasks:Grasping-v0", {"by_info_alone": True})


def test_noise_in_the_achieved_goal_is_no_penalty():
    settings = {"plugins": [Seeking], "plugin_kwargs": {"Seeking": {"beyond": 1}}}
    (worker,) = collected(tiny(env_name="toy_tasks:NoisyGoal-v0", **settings), 40).workers
    batch = worker.sample(2000)
    np.testing.assert_allclose(
        batch.rewards, near(batch.next_states[:, 2:4], batch.next_states[:, 4:]) - 1.0
    )


class Tighter(gymnasium.Wrapper):
    def step(self, action):
        seen, _, *rest = self.env.step(action)
        return seen, self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {}), *rest

    def compute_reward(self, achieved, desired, info):
        return near(2 * achieved, 2 * desired) - 1.0


class Strict(her.Plugin):
    def wrap(self, env):
        return Tighter(env)


def test_a_plugins_wrapper_gives_the_hindsight_rewards_and_its_run_resumes():
    batch = collected(tiny(plugins=[Strict])).sample(500)
    after = 2 * batch.next_states
    np.testing.assert_array_equal(batch.rewards, near(after[:, 2:4], after[:, 4:]) - 1.0)
    folder = her.train(tiny(plugins=[Strict], n_epochs=1))
    assert len(log_of(her.resume(folder, allow_import=True, n_epochs=2))) == 2


class Seeking(her.Plugin):
    def __init__(self, beyond):
        self.beyond = beyond

    def steer(self, rng):
        return lambda t, state, action: 10 * (self.beyond * state[4:] - state[:2])


@pytest.mark.parametrize("fault", ["annealed", "bonus"])
def test_nothing_stops_a_run_whose_reward_changes_or_adds_something_at_the_goal(fault):
    settings = {"env_name": "toy_tasks:Slow-v0", "env_kwargs": {"fault": fault}, "random_eps": 0}
    settings |= {"plugins": [Seeking], "plugin_kwargs": {"Seeking": {"beyond": 1}}}
    log = log_of(her.train(tiny(**settings, n_cycles=20, n_batches=1)))
    assert float(log[1]["train_success_rate"]) > 0.5


def test_sensor_noise_under_a_dense_reward_is_no_change_of_units():
    rng = np.random.default_rng(0)
    noisy = mapped(lambda x: x + rng.normal(0, 0.002, x.shape))
    assert check_task("FetchReachDense-v4", {}, [noisy]).scales.is_dense


def mapped(function):
    def wrapper(env):
        return gymnasium.wrappers.TransformObservation(
            env, lambda seen: {key: function(x) for key, x in seen.items()}, env.observation_space
        )

    return wrapper


@pytest.mark.parametrize("name", ["toy_tasks:Slow-v0", "toy_tasks:Dense-v0"])
@pytest.mark.parametrize("factor", [100, 0.5])
def test_goals_that_a_wrapper_rescales_are_refused_and_shifted_ones_are_not(name, factor):
    with pytest.raises(her.InputError, match=r"A wrapper of .* changes the goals"):
        her.train(tiny(env_name=name, env_wrappers=[mapped(lambda x: factor * x)]))
    assert not Path("runs").exists()
    collected(tiny(env_name=name, env_wrappers=[mapped(lambda x: factor + x)]))
