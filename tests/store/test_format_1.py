"""Run folders and demonstrations of format 1 open whole. Once released, the fixtures never change.

They were made in tests/fixtures by:
    small="--n-cycles 1 --n-batches 2 --batch-size 8 --buffer-size 100 --hidden-sizes 8 8
        --n-test-rollouts 2"
    her train --run-dir format-1 --env-name FetchPush-v4 --num-workers 2 --n-epochs 2 $small
    her eval ../../experiments/policies/FetchReach-v4.safetensors --episodes 2 --record demos.npz
    her train --run-dir format-1-sac --algorithm sac --demos demos.npz --demo-batch-size 4
        --n-epochs 1 $small
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import TESTS, log_of, some_observations

import her
from her.envs.check import check_task
from her.store.archive import load_state
from her.store.demos import demos_buffer

pytestmark = pytest.mark.filterwarnings("ignore:.*the task may differ")


@pytest.fixture
def old_run():
    return shutil.copytree(TESTS / "fixtures/format-1", Path("old"))


def test_it_loads_and_plots(old_run, cli):
    table = her.load_runs(old_run)
    assert list(table["env_steps"]) == [200, 400]
    assert set(table["hidden_sizes"]) == {(8, 8)}
    assert cli("plot", old_run, "-o", "curve.png")[0] == 0


def test_its_policy_acts_as_it_did_and_is_scored(old_run, cli):
    action = her.load_policy(old_run)(some_observations(1, 25, 3))
    np.testing.assert_allclose(action, [[0.34261, 0.068325, -0.17886, 0.515628]], atol=1e-5)
    status, out, _ = cli("eval", old_run / "best.safetensors", "--episodes", 2, "--json")
    assert (status, json.loads(out)["episodes"]) == (0, 2)


def test_it_resumes_with_all_of_its_state(old_run):
    before = log_of(old_run)
    her.resume(old_run, n_epochs=3)
    *kept, new = log_of(old_run)
    assert [{name: row[name] for name in before[0]} for row in kept] == before
    assert (new["epoch"], new["env_steps"], new["updates"]) == ("3", "600", "6")
    shared = load_state(next(old_run.glob("checkpoint/*/shared.npz")))["shared"]["replica"]
    assert shared["normalizer"]["totals"][0] == 600
    assert shared["learner"]["optimizer"]["steps"].tolist() == [6, 6]


def test_a_run_of_sac_resumes_with_its_temperature_and_its_demos():
    folder = shutil.copytree(TESTS / "fixtures/format-1-sac", Path("old"))
    before, after = log_of(her.resume(folder, n_epochs=2))
    assert float(before["temperature"]) == 0.0998002
    assert float(after["temperature"]) == pytest.approx(0.0996, abs=1e-5)
    assert after["cloning_loss"] != ""


def test_its_demos_hold_what_was_recorded():
    path = TESTS / "fixtures/format-1-sac/demos.npz"
    buffer = demos_buffer(path.read_bytes(), path, check_task("FetchReach-v4", {}).layout)
    assert buffer.n_transitions == 100
    np.testing.assert_allclose(buffer.actions[0], [-0.637172, 1, 1, 0.003644], atol=1e-6)
