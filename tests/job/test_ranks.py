"""Real jobs on several ranks: counts, replicas, and the same bits on any number of them."""

import contextlib
import json
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import MPICH, TESTS, assert_same_run, log_of, run, tiny

import her
from her.base.seeding import Purpose, draw_seeds, stream
from her.store.archive import load_state


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """3 workers on 2 ranks, on a task whose episodes differ in length and which logs each step."""
    folder, diary = tmp_path_factory.mktemp("run"), tmp_path_factory.mktemp("diary")
    settings = {"env_name": "toy_tasks:Cliff-v0", "env_kwargs": {"diary": str(diary)}}
    done = MPICH.train(2, folder, num_workers=3, lr_scaling="linear", **settings)
    by_process = [Counter(map(int, path.read_text().split())) for path in diary.iterdir()]
    return SimpleNamespace(folder=folder, out=done.stdout, steps_by_process=by_process)


def training_seeds(worker):
    return draw_seeds(stream(123, Purpose.RESETS, worker), 2 * 3 * 2)


def test_env_steps_are_the_step_calls_made_for_training_on_all_ranks(job):
    steps = sum(job.steps_by_process, Counter())
    lengths = [steps[seed] for worker in range(3) for seed in training_seeds(worker)]
    assert 0 < min(lengths) < max(lengths)
    last = log_of(job.folder)[-1]
    assert (last["env_steps"], last["episodes"], last["updates"]) == (str(sum(lengths)), "36", "24")


def test_console_and_log_give_the_same_numbers_once(job):
    for row in log_of(job.folder):
        success, steps = float(row["success_rate"]), int(row["env_steps"])
        assert (
            job.out.count(f"epoch {row['epoch']}/2  success {success:.3f}  steps {steps:,} ") == 1
        )


def test_summary_and_manifest_state_the_job(job):
    summary = {line[:15].strip(): line[16:] for line in job.out.splitlines()}
    assert summary["ranks"].startswith("2 (MPICH")
    assert summary["workers"] == "3"
    assert summary["global batch"].startswith("96 ")
    assert summary["an epoch"].startswith("270 steps")
    assert summary["learning rates"].startswith("actor 0.003, critic 0.003")
    manifest = json.loads((job.folder / "config.json").read_text())
    assert (manifest["format"], manifest["ranks"], manifest["num_workers"]) == (4, 2, 3)
    assert manifest["effective_learning_rates"] == {"actor": 0.003, "critic": 0.003}
    assert manifest["hosts"] == [summary["hosts"]]


def test_only_rank_0_evaluates_and_on_seeds_of_its_own(job):
    tests = {*draw_seeds(stream(123, Purpose.EVALUATION, 0), 4)}
    tests |= {*draw_seeds(stream(123, Purpose.EVALUATION, 1), 4)}
    root, other = sorted(job.steps_by_process, key=lambda seen: training_seeds(0)[0] not in seen)
    assert len(tests - set(training_seeds(0))) == 8
    assert tests <= set(root)
    assert set(other) == {*training_seeds(1), *training_seeds(2)}


def test_workers_hold_different_episodes_and_share_one_normaliser(job):
    (snapshot,) = job.folder.glob("checkpoint/snapshot-*")
    states = [load_state(snapshot / f"worker-{n}.npz")[f"worker-{n}"] for n in range(3)]
    assert len({state["buffer"]["states"][0].tobytes() for state in states}) == 3
    count = load_state(snapshot / "shared.npz")["shared"]["replica"]["normalizer"]["totals"][0]
    assert count == int(log_of(job.folder)[-1]["env_steps"])


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    """The launch of `on_ranks/two_ranks.py`, and the folder that holds its runs."""
    folder = tmp_path_factory.mktemp("two_ranks")
    with contextlib.chdir(folder):
        return MPICH.run(2, [sys.executable, TESTS / "on_ranks/two_ranks.py"]), folder


def test_on_epoch_runs_on_rank_0_and_stops_all_ranks(two_ranks):
    done, folder = two_ranks
    assert (done.stdout.count("on_epoch was called"), len(log_of(folder / "stopped"))) == (1, 1)


def test_19_workers_give_95000_steps_an_epoch(two_ranks):
    assert log_of(two_ranks[1] / "paper")[0]["env_steps"] == "95000"


def test_a_drifted_replica_stops_the_run_and_is_named(two_ranks):
    done, folder = two_ranks
    assert done.returncode == 1
    assert "replicas differ" in done.stderr
    assert "but rank 1 has" in done.stderr
    assert [row["epoch"] for row in log_of(folder / "drifted")] == ["1"]


def test_without_exact_the_ranks_change_only_the_rounding(job):
    settings = {"env_name": "toy_tasks:Cliff-v0", "num_workers": 3, "lr_scaling": "linear"}
    alone = her.load_runs(her.train(tiny(**settings)))
    spread = her.load_runs(job.folder)
    for column in ("env_steps", "critic_loss", "actor_loss"):
        np.testing.assert_allclose(alone[column], spread[column], rtol=1e-3)


# Wide enough for oneDNN, and with odd sizes, so that rows are aligned in many ways.
EXACT_PUSH = {
    "env_name": "FetchPush-v4",
    "exact": True,
    "max_grad_norm": 0.05,
    "num_workers": 5,
    "episodes_per_worker": 1,
    "n_cycles": 2,
    "batch_size": 67,
    "hidden_sizes": (355, 355),
    "n_test_rollouts": 1,
}


def exact_settings(mpi):
    """The simulator owes nothing to the MPI, so one launch of it will do."""
    return EXACT_PUSH if mpi is MPICH else {**EXACT_PUSH, "env_name": "toy_tasks:Cliff-v0"}


@pytest.fixture(scope="session")
def four_ranks(mpi, tmp_path_factory):
    """A run that was resumed, the same run unbroken, and an exact one."""
    with contextlib.chdir(tmp_path_factory.mktemp("four_ranks")):
        parts = [{"run_dir": Path.cwd() / "run", "n_epochs": n} for n in (1, 2)]
        runs = [*({**one, "resume_if_exists": True} for one in parts), {}, exact_settings(mpi)]
        return mpi.train_each(4, runs)[1:]


def test_without_exact_a_run_on_four_ranks_resumes_to_the_bit(four_ranks, mpi):
    # From 4 ranks on, the library's order of the sum shows. It must not change as a job goes on.
    resumed, unbroken, _ = four_ranks
    assert_same_run(resumed, unbroken)
    assert json.loads((resumed / "config.json").read_text())["mpi_library"].startswith(mpi.name)


def test_exact_runs_have_the_same_bits_on_any_number_of_ranks(four_ranks, mpi):
    assert_same_run(four_ranks[-1], her.train(tiny(**exact_settings(mpi))))


def test_neighbouring_seeds_and_workers_share_no_stream():
    firsts = {
        stream(seed, purpose, worker).random()
        for seed in range(5)
        for purpose in Purpose
        for worker in range(5)
    }
    assert len(firsts) == 5 * len(Purpose) * 5


def test_a_local_class_trains_in_a_process_that_has_loaded_mpi():
    script = """
import mpi4py.MPI, her, support
def main():
    class Local(her.Plugin):
        def columns(self):
            return {"one": 1}
    her.train(support.tiny(plugins=[Local], n_epochs=1, run_dir="run"))
main()
"""
    done = run([sys.executable, "-c", script])
    assert done.returncode == 0, done.stderr
    assert float(log_of("run")[0]["one"]) == 1
