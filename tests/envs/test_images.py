"""Images in states, buffers and networks, and the camera wrapper."""

import gc
import sys

import imageio.v2 as imageio
import numpy as np
import pytest
import torch
from support import (
    HER,
    ROOT,
    collected,
    first_batches,
    log_of,
    python_example,
    run,
    tiny,
    trainer_for,
)
from wide_tasks import SIDE, picture, place_in

import her
from her.agent.encoder import shifted
from her.envs.spaces import images
from her.envs.spaces.forms import unflatten
from her.envs.spaces.reading import layout_of

SEEN, PICTURED = "wide_tasks:Seen-v0", "wide_tasks:Pictured-v0"
sys.path.append(str(ROOT / "experiments"))


@pytest.mark.parametrize(
    ("view", "planes"), [("grey", 1), ("small", 1), ("first", 3), ("last", 3), ("stack", 9)]
)
def test_an_image_comes_back_from_a_state_as_it_was(view, planes):
    env = her.make_env(SEEN, views=[view])
    env.reset(seed=0)
    layout, seen, held = layout_of(env, SEEN), env.step(np.ones(2, "f4"))[0], []
    _, form, columns = layout.leaves[view]
    assert len(columns) == planes
    np.testing.assert_array_equal(unflatten(form, layout.state_of(seen, held)[columns]), seen[view])


def test_channels_first_and_last_are_one_task():
    logs = [
        log_of(her.train(tiny(env_name=SEEN, env_kwargs={"views": [x]}))) for x in ("first", "last")
    ]
    assert logs[0][-1]["replica_hash"] == logs[1][-1]["replica_hash"]


def test_a_buffer_keeps_each_frame_once_and_lets_go_of_those_that_it_drops():
    gc.collect()
    before = len(images._PLANES)
    views = {"views": ["stack", "first", "last", "grey"]}
    trainer = collected(tiny(env_name=SEEN, env_kwargs=views, buffer_size=60), cycles=6)
    buffer = trainer.buffer
    places = np.unique(buffer.states[:, buffer.layout.achieved], axis=0)
    gc.collect()
    assert len(images._PLANES) - before == 3 * len(places) <= 3 * 64
    trainer.close()
    assert len(images._PLANES) == before


def test_a_hindsight_goal_is_a_later_image_and_earns_its_reward():
    trainer = collected(
        tiny(env_name=PICTURED, image_shift=0, replay_strategy="final", batch_size=200)
    )
    (batch,), buffer = first_batches(trainer), trainer.buffer
    achieved, desired = batch.next_images.numpy().swapaxes(0, 1)
    finals = images.stacked(buffer.states[[15, 31], 0], (SIDE, SIDE))
    is_final = (desired[:, None] == finals).all(axis=(2, 3)).any(axis=1)
    assert is_final.tolist() == batch.is_hindsight.tolist()
    misses = np.linalg.norm(place_in(achieved) - place_in(desired), axis=1)
    np.testing.assert_array_equal(batch.rewards, (misses < 0.15) - 1.0)
    assert 0 < (batch.rewards == 0).sum() < 200


def test_success_is_read_from_the_reward_of_goal_images_too():
    settings = {"env_name": PICTURED, "n_test_rollouts": 100, "n_epochs": 1}
    told, read = (
        log_of(her.train(tiny(**settings, env_kwargs={"reports": x})))[0] for x in (True, False)
    )
    assert float(read["success_any"]) == pytest.approx(float(told["success_any"]), abs=0.01)
    assert float(read["success_any"]) > 0
    assert "final_distance" not in read


def test_a_shift_moves_all_planes_of_a_row_alike_by_up_to_its_limit():
    pixels = np.tile(picture((0, 0)), (500, 2, 1, 1))
    places = place_in(shifted(pixels, 2 / SIDE, np.random.default_rng(0))) * (SIDE - 1) / 2.4
    np.testing.assert_array_equal(places[:, 0], places[:, 1])
    assert len(np.unique(places[:, 0].round(), axis=0)) == 25
    assert abs(places).max() == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("critic_keys", "teaching"),
    [
        (("grey", "desired_goal"), {"critic_loss"}),
        (("observation", "desired_goal"), {"actor_loss"}),
    ],
)
def test_the_encoder_learns_from_the_critic_unless_that_sees_the_state(critic_keys, teaching):
    trainer = collected(
        tiny(env_name=SEEN, actor_keys=("grey", "desired_goal"), critic_keys=critic_keys)
    )
    learner, model, (batch,) = (
        trainer.learner,
        trainer.model,
        first_batches(trainer),
    )
    first = sum(map(torch.numel, model.trained["actor"].parameters()))
    for name, (function, _) in learner.losses.items():
        learner.compute_gradient((name,), batch)
        with model.learning(["encoder"]) as weights:
            loss = function(model.networks, model.encoded(batch))
            expected = torch.cat([x.ravel() for x in torch.autograd.grad(loss, weights)])
        found = learner._reducer.message[first : first + len(expected)]
        torch.testing.assert_close(found, expected * (name in teaching))
        assert found.any() == (name in teaching)


