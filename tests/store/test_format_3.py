"""Run folders of format 3 open whole. Once released, the fixture never changes.

It was made in tests/fixtures by:
    her train --run-dir format-3 --preset tuned --env-name frozen_code:Rail-v0
        --plugins frozen_code:Ranked --env-kwargs '{"origin": 1e8, "penalty": 3}'
        --goal-tolerance 5 --algorithm td3 --num-workers 1 --n-epochs 1 --n-cycles 2
        --steps-per-cycle 20 --n-batches 2 --batch-size 8 --buffer-size 100 --hidden-sizes 8 8
        --n-test-rollouts 2
"""

import shutil

import pytest
from support import TESTS, log_of

import her

pytestmark = pytest.mark.filterwarnings("ignore:.*the task may differ")
FIXTURE = TESTS / "fixtures/format-3"


def test_its_own_actor_and_its_critic_answer_as_they_did():
    seen = {"observation": [1e8 + 20], "achieved_goal": [1e8 + 20], "desired_goal": [1e8 + 70]}
    assert her.load_policy(FIXTURE, allow_import=True)(seen) == pytest.approx(11.18367, abs=1e-3)
    assert her.load_critic(FIXTURE)(seen, [5]) == pytest.approx(20.12528, abs=1e-3)


def test_it_resumes_with_the_digests_of_its_task_and_its_plugin_and_with_all_of_its_state():
    folder = her.resume(shutil.copytree(FIXTURE, "old"), allow_import=True, n_epochs=2)
    before, after = log_of(folder)
    assert [before] == log_of(FIXTURE)
    found = [float(after[name]) for name in ("critic_loss", "seen", "critic_step_size")]
    assert found == pytest.approx([1.29883, 7, 0.002067], rel=1e-3)
