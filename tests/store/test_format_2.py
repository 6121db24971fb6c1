"""Run folders of format 2 open whole. Once released, the fixture never changes.

It was made in tests/fixtures by:
    her train --run-dir format-2 --env-name frozen_code:Rail-v0 --plugins frozen_code:Ranked
        --env-kwargs '{"origin": 1e8, "penalty": 3}' --algorithm td3 --num-workers 1 --n-epochs 1
        --n-cycles 2 --n-batches 2 --batch-size 8 --buffer-size 100 --hidden-sizes 8 8
        --n-test-rollouts 2
"""

import json
import shutil

import pytest
from support import TESTS, log_of

import her
from her.store.migrations import upgraded_manifest

pytestmark = pytest.mark.filterwarnings("ignore:.*the task may differ")
FIXTURE = TESTS / "fixtures/format-2"


def test_its_own_actor_and_its_critic_answer_as_they_did():
    seen = {"observation": [1e8 + 20], "desired_goal": [1e8 + 70]}
    assert her.load_policy(FIXTURE, allow_import=True)(seen) == pytest.approx(18.74507, abs=1e-3)
    assert her.load_critic(FIXTURE)(seen, [5]) == pytest.approx(100.1208, abs=1e-3)


def test_it_resumes_with_its_scales_its_notes_its_rates_and_its_plugins_state():
    folder = her.resume(shutil.copytree(FIXTURE, "old"), allow_import=True, n_epochs=2)
    before, after = log_of(folder)
    assert [before] == log_of(FIXTURE)
    found = [float(after[name]) for name in ("critic_loss", "seen", "critic_step_size")]
    assert found == pytest.approx([1.40034, 7, 0.001864], rel=1e-3)


def test_a_run_with_demonstrations_keeps_the_cloning_weight_that_its_auto_stood_for():
    stored = json.loads((FIXTURE / "config.json").read_text())
    upgraded = upgraded_manifest(stored | {"demos": "demos.npz"})
    assert upgraded["bc_weight"] == 1000 * stored["scales"]["reward"]
