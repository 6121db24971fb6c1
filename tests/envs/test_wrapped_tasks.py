"""Wrappers together with goal changes, endings, images, text and stacked frames."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
from meeting_tasks import Wheel, drifting, stacked
from support import check_task, collected, tiny, tiny_flags
from wide_tasks import synced

import her
from her.replay.buffer import RESIDUAL

DRIFTING = "meeting_tasks:drifting"


@pytest.mark.parametrize("batched", [False, True])
def test_a_step_is_scored_against_the_goal_that_the_agent_saw(batched):
    env, renewals = drifting(renews=0.1, batched=batched), 0
    seen = env.reset(seed=0)[0]
    for _ in range(15):
        goal = seen["desired_goal"]
        seen, reward, *_, info = env.step(((goal - seen["achieved_goal"]) / 0.3).clip(-1, 1))
        is_renewed = (seen["desired_goal"] != goal).any(axis=-1)
        np.testing.assert_array_equal(info["is_success"], is_renewed)
        np.testing.assert_array_equal(reward, is_renewed - 1.0)
        renewals += is_renewed.sum()
    assert renewals > 1


def test_an_observation_that_shows_the_goal_is_refused_unless_nothing_is_relabelled(refusal):
    task = {"env_name": DRIFTING, "env_kwargs": {"by_function": True}}
    assert "The entries [2, 3] of" in refusal("train", *tiny_flags(**task))
    collected(tiny(**task, replay_strategy="none"))
    collected(tiny(**task, **dict.fromkeys(["actor_keys", "critic_keys"], ("desired_goal",))))
    collected(tiny(env_name=DRIFTING, env_kwargs={"by_function": True, "observation": [0, 1]}))


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("reports", [False, True])
def test_an_inner_success_is_no_failure_and_a_fall_is_one(reports, batched):
    options = {"ends": 0.35, "falls": True, "reports": reports, "batched": batched}
    config = tiny(env_name=DRIFTING, env_kwargs=options, random_eps=1, buffer_size=5000)
    steps = collected(config, 20 if batched else 40).buffer.steps_since(0)
    last = steps[steps.t == steps.length - 1]
    distances = np.linalg.norm(last.achieved_at(last.t + 1) - last.desired_at(last.t), axis=1)
    has_fallen = (last.achieved_at(last.t + 1)[:, 0] == 1) & (distances > 0.36)
    assert min(has_fallen.sum(), ((distances > 0.1) & (distances < 0.35)).sum()) > 5
    assert not last.is_dead_end[distances < 0.35].any()
    assert last.is_dead_end[has_fallen].all()


@pytest.mark.parametrize(
    ("name", "shows", "images", "numbers"),
    [
        ("drifting", "frame", ["image"], 0),
        ("drifting", "both", ["pixels"], 2),
        ("drifting", "words", [], 2),
        ("framed_by_function", None, ["image"], 0),
    ],
)
def test_images_stay_images_and_text_is_left_out(name, shows, images, numbers):
    config = tiny(env_name=f"meeting_tasks:{name}", env_kwargs={"shows": shows} if shows else {})
    layout = collected(config).task.layout
    assert layout.image_shapes == {name: [20, 20, 3] for name in images}
    assert layout.observation_size == numbers + 3 * len(images)


def test_a_frame_stack_keeps_the_newest_goals_in_training_acting_and_export(cli):
    config = tiny(env_wrappers=[stacked], random_eps=1)
    buffer = collected(config).buffer
    steps = buffer.steps_since(0)
    frames = steps.observation_at(steps.t + 1).reshape(-1, 3, 2)
    np.testing.assert_array_equal(steps.achieved_at(steps.t + 1), frames[:, 2])
    np.testing.assert_array_equal(steps.achieved_at(steps.t), frames[:, 1])
    assert not buffer.has_step_data(RESIDUAL)

    folder = her.train(config)
    env = her.make_env(config.env_name, env_wrappers=[stacked])
    env.reset(seed=0)
    seen = env.step(np.ones(2, "f4"))[0]
    assert cli("export", folder, "-o", "p.onnx")[0] == 0
    given = {key: one.reshape(1, -1).astype("f4") for key, one in seen.items()}
    (exported,) = onnxruntime.InferenceSession("p.onnx").run(None, given)[0]
    np.testing.assert_allclose(exported, her.load_policy(folder)(seen), atol=1e-5)
    assert cli("eval", folder, "--allow-import", "--episodes", 2, "--record", "own.npz")[0] == 0
    collected(tiny(env_wrappers=[stacked], demos="own.npz", batch_size=64))


def test_another_wrapper_that_reshapes_the_goals_is_named():
    def doubled(env):
        space = gymnasium.vector.utils.batch_space(env.observation_space, 2)
        twice = lambda seen: {key: np.stack([one, one]) for key, one in seen.items()}  # noqa: E731
        return gymnasium.wrappers.TransformObservation(env, twice, space)

    with pytest.raises(her.InputError, match=r"TransformObservation changes the goals .* \(2, 2\)"):
        collected(tiny(env_wrappers=[doubled]))


@pytest.mark.parametrize(
    ("task", "wrapper"),
    [
        ("toy_tasks:Point-v0", gymnasium.wrappers.NormalizeReward),
        (synced, gymnasium.wrappers.vector.NormalizeReward),
    ],
)
def test_rewards_under_running_statistics_are_refused(task, wrapper):
    with pytest.raises(her.InputError, match="NormalizeReward rescales"):
        collected(tiny(env_name=task, env_wrappers=[wrapper]))


def test_a_reward_that_reads_info_only_for_a_rare_goal_gets_that_of_its_step():
    class FarGoals(her.Plugin):
        def relabel(self, steps, rng):
            return np.full((len(steps), 2), 9.0 if self.run.env_steps else 0.0)

    trainer = collected(tiny(env_name="meeting_tasks:Cornered-v0", plugins=[FarGoals]))
    trainer.counters.env_steps = 1
    drawn = trainer.sample(100)
    speeds = 0.25 * np.abs(drawn.actions).sum(axis=1)
    rows = drawn.is_hindsight
    np.testing.assert_allclose(drawn.rewards[rows], -1 - speeds[rows], atol=1e-5)


def test_a_wide_goal_is_not_probed_entry_by_entry(monkeypatch):
    monkeypatch.setattr(Wheel, "calls", 0)
    tolerances = check_task("meeting_tasks:Wheel-v0", {}).scales.tolerances
    assert Wheel.calls < 70_000  # every entry would take 460,000
    assert 0.4 < min(tolerances) <= max(tolerances) < 2
