"""Run folders of format 3 open whole. Once released, the fixtures never change.

They were made in tests/fixtures by:
    her train --run-dir format-3 --preset tuned --env-name frozen_code:Rail-v0
        --plugins frozen_code:Ranked --env-kwargs '{"origin": 1e8, "penalty": 3}'
        --goal-tolerance 5 --algorithm td3 --num-workers 1 --n-epochs 1 --n-cycles 2
        --steps-per-cycle 20 --n-batches 2 --batch-size 8 --buffer-size 100 --hidden-sizes 8 8
        --n-test-rollouts 2
    her train --run-dir format-3-images --env-name frozen_lamps:Lamps-v0
        --actor-keys camera desired_goal --n-epochs 1 --n-cycles 2 --n-batches 2 --batch-size 8
        --buffer-size 100 --hidden-sizes 8 --n-test-rollouts 2

The others have `--preset tuned --n-epochs 1 --n-cycles 2 --n-batches 2 --batch-size 8
--buffer-size 200 --hidden-sizes 8 8 --n-test-rollouts 2`. With SLED for
`--steps-per-cycle 24 --env-name frozen_sled:Sled-v0`, they add:
    format-3-tuned      SLED --metric-features 4 --patience 2 --anneal-after 30
    format-3-offline    --dataset format-3-offline.npz --goal-tolerance 0.15
    format-3-odd-image  SLED --env-kwargs '{"camera": true}' --num-workers 1
                        --actor-keys camera desired_goal --critic-keys observation desired_goal
    format-3-buttons    SLED --env-kwargs '{"buttons": true}' --num-workers 1
The dataset has 6 episodes that `her eval format-3-tuned --record` wrote, and an array `clock`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from frozen_lamps import Lamps
from frozen_sled import Sled
from support import TESTS, log_of

import her
from her.plugins.built_in.patience import Patience
from her.store.migrations import upgraded_manifest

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


def test_a_run_with_images_and_discrete_actions_answers_and_resumes_as_it_did():
    folder, seen = shutil.copytree(f"{FIXTURE}-images", "old"), Lamps().reset(seed=1)[0]
    values = [her.load_critic(folder)(seen, action) for action in (-1, 0, 1)]
    assert values == pytest.approx([0.09427, -0.23638, -0.19134], abs=1e-4)
    assert her.load_policy(folder)(seen) == -1
    _, after = log_of(her.resume(folder, allow_import=True, n_epochs=2))
    assert float(after["critic_loss"]) == pytest.approx(0.0512149, rel=1e-3)


# What 0.3.0 gave: the actions and values at two starts, and the critic's loss in a second epoch.
# That epoch's episodes are uncut, since its patience has another rule.
SLEDS = {
    "tuned": ({}, [-0.0095773, -0.1172099, 0.0061776, -0.089893], [-1.53581, -1.0151], 0.135450),
    "offline": ({}, [-0.0045671, -0.1186834, -0.0037218, -0.1170236], [0.09692, 0.01516], 0.586689),
    "odd-image": (
        {"camera": True},
        [0.0591861, -0.0324951, 0.0697434, -0.0420463],
        [-0.15544, -0.18345],
        0.143348,
    ),
    "buttons": ({"buttons": True}, [1] * 8, [0.63398, 0.67133], 0.584703),
}


@pytest.mark.parametrize("name", SLEDS)
def test_a_tuned_run_answers_and_resumes_as_it_did(name, monkeypatch):
    options, actions, values, critic_loss = SLEDS[name]
    folder = shutil.copytree(f"{FIXTURE}-{name}", "old")
    shutil.copy(f"{FIXTURE}-offline.npz", ".")
    starts = [Sled(**options).reset(seed=seed)[0] for seed in (1, 2)]

    def answers():
        policy, critic = her.load_policy(folder), her.load_critic(folder)
        return np.ravel([policy(x) for x in starts]), [critic(x, policy(x)) for x in starts]

    assert answers()[0] == pytest.approx(actions, abs=1e-6)
    assert answers()[1] == pytest.approx(values, abs=1e-4)
    with monkeypatch.context() as patch:
        patch.setattr(Patience, "wrap", lambda _, env: env)
        _, after = log_of(her.resume(folder, allow_import=True, n_epochs=2))
    assert float(after["critic_loss"]) == pytest.approx(critic_loss, rel=1e-3)
    assert answers()[0] == pytest.approx(actions, abs=0.02)  # four updates later, in a new file
    assert len(log_of(her.resume(folder, allow_import=True, n_epochs=3))) == 3


@pytest.mark.parametrize(("options", "kept"), [({}, 2), ({"cloning": 5}, 5)])
def test_iql_among_desired_goals_keeps_its_cloning_weight(options, kept):
    manifest = json.loads(Path(f"{FIXTURE}-offline/config.json").read_text())
    manifest |= {"desired_share": 0.3, "algorithm_kwargs": options}
    assert upgraded_manifest(manifest)["algorithm_kwargs"] == {"cloning": kept}


def test_a_run_in_a_task_resumes_when_asked_for_a_later_auto_that_is_off_there():
    folder = shutil.copytree(f"{FIXTURE}-tuned", "old")
    assert len(log_of(her.resume(folder, allow_import=True, n_epochs=2, cut_at_goal="auto"))) == 2
    with pytest.raises(her.InputError, match="cannot change the experiment: --cut-at-goal"):
        her.resume(shutil.copytree(f"{FIXTURE}-offline", "offline"), cut_at_goal="auto")
