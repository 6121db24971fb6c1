"""What the presets add to DDPG + HER: each part on its own."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import GAMMA, Fakes, capacities, episode_lengths, filled, sample
from support import collected, log_of, tiny, trainer_for
from torch.nn.utils import parameters_to_vector

import her
from her.base.seeding import Purpose, draw_seeds, stream
from her.envs.episodes import run_episodes
from her.envs.scales import Scales
from her.plugins.built_in.draws import MovingShare
from her.plugins.built_in.fetch import Leash
from her.store.archive import load_state


@given(episode_lengths, capacities, st.booleans(), st.integers(1, 7))
def test_n_step_returns_equal_a_plain_sum_within_the_episode(lengths, capacity, dead_end, n):
    batch = sample(filled(lengths, capacity, dead_end), 50, n_step=n)
    for row, (e, t, _, _, *goal) in enumerate(batch.states.astype(int).tolist()):
        last = min(t + n, lengths[e])
        rewards = [0 if goal == [e, later] else -1 for later in range(t + 1, last + 1)]
        assert batch.rewards[row] == sum(GAMMA**k * reward for k, reward in enumerate(rewards))
        assert batch.discounts[row] == (
            0 if dead_end and last == lengths[e] else GAMMA ** (last - t)
        )
        assert batch.next_states[row].tolist() == [e, last, e, last, *goal]
        assert batch.actions[row].tolist() == [e, t]


def test_n_step_returns_stop_where_the_new_goal_ends_the_episode():
    settings = {"env_kwargs": {"miss": 0, "hit": 1}, "n_step": 3, "gamma": 0.5}
    trainer = collected(tiny(env_name="toy_tasks:SaysWhenItEnds-v0", **settings))
    batch = trainer.sample(500)
    assert set(batch.rewards) == {0, 0.5, 1, 2}  # the goal counts for ever, so it is worth 2
    np.testing.assert_array_equal(batch.discounts == 0, batch.rewards > 0)


def test_the_goal_offset_is_desired_minus_achieved():
    inputs = trainer_for(tiny(goal_offset=True)).policy.inputs
    assert inputs(np.array([1, 2, 3, 4, 10, 20])).tolist() == [1, 2, 3, 4, 10, 20, 7, 16]
    inputs = trainer_for(tiny(goal_offset=True, offset_only=True)).policy.inputs
    assert inputs(np.array([1, 2, 3, 4, 10, 20])).tolist() == [1, 2, 3, 4, 7, 16]


@pytest.mark.parametrize(("miss", "hit", "expected"), [(-1, 0, {-0.75, 0}), (0, 1, {0.25, 1})])
def test_the_move_bonus_shrinks_the_cost_of_a_moving_step_only(miss, hit, expected):
    def rewards(name):
        settings = {"env_kwargs": {"miss": miss, "hit": hit}, "move_bonus": 0.25, "random_eps": 1}
        trainer = collected(tiny(env_name=f"toy_tasks:{name}-v0", **settings))
        return set(trainer.sample(500).rewards)

    assert rewards("Point") == expected
    assert rewards("Stuck") == {miss, hit}


@pytest.mark.parametrize(("still", "expected"), [(1, 0.5 + 0.5 * 0.5), (19, 0.2 + 0.8 * 0.05)])
def test_moving_steps_get_their_share_as_far_as_a_bounded_search_finds_them(still, expected):
    buffer = filled([5], 100)
    for _ in range(still):
        buffer.add(np.full((6, 6), 9), np.zeros((5, 2)), dead_end=False, infos=None)
    plugin = MovingShare()
    plugin.run = Fakes(config=Fakes(moving_share=0.5), scales=Scales(min_move=0.001))
    steps = plugin.draw(buffer, 20_000, np.random.default_rng(0))
    by_batch = (steps.first_row == 0).reshape(4, 5000).mean(axis=1)
    np.testing.assert_allclose(by_batch, expected, atol=0.02)


@pytest.mark.parametrize("averaged", [False, True])
def test_the_saved_policy_is_the_target_actor_on_request(averaged):
    folder = her.train(tiny(average_policy=averaged))
    learner = load_state(next(folder.glob("checkpoint/*/shared.npz")))["shared"]["replica"][
        "learner"
    ]
    saved = parameters_to_vector(her.load_policy(folder).actor.parameters()).detach().numpy()
    for name, is_saved in (("weights", not averaged), ("target_weights", averaged)):
        assert np.array_equal(learner[name][: len(saved)], saved) == is_saved


@pytest.mark.slow
def test_the_tuned_preset_has_no_knowledge_of_fetch_and_learns_another_task():
    settings = {"n_epochs": 1, "n_cycles": 25, "hidden_sizes": (32, 32), "lr_actor": 0.003}
    folder = her.train(her.Config.from_preset("tuned", env_name="toy_tasks:Point-v0", **settings))
    assert float(log_of(folder)[0]["success_rate"]) >= 0.9


@pytest.mark.parametrize("name", ["FetchReach-v4", "FetchPush-v4", "FetchPickAndPlace-v4"])
def test_relative_inputs_ignore_a_shift_along_the_table_but_not_one_of_the_goal(name):
    policy = trainer_for(tiny(env_name=name, relative_inputs=True)).policy
    inputs, layout = policy.inputs, policy.layout
    state = np.random.default_rng(0).random(layout.state_size)
    shifted = state.copy()
    shifted[layout.desired][:2] += 0.3
    assert np.abs(inputs(shifted) - inputs(state)).max() == pytest.approx(0.3, abs=1e-6)
    for first in (0, layout.achieved.start, *([] if "Reach" in name else [3])):
        shifted[first : first + 2] += 0.3
    np.testing.assert_allclose(inputs(shifted), inputs(state), atol=1e-6)


def push_off_centre(task, env, turn):
    """Real physics: hit the cube beside its centre, in a scene that is moved by a 2x2 matrix."""
    fetch, centre = env.unwrapped, env.unwrapped.initial_gripper_xpos[:2]
    reset = env.reset

    def arranged(seed):
        reset(seed=seed)
        fetch.data.joint("object0:joint").qpos[:2] = centre + turn @ [0.07, 0.022]
        fetch.goal[:2] = centre + turn @ [0.1, -0.05]
        return env.step(np.zeros(4, np.float32))[0], {}

    env.reset = arranged
    action = np.array([[*(turn @ [0.3, 0.0]), 0, 0]])
    (episode,) = run_episodes(task, [env], [0], lambda *_: action)
    states = episode.states
    return Fakes(states=states[:8].copy(), actions=episode.actions[:8], next_states=states[1:9])


@pytest.fixture(scope="module")
def turning_push():
    return collected(tiny(env_name="FetchPush-v4", mirror=True, rotations=360))


@pytest.mark.parametrize(
    ("sign", "angle", "turn"),
    [(-1, 0, [[1, 0], [0, -1]]), (1, np.pi, [[-1, 0], [0, -1]]), (-1, np.pi, [[-1, 0], [0, 1]])],
)
def test_a_transformed_push_is_what_the_simulator_does_in_the_transformed_scene(
    turning_push, sign, angle, turn
):
    task = turning_push.task
    batch = push_off_centre(task, task.build(), np.eye(2))
    real = push_off_centre(task, task.build(), np.array(turn))
    (symmetry,) = turning_push.plugins
    symmetry.apply(batch, np.full(8, sign), np.full(8, angle))
    np.testing.assert_allclose(batch.actions, real.actions, atol=1e-6)
    turns = [11, 12, 13, 17, 18, 19]
    found, expected = (np.delete(one.next_states, turns, axis=1) for one in (batch, real))
    np.testing.assert_allclose(found, expected, atol=0.01)  # the arm is not quite symmetric
    yaw, expected_yaw = batch.next_states[-1, 13], real.next_states[-1, 13]
    assert abs(expected_yaw) > 0.1
    assert np.sin(2 * yaw) == pytest.approx(np.sin(2 * expected_yaw), abs=0.15)  # half turns aside


def test_symmetry_keeps_rewards_and_geometry_and_spreads_directions_evenly(turning_push):
    trainer = turning_push
    (worker,) = trainer.workers
    batch, layout = worker.sample(4000), trainer.task.layout
    after = batch.next_states
    rewards = worker.oracle.rewards(after[:, layout.achieved], after[:, layout.desired], None)
    np.testing.assert_array_equal(rewards, batch.rewards)
    np.testing.assert_allclose(after[:, 6:9], after[:, 3:6] - after[:, :3], atol=1e-6)
    # The gripper still moves the way that it is told to.
    assert ((after - batch.states)[:, :2] * batch.actions[:, :2]).sum(axis=1).mean() > 0.003
    counts, _ = np.histogram(np.arctan2(after[:, 7], after[:, 6]), 4, (-np.pi, np.pi))
    np.testing.assert_allclose(counts, 1000, rtol=0.15)


@pytest.mark.parametrize(("grasp", "fingers"), [(False, 0.5), (True, -1)])
def test_the_leash_pulls_only_beyond_its_radius_and_in_its_share_of_episodes(grasp, fingers):
    leash = Leash()
    settings = Fakes(leash_share=0.25, leash_radius=0.07, leash_spread=0, leash_grasp=grasp)
    leash.run = Fakes(config=settings)
    rng, near, far = np.random.default_rng(0), np.zeros(31), np.zeros(31)
    near[6:9], far[6:9] = [0.06, 0, 0], [0.2, -0.05, 0]
    leashes = list(filter(None, (leash.steer(rng) for _ in range(2000))))
    assert len(leashes) == pytest.approx(500, rel=0.15)
    assert leashes[0](0, near, np.full(4, 0.5)).tolist() == [0.5, 0.5, 0.5, fingers]
    assert leashes[0](0, far, np.full(4, 0.5)).tolist() == [1, -0.5, 0, 1]


def test_the_leash_moves_the_cube_and_its_steps_count():
    settings = {"env_name": "FetchPush-v4", "n_epochs": 1, "n_cycles": 8, "n_test_rollouts": 1}
    free, leashed = (log_of(her.train(tiny(**settings, leash_share=share)))[0] for share in (0, 1))
    assert float(leashed["goal_moved_rate"]) > float(free["goal_moved_rate"]) + 0.2
    assert leashed["env_steps"] == free["env_steps"] == "800"


def test_evaluation_is_free_of_the_leash():
    settings = {"n_epochs": 1, "n_cycles": 1, "leash_share": 1, "leash_radius": 0}
    folder = her.train(tiny(env_name="FetchPush-v4", **settings))
    policy, env, distances = her.load_policy(folder), her.make_env("FetchPush-v4"), []
    for seed in draw_seeds(stream(123, Purpose.EVALUATION), 4):
        seen, _ = env.reset(seed=seed)
        for _ in range(50):
            seen = env.step(policy(seen))[0]
        distances.append(np.linalg.norm(seen["achieved_goal"] - seen["desired_goal"]))
    assert float(log_of(folder)[0]["final_distance"]) == pytest.approx(np.mean(distances), abs=1e-4)


@pytest.mark.parametrize(
    "flags",
    ["--preset fast", "--mirror", "--rotations 4", "--relative-inputs", "--leash-share 0.5"],
)
def test_knowledge_of_fetch_is_refused_for_other_tasks(refusal, flags):
    message = refusal("train", "--env-name", "PointMaze_UMaze-v3", *flags.split())
    assert "is for the Fetch tasks" in message
    assert flags.split()[0] in message
