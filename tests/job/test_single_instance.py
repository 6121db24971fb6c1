"""A task that declares one instance, and how often any other is built."""

from pathlib import Path

import numpy as np
import pytest
from meeting_tasks import Arm
from support import HER, MPICH, log_of, tiny, tiny_flags
from toy_plugins import OwnActor
from wide_tasks import Counting

import her

ARM = {"env_name": "meeting_tasks:Arm-v0"}


@pytest.fixture(autouse=True)
def _fresh_arm(monkeypatch):
    for name, value in {"opened": 0, "actions": [], "fails_at": None}.items():
        monkeypatch.setattr(Arm, name, value)


@pytest.mark.parametrize(
    "declared", [{}, {"env_kwargs": {"declares": False}, "single_instance": True}]
)
def test_each_job_opens_it_once_and_says_how_many_steps_are_random(cli, declared):
    flags = tiny_flags(**ARM, **declared, num_workers=2, plugins=("toy_plugins:OwnActor",))
    status, out, err = cli("train", *flags, "--run-dir", "arm")
    assert (status, Arm.opened) == (0, 1)
    assert "takes up to 230 random steps" in err
    assert "up to about 230 in the start-up check, and up to about 108 in training" in out
    assert 200 <= len(Arm.actions) - 360 - 2 * 4 * 15 <= 230  # beside training and evaluation
    for words in (("train", "--resume", "arm", "--n-epochs", 3), ("eval", "arm")):
        Arm.opened = 0
        assert (cli(*words, "--allow-import")[0], Arm.opened) == (0, 1)


def test_the_thorough_check_opens_it_once(cli):
    assert (cli("check", "--env-name", ARM["env_name"])[0], Arm.opened) == (0, 1)


def test_an_evaluation_task_of_its_own_is_refused(refusal):
    assert "would need a second" in refusal(
        "train", *tiny_flags(**ARM, test_env_kwargs={"miss": -2})
    )
    assert not Arm.actions


@pytest.mark.parametrize(("asked", "is_random"), [({}, False), ({"random_eps": 0.5}, True)])
def test_a_warm_start_takes_no_probing_step_and_no_random_action_unless_asked(asked, is_random):
    source = her.train(tiny(plugins=[OwnActor], n_epochs=1))
    still = {"noise_eps": 0, "lr_actor": 1e-30, "n_test_rollouts": 0, "plugins": [OwnActor]}
    folder = her.train(tiny(**ARM, **still, **asked, init_from=source))
    assert (len(Arm.actions), Arm.opened) == (int(log_of(folder)[-1]["env_steps"]), 1)
    jumps = abs(np.diff(np.reshape(Arm.actions, (-1, 15, 2)), axis=1))
    assert (jumps.max() > 1) == is_random


@pytest.mark.parametrize(("fails_at", "saved"), [(15 + 7, 22), (30, 30), (90 + 20, 90)])
def test_what_was_collected_is_saved_when_it_raises(finished_run, fails_at, saved):
    Arm.fails_at = 4 * 15 + fails_at  # after the evaluation at step 0
    with pytest.raises(ConnectionError):
        her.train(tiny(**ARM, init_from=finished_run, truncation_cost=1, run_dir="arm"))
    Arm.fails_at, stored = None, []

    with pytest.MonkeyPatch.context() as patch:
        load = her.ReplayBuffer.load_state_dict

        def spying(buffer, state):
            load(buffer, state)
            stored.append((len(buffer), buffer.has_step_data("truncated early")))

        patch.setattr(her.ReplayBuffer, "load_state_dict", spying)
        assert len(log_of(her.resume("arm", allow_import=True))) == 2
    assert stored == [(saved, False)]


def test_several_ranks_need_the_word_that_each_has_its_own():
    refused = MPICH.run(2, [*HER, "train", *tiny_flags(**ARM)])
    assert (refused.returncode, "--instance-per-rank" in refused.stderr) == (2, True)
    assert not Path("runs").exists()
    MPICH.train(2, "arms", **ARM, instance_per_rank=True)
    assert log_of("arms")[-1]["env_steps"] == "360"


def test_a_batch_is_built_for_the_checks_and_evaluation_for_one_comparison_and_for_its_worker():
    built = []

    def counted():
        built.append(Counting())
        return built[-1]

    her.train(tiny(env_name=counted))
    assert len(built) == 3
