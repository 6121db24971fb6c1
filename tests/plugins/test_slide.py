"""The additions that Slide needs, on its real physics."""

from contextlib import ExitStack

import numpy as np
import pytest
from support import check_task, collected, tiny, trainer_for

import her
from her.envs.episodes import run_episodes
from her.job.startup import open_run
from her.plugins.built_in.fetch import Coasting, has_left
from mpi_utils.world import World

SLIDE = "FetchSlide-v4"


def strike(task, env, heading):
    """Hit the puck from rest, in a direction, and then hold still."""
    fetch, reset = env.unwrapped, env.reset
    heading = np.array(heading)

    def arranged(seed):
        reset(seed=seed)
        place = fetch.initial_gripper_xpos[:2] + 0.06 * heading / np.linalg.norm(heading)
        fetch.data.joint("object0:joint").qpos[:2] = place
        return env.step(np.zeros(4, np.float32))[0], {}

    env.reset = arranged
    action = np.array([[*heading, 0, 0]])
    return run_episodes(task, [env], [0], lambda t, *_: action * (t < 3))[0]


@pytest.mark.parametrize("heading", [(0.8, 0), (0.7, 0.4), (0.3, -0.5), (-0.3, 0.3)])
def test_coasting_ends_early_with_the_point_where_the_stock_puck_stops(heading):
    task = check_task(SLIDE, {})
    stock, cut = (strike(task, env, heading) for env in (task.build(), Coasting(task.build())))
    assert len(cut) < 10
    np.testing.assert_array_equal(cut.states[:, :25], stock.states[: len(cut) + 1, :25])
    end, foreseen = (one.states[-1, task.layout.achieved] for one in (stock, cut))
    assert np.linalg.norm(end - cut.states[-1, 3:6]) > 0.05
    assert np.linalg.norm(end - foreseen) < 0.01


def test_a_puck_that_has_left_earns_its_distance_reward_for_ever():
    settings = {"coast": True, "reward_radius": 0.25, "gamma": 0.9, "mirror": True}
    trainer = collected(tiny(env_name=SLIDE, leash_share=1, episodes_per_worker=4, **settings))
    batch, layout = trainer.sample(2000), trainer.task.layout
    after, left = batch.next_states, has_left(batch.next_states)
    miss = np.linalg.norm(after[:, layout.desired] - after[:, layout.achieved], axis=1)
    assert left.any()
    assert ((miss > 0.01) & (miss < 0.25)).any()
    expected = -np.minimum(4 * miss, 1) * np.where(left, 10, 1)
    np.testing.assert_allclose(batch.rewards, expected, atol=1e-4)
    np.testing.assert_array_equal(batch.discounts == 0, left)


def test_the_policy_does_not_read_the_goal_that_coasting_replaces():
    trainer = trainer_for(her.Config.from_preset("fast", env_name=SLIDE, buffer_size=100))
    state = np.random.default_rng(0).random(trainer.task.layout.state_size)
    changed = state.copy()
    changed[trainer.task.layout.achieved] += 1
    np.testing.assert_array_equal(trainer.policy.inputs(state), trainer.policy.inputs(changed))


def test_tests_play_the_whole_stock_episode_whatever_training_does():
    settings = {"coast": True, "reward_radius": 0.2, "train_horizon": 2, "env_name": SLIDE}
    with ExitStack() as cleanup:
        run = open_run(tiny(**settings), World(), cleanup)
        run.trainer.run_cycle()
        (env, *_), task = run._evaluator._envs, run._evaluator._task
        struck, stock = (strike(task, one, (0.8, 0)) for one in (env, her.make_env(SLIDE)))
    assert run.trainer.counters.env_steps == 4
    assert len(struck) == 49  # one step of 50 arranged the puck
    np.testing.assert_allclose(struck.states, stock.states, atol=1e-6)
    np.testing.assert_array_equal(struck.rewards, stock.rewards)


def test_coasting_is_refused_for_other_objects(refusal):
    assert "is for Slide" in refusal("train", "--env-name", "FetchPush-v4", "--coast")
