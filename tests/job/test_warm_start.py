"""A warm start keeps the actions of its source, and follows its new task."""

from contextlib import ExitStack

import numpy as np
import onnxruntime
import pytest
from frozen_sled import Sled
from meeting_tasks import write_log
from support import TESTS, log_of, python_example, some_observations, tiny, tiny_flags
from toy_tasks import Point

import her
from her.job.startup import open_run
from mpi_utils.world import World

SEEN = some_observations(50)
STILL = {"lr_actor": 1e-30, "n_epochs": 1, "n_cycles": 1}


def started(**settings):
    with ExitStack() as cleanup:
        return open_run(tiny(**settings), World(), cleanup).trainer.replica


def learnt_from_a_log(reach, **settings):
    log = write_log("log.npz", Point(low=-reach, high=reach), reach)
    return her.train(tiny(env_name="none", dataset=log, goal_tolerance=0.15, **settings))


@pytest.mark.parametrize("reach", [0.25, 3.0])
def test_the_actions_keep_their_units_and_stay_within_the_tasks_bounds(cli, reach):
    source = learnt_from_a_log(reach, n_batches=30, lr_actor=0.01)
    actions = her.load_policy(source)(SEEN)
    assert 0.6 * reach < abs(actions).max() <= reach
    np.testing.assert_allclose(started(init_from=source).policy(SEEN), actions.clip(-1, 1), 0, 1e-5)
    # The task asserts its bounds, in evaluation, in training and after a resume.
    assert cli("eval", source, "--env-name", "toy_tasks:Point-v0", "--episodes", 3)[0] == 0
    warm = her.resume(her.train(tiny(init_from=source, **STILL)), allow_import=True, n_epochs=2)
    loaded = her.load_policy(warm)(SEEN)
    np.testing.assert_allclose(loaded, actions.clip(-1, 1), atol=0.02)

    assert cli("export", warm, "-o", "p.onnx")[0] == 0
    given = {key: one.astype("f4") for key, one in SEEN.items()}
    (exported,) = onnxruntime.InferenceSession("p.onnx").run(None, given)
    np.testing.assert_allclose(exported, loaded, atol=1e-5)
    exec(python_example("files.md"), space := {})
    rows = [{key: one[row] for key, one in SEEN.items()} for row in range(50)]
    by_numpy = [space["act"](warm / "policy.safetensors", row) for row in rows]
    np.testing.assert_allclose(by_numpy, loaded, atol=1e-5)


def test_the_critic_of_an_offline_run_stays_offline():
    source = learnt_from_a_log(1.0)
    assert started(init_from=source).learner.actor_frozen_for
    offline = started(init_from=source, dataset="log.npz")
    assert not offline.learner.actor_frozen_for
    np.testing.assert_allclose(offline.policy(SEEN), her.load_policy(source)(SEEN), atol=1e-5)


def test_a_policy_that_is_newer_than_the_checkpoint_is_taken():
    def kill(row):
        if row["epoch"] == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        her.train(tiny(n_epochs=9, save_interval=2, run_dir="killed"), kill)
    replica = started(init_from="killed")
    np.testing.assert_allclose(replica.policy(SEEN), her.load_policy("killed")(SEEN), atol=1e-5)
    assert replica.learner.actor_frozen_for


@pytest.mark.parametrize(("first", "second"), [(True, False), (False, True)])
def test_it_starts_with_the_policy_that_was_saved_whether_averaged_or_not(first, second):
    source = her.train(tiny(average_policy=first))
    replica = started(init_from=source, average_policy=second, algorithm="td3")
    for policy in (replica.policy, replica.result):
        np.testing.assert_allclose(policy(SEEN), her.load_policy(source)(SEEN), atol=1e-5)


@pytest.mark.parametrize(("hit", "miss"), [(1, 0), (0, -100)])
def test_the_levels_of_reward_are_those_of_the_new_task(finished_run, hit, miss):
    scales = started(init_from=finished_run, env_kwargs={"hit": hit, "miss": miss}).run.scales
    assert (scales.reward, scales.goal_reward) == (hit - miss, hit)
    assert tuple(scales.hit_and_miss) == (hit, miss)


def test_other_inputs_are_refused_with_the_flags_that_keep_the_old_ones(finished_run, refusal):
    windy = {"env_name": "meeting_tasks:Windy-v0", "init_from": finished_run}
    old = ("observation", "achieved_goal", "desired_goal")
    message = refusal("train", *tiny_flags(**windy))
    assert "whether they see wind" in message
    assert f"Give --actor-keys {' '.join(old)}," in message
    fewer = tiny_flags(init_from=finished_run, actor_keys=("observation", "desired_goal"))
    assert "whether they see achieved_goal" in refusal("train", *fewer)
    policy = started(**windy, actor_keys=old, critic_keys=old).policy
    np.testing.assert_allclose(policy(SEEN), her.load_policy(finished_run)(SEEN), atol=1e-5)


def test_the_success_at_step_0_is_shown(cli, finished_run):
    still = tiny_flags(**STILL, init_from=finished_run, n_test_rollouts=200, run_dir="warm")
    out = cli("train", *still)[1]
    assert f"start  success {float(log_of('warm')[0]['success_rate']):.3f}  steps 0" in out


@pytest.mark.filterwarnings("ignore:.*the task may differ")
@pytest.mark.parametrize("part", ["", "policy.safetensors"])
@pytest.mark.parametrize(("name", "option"), [("odd-image", "camera"), ("buttons", "buttons")])
def test_the_networks_of_format_3_start_a_run_that_resumes(name, option, part):
    source = TESTS / f"fixtures/format-3-{name}" / part
    task = {"env_name": "frozen_sled:Sled-v0", "env_kwargs": {option: True}}
    warm = her.train(tiny(**task, **STILL, lr_critic=1e-30, init_from=source))
    her.resume(warm, allow_import=True, n_epochs=2)
    seen = Sled(**task["env_kwargs"]).reset(seed=1)[0]
    np.testing.assert_allclose(her.load_policy(warm)(seen), her.load_policy(source)(seen), 0, 1e-4)


def test_a_resume_and_a_warm_start_count_their_images_in_the_memory(monkeypatch):
    task = {"env_name": "frozen_sled:Sled-v0", "env_kwargs": {"camera": True}}
    folder = her.train(tiny(**task, n_epochs=1, buffer_size=10**7))
    # The states of these steps take 0.7 GiB, and their images 3 GiB.
    monkeypatch.setattr("her.job.memory.memory_limit", lambda: 2 * 2**30)
    with pytest.raises(her.InputError, match="Lower --buffer-size"):
        her.resume(folder, allow_import=True, total_steps=10**7)
    for source in (folder, TESTS / "fixtures/format-3-odd-image"):
        with pytest.raises(her.InputError, match="Lower --buffer-size"):
            started(**task, init_from=source, buffer_size=10**7, total_steps=10**7)