def test_a_camera_policy_needs_no_state_and_reads_none():
    keys = {"actor_keys": ("grey", "desired_goal"), "goal_offset": True, "offset_only": True}
    policy, seen = (
        her.load_policy(her.train(tiny(env_name=SEEN, **keys))),
        her.make_env(SEEN).reset()[0],
    )
    action = policy({key: seen[key] for key in keys["actor_keys"]})
    assert np.array_equal(action, policy(seen | {"observation": [9, 9], "achieved_goal": [9, 9]}))
    for change in ({"grey": picture((0.9, 0.9))}, {"desired_goal": [0.5, -0.5]}):
        assert not np.array_equal(action, policy(seen | change))
    with pytest.raises(her.InputError, match="declares bytes"):
        policy(seen | {"grey": seen["grey"] / 255})


def test_the_numpy_reader_fails_on_a_policy_that_it_would_misread():
    exec(python_example("files.md"), space := {})
    for changes in ({"env_name": SEEN}, {"env_name": "wide_tasks:Stepped-v0"}, {"memory": "gru"}):
        with pytest.raises(ValueError, match="Export it to ONNX"):
            space["act"](
                her.train(tiny(**changes)) / "policy.safetensors", her.make_env(SEEN).reset()[0]
            )


def test_a_run_whose_images_cannot_fit_is_refused_and_a_short_one_is_not(refusal):
    flags = "train", "--env-name", SEEN, "--buffer-size", 10**9
    assert "Lower --buffer-size" in refusal(*flags, "--total-steps", 10**9)
    assert trainer_for(tiny(env_name=SEEN, buffer_size=10**9)).task.image_bytes > SIDE**2


@pytest.mark.slow
def test_the_guide_learns_to_reach_a_goal_image():
    exec(python_example("images.md"), space := {"__name__": "notebook"})
    assert float(log_of(space["folder"])[-1]["success_rate"]) > 0.7


@pytest.mark.parametrize("name", ["FetchPush-v4", "PointMaze_UMaze-v3"])
@pytest.mark.usefixtures("opengl")
def test_the_camera_hides_the_marker_and_leaves_the_physics_alone(name):
    shown, hidden = (her.CameraWrapper(her.make_env(name), **x) for x in ({"hide": ()}, {}))
    plain, action = her.make_env(name), np.full(shown.action_space.shape, 0.5, "f4")
    marked, seen, expected = (
        (x.reset(seed=1), x.step(action))[1][0] for x in (shown, hidden, plain)
    )
    assert seen["image"].shape == (64, 64, 3)
    assert seen["image"].std() > 10
    assert (marked["image"] != seen["image"]).any()
    np.testing.assert_array_equal(seen["observation"], expected["observation"])


@pytest.mark.usefixtures("opengl")
def test_a_goal_image_shows_the_arm_where_the_goal_is():
    from tasks.fetch_camera import reach_to_an_image

    env = reach_to_an_image()
    first = seen = env.reset(seed=3)[0]
    for _ in range(30):
        miss = seen["desired_goal"]["position"] - seen["achieved_goal"]["position"]
        seen = env.step(np.append(10 * miss, 0).clip(-1, 1))[0]
    before, after = (
        abs(x["image"] - 1.0 * x["desired_goal"]["image"]).mean() for x in (first, seen)
    )
    assert after < before / 4


@pytest.mark.process
@pytest.mark.usefixtures("opengl")
def test_the_camera_is_a_flag_and_its_film_shows_what_it_sees():

    task = {"env_name": "FetchReach-v4", "env_kwargs": {"max_episode_steps": 4}}
    folder = her.train(tiny(**task, env_wrappers=["her:CameraWrapper"], n_epochs=1))
    assert list(her.load_policy(folder).reads) == ["image", "desired_goal"]
    done = run([*HER, "eval", folder, "--allow-import", "--episodes", 1, "--video", "a.gif"])
    assert done.returncode == 0, done.stderr
    frame = imageio.mimread("a.gif")[-1]
    assert frame.shape[:2] == (480, 960)
    assert min(half.std() for half in np.hsplit(frame[..., :3], 2)) > 10
