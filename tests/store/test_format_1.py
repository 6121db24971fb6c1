"""Run folders and demonstrations of format 1 open whole. Once released, the fixtures never change.

They were made in tests/fixtures by:
    small="--n-cycles 1 --n-batches 2 --batch-size 8 --buffer-size 100 --hidden-sizes 8 8
        --n-test-rollouts 2"
    her train --run-dir format-1 --env-name FetchPush-v4 --num-workers 2 --n-epochs 2 $small
    her eval ../../experiments/policies/FetchReach-v4.safetensors --episodes 2 --record demos.npz
    her train --run-dir format-1-sac --algorithm sac --demos demos.npz --demo-batch-size 4
        --n-epochs 1 $small
    her train --run-dir format-1-rail --preset tuned --replay-strategy frozen_code:Counting
        --env-name frozen_code:Rail-v0 --num-workers 1 --n-epochs 1 $small --n-cycles 2
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import TESTS, check_task, log_of, some_observations

import her
from her.store.archive import load_state
from her.store.demos import demos_buffer
from her.study.file import read_study
from her.study.status import status_of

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


def test_a_run_on_a_users_task_goes_on_in_its_old_units_with_its_strategys_state():
    folder = shutil.copytree(TESTS / "fixtures/format-1-rail", Path("old"))
    _, row = log_of(her.resume(folder, allow_import=True, n_epochs=2))
    # As the release that wrote it goes on.
    assert float(row["critic_loss"]) == pytest.approx(2.96141, rel=1e-3)
    assert row["strategy_calls"] == "7.0"
    assert json.loads((folder / "config.json").read_text())["task"]["horizon"] == 10


def test_a_study_refuses_to_mix_its_old_runs_with_new_ones_in_other_units():
    shutil.copytree(TESTS / "fixtures/format-1-rail", "runs/old/seed123")
    Path("s.toml").write_text(
        "seeds = [123, 1]\n[conditions]\nold = {}\nnew = { gamma = 0.5 }\n"
        "[base]\n"  # that release's tuned preset, spelt out as the changelog says
        "episodes_per_worker = 1\ngamma = 0.95\npolyak = 0.7\nrandom_eps = 0.2\nn_step = 2\n"
        "relative_action_l2 = 0.3\ngoal_offset = true\nlayer_norm = true\nmove_bonus = 0.5\n"
        "moving_share = 0.5\naverage_policy = true\n"
        "env_name = 'frozen_code:Rail-v0'\nreplay_strategy = 'frozen_code:Counting'\n"
        "num_workers = 1\nn_epochs = 1\nn_cycles = 2\nn_batches = 2\nbatch_size = 8\n"
        "buffer_size = 100\nhidden_sizes = [8, 8]\nn_test_rollouts = 2"
    )
    with pytest.raises(
        her.InputError, match=r"--reward-unit 1.0 to auto.*--resume runs/old/seed123"
    ):
        status_of(read_study(Path("s.toml")).runs(Path("runs"))[0])

    own_values = (
        "algorithm = 'ddpg'\ndead_end_cost = false\nreward_unit = 1\nclip_obs = 200\n"
        "std_floor = 0.01\nmin_move = 0.001\ninitial_temperature = 0.1\nbc_weight = 1000\n"
        "action_l2 = 0.3"
    )
    Path("s.toml").write_text(
        Path("s.toml").read_text().replace("relative_action_l2 = 0.3", own_values)
    )
    runs = read_study(Path("s.toml")).runs(Path("runs"))
    assert [status_of(run).state for run in runs] == ["done", *["not started"] * 3]
