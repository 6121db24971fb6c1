"""Run folders of format 4 open whole. Once released, the fixtures never change.

They were made in tests/fixtures by `her train --preset tuned --n-epochs 1 --n-cycles 2
--n-batches 2 --batch-size 8 --buffer-size 200 --hidden-sizes 8 8 --n-test-rollouts 2
--steps-per-cycle 24 --num-workers 1 --env-name frozen_sled:Sled-v0`, with:
    format-4          --env-kwargs '{"camera": true}' --image-axes '{"camera": "HW"}'
                      --max-grad-norm 1
    format-4-buttons  --env-kwargs '{"buttons": true}'
    format-4-history  --history 3
    format-4-memory   --history 3 --memory gru
format-4-stages is a `her.Agent` with those settings, after learn(48) and learn(48, lr_actor=1e-4).
"""

import shutil

import numpy as np
import pytest
from frozen_sled import Sled
from support import TESTS, log_of

import her

pytestmark = pytest.mark.filterwarnings("ignore:.*the task may differ")

# The actions and values at two starts, which a history takes for one episode, and
# the critic's loss in a second epoch.
SLEDS = {
    "format-4": (
        {"camera": True},
        [-0.0567606, -0.0341022, -0.064439, -0.0051812],
        [0.12863, 0.09536],
        0.15809,
    ),
    "format-4-buttons": ({"buttons": True}, [0, 1, 0, 1, 0, 0, 1, 1], [0.13128, 0.01813], 0.448385),
    "format-4-history": (
        {},
        [-0.0694553, 0.0275722, -0.0944403, 0.0363684],
        [0.50858, 0.76194],
        0.3575,
    ),
    "format-4-memory": (
        {},
        [-0.0165863, -0.0770207, -0.015988, -0.0721146],
        [-0.16211, -0.47824],
        0.139619,
    ),
}


@pytest.mark.parametrize("name", SLEDS)
def test_a_run_answers_and_resumes_as_it_did(name):
    options, actions, values, critic_loss = SLEDS[name]
    folder = shutil.copytree(TESTS / "fixtures" / name, "old")
    starts = [Sled(**options).reset(seed=seed)[0] for seed in (1, 2)]
    policy, critic = her.load_policy(folder), her.load_critic(folder)
    policy.reset()
    critic.reset()
    taken = [policy(start) for start in starts]
    assert np.ravel(taken) == pytest.approx(actions, abs=1e-5)
    assert list(map(critic, starts, taken)) == pytest.approx(values, abs=1e-4)
    before, after = log_of(her.resume(folder, allow_import=True, n_epochs=2))
    assert [before] == log_of(TESTS / "fixtures" / name)
    assert float(after["critic_loss"]) == pytest.approx(critic_loss, rel=1e-3)


def test_a_run_with_stages_answers_and_goes_on_as_it_did():
    folder = shutil.copytree(TESTS / "fixtures/format-4-stages", "old")
    start, _ = Sled().reset(seed=1)
    earlier = her.load_policy("old/stages/1")
    assert earlier(start) == pytest.approx([-0.0187434, -0.1224827], abs=1e-5)
    agent = her.Agent.load(folder, allow_import=True)
    assert agent.predict(start) == pytest.approx([-0.0218888, -0.1264797], abs=1e-5)
    log = log_of(agent.learn(48).folder)
    assert [row["stage"] for row in log] == ["1", "2", "2"]
    assert float(log[-1]["critic_loss"]) == pytest.approx(0.13507, rel=1e-3)
