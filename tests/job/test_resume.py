"""A run that is stopped or killed, and resumed, equals an unbroken one."""

import errno
import json
import os
import random
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from support import (
    HER,
    MPICH,
    files_of,
    finish,
    kill_all,
    log_of,
    run,
    timeless_log,
    tiny,
    tiny_flags,
    wait_until,
)

import her
from her.store.archive import load_state, save_state
from her.store.folder import lock
from her.training.cycle import Trainer

LONG = {"env_name": "toy_tasks:EndsOnSuccess-v0", "exact": True, "num_workers": 3, "n_epochs": 40}
REQUEUED = [*HER, "train", *tiny_flags(**LONG, run_dir="run", resume_if_exists=True)]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return her.train(tiny(**LONG, run_dir=tmp_path_factory.mktemp("unbroken")))


def assert_same_run(folder, other):
    assert timeless_log(folder) == timeless_log(other)
    for name in ("policy.safetensors", "best.safetensors"):
        assert Path(folder, name).read_bytes() == Path(other, name).read_bytes()


def epochs_done():
    return len(log_of("run")) if Path("run/progress.csv").exists() else 0


def start_and_await_an_epoch(mpi, ranks):
    before = epochs_done()
    process = mpi.start(ranks, REQUEUED)
    wait_until(lambda: epochs_done() > before or process.poll() is not None)
    return process


def test_kills_at_random_moments_on_changing_ranks_change_nothing(unbroken):
    rng = random.Random(0)
    for ranks in (2, 3, 2):
        process = start_and_await_an_epoch(MPICH, ranks)
        time.sleep(rng.uniform(0, 0.05))
        kill_all(process)
    assert 0 < epochs_done() < 40
    her.resume("run", allow_import=True)
    assert_same_run("run", unbroken)
    assert len(list(Path("run/checkpoint").iterdir())) == 2  # the pointer and one snapshot
    times = [float(row["wall_time"]) for row in log_of("run")]
    assert times == sorted(times)


def test_without_exact_a_run_on_four_ranks_resumes_to_the_bit(mpi):
    # From 4 ranks on, the library's order of the sum shows. It must not change as a job goes on.
    for folder, epochs in (("run", 1), ("run", 2), ("whole", 2)):
        flags = tiny_flags(run_dir=folder, n_epochs=epochs, resume_if_exists=True)
        done = mpi.run(4, [*HER, "train", *flags])
        assert done.returncode == 0, done.stderr
    assert_same_run("run", "whole")


def test_a_signal_to_the_launcher_saves_and_gives_status_75(mpi, unbroken):
    # Open MPI kills its ranks half a second after SIGTERM or SIGINT.
    for number in [signal.SIGUSR1, *([signal.SIGTERM] if mpi is MPICH else [])]:
        process = start_and_await_an_epoch(mpi, 2)
        process.send_signal(number)
        done = finish(process)
        assert done.returncode == 75, done.stderr
        assert done.stdout.count("Saved and stopped") == 1
    her.resume("run", allow_import=True)
    assert_same_run("run", unbroken)


@pytest.mark.parametrize(
    "settings",
    [
        {"env_name": "toy_tasks:ReadsInfo-v0"},
        {"env_name": "toy_tasks:DenseEndsOnSuccess-v0", "optimizer": "sgd", "num_workers": 2},
        {"env_name": "FetchPush-v4", "precision": "bf16", "leash_share": 0.5, "rotations": 4},
        {"env_name": "FetchSlide-v4", "coast": True, "moving_share": 0.5, "average_policy": True},
    ],
    ids=lambda settings: settings["env_name"],
)
def test_ctrl_c_in_the_middle_of_an_epoch_loses_nothing(monkeypatch, settings):
    run_cycle = Trainer.run_cycle

    def interrupted(trainer):
        run_cycle(trainer)
        if (trainer.tally.epoch, trainer.tally.cycle) == (1, 2):
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "run_cycle", interrupted)
        with pytest.raises(KeyboardInterrupt):
            her.train(tiny(**settings, run_dir="run"))
    assert epochs_done() == 1
    assert_same_run(her.resume("run", allow_import=True), her.train(tiny(**settings)))


def test_one_line_starts_goes_on_and_then_does_nothing(cli):
    line = ["train", *tiny_flags(run_dir="run", resume_if_exists=True)]
    # However short its time, each job does one of the six cycles.
    assert [cli(*line, "--max-minutes", 1e-9)[0] for _ in range(7)] == [75] * 6 + [0]
    assert_same_run("run", her.train(tiny()))
    finished = files_of("run")
    assert cli(*line)[0] == 0
    assert files_of("run") == finished
    assert epochs_done() == 2


def test_the_precision_that_auto_chose_is_recorded_and_kept(monkeypatch):
    settings = {"hidden_sizes": (128, 128), "batch_size": 256, "precision": "auto", "n_cycles": 1}
    for epochs, is_native in ((1, True), (2, False)):
        monkeypatch.setattr(
            "her.job.startup.has_native_bf16", lambda is_native=is_native: is_native
        )
        her.train(tiny(**settings, n_epochs=epochs, run_dir="run", resume_if_exists=True))
    assert list(her.load_runs("run")["precision"]) == ["bf16", "bf16"]


def test_an_extended_run_equals_a_longer_one(finished_run, cli):
    assert cli("train", "--resume", finished_run, "--n-epochs", 3, "--allow-import")[0] == 0
    assert_same_run(finished_run, her.train(tiny(num_workers=2, n_epochs=3)))
    assert json.loads((finished_run / "config.json").read_text())["n_epochs"] == 3


def test_the_settings_that_a_resume_replaces_stay_on_record():
    her.train(tiny(n_epochs=1, run_dir="run", resume_if_exists=True))
    her.resume("run", allow_import=True, n_epochs=2, threads=2)
    her.resume("run", allow_import=True, n_epochs=3, threads=1)
    manifest = json.loads(Path("run/config.json").read_text())
    assert (manifest["n_epochs"], manifest["threads"]) == (3, 1)
    assert [(job["env_steps"], job["replaced"]) for job in manifest["resumes"]] == [
        (90, {"n_epochs": 1, "threads": 1}),
        (180, {"n_epochs": 2, "threads": 2}),
    ]


def test_a_step_budget_ends_with_the_cycle_that_reaches_it():
    folder = her.train(tiny(total_steps=100))
    assert [row["env_steps"] for row in log_of(folder)] == ["90", "120"]
    her.resume(folder, allow_import=True, n_epochs=3)
    assert [row["env_steps"] for row in log_of(folder)] == ["90", "120", "210"]


def test_a_full_disk_at_any_write_leaves_a_whole_checkpoint(monkeypatch):
    settings = {"num_workers": 2, "n_epochs": 3, "n_cycles": 1, "save_interval": 2}
    expected, replace, failures = her.train(tiny(**settings)), Path.replace, 0
    while True:
        writes = iter(range(failures))

        def until_full(partial, target, writes=writes):
            if next(writes, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return replace(partial, target)

        config = tiny(**settings, run_dir=f"run{failures}", resume_if_exists=True)
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", until_full)
            try:
                her.train(config)
                break
            except OSError as error:
                assert f"run{failures}" in str(error)
        assert_same_run(her.train(config), expected)
        failures += 1
    assert failures > 15


def test_a_real_write_error_keeps_the_last_checkpoint(finished_run):
    resume = [*HER, "train", "--resume", finished_run, "--n-epochs", 3, "--allow-import"]
    done = run(["sh", "-c", 'ulimit -f 16 && exec "$@"', "sh", *resume])
    assert done.returncode == 1
    assert "File too large" in done.stderr
    her.resume(finished_run, allow_import=True)
    assert_same_run(finished_run, her.train(tiny(num_workers=2, n_epochs=3)))


def test_two_jobs_cannot_write_one_folder(finished_run, refusal):
    with lock(finished_run):
        assert "Another job" in refusal("train", "--resume", finished_run, "--allow-import")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--lr-actor", 0.1, "--seed", 1], "--seed 123 to 1, --lr-actor 0.001 to 0.1"),
        (["--num-workers", 3], "--num-workers 2 to 3"),
        (["--preset", "paper"], "--num-workers 2 to 19"),
        (["--gamma", 0.98, "--n-cycles", 50], ": --n-cycles 3 to 50."),
        (["--n-epochs", 1], "past --n-epochs 1"),
        (["--run-dir", "elsewhere"], "leave out --run-dir"),
    ],
)
def test_flags_that_change_the_experiment_are_refused_by_name(
    finished_run, refusal, flags, message
):
    before = files_of(finished_run)
    assert message in refusal("train", "--resume", finished_run, "--allow-import", *flags)
    assert files_of(finished_run) == before


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 4] ^= 1
    path.write_bytes(content)


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def in_snapshot(folder, name):
    return next(folder.glob(f"checkpoint/snapshot-*/{name}.npz"))


def swap_in_a_foreign_checkpoint(folder):
    shutil.rmtree(folder / "checkpoint")
    (her.train(tiny(num_workers=2, seed=5)) / "checkpoint").rename(folder / "checkpoint")


class Bomb:
    def __reduce__(self):
        return Path.touch, (Path("exploded"),)


DAMAGE = {
    "Bad CRC": lambda run: flip_a_byte(in_snapshot(run, "worker-1")),
    "shared.npz is damaged": lambda run: os.truncate(in_snapshot(run, "shared"), 100),
    "worker-0.npz is damaged or missing": lambda run: in_snapshot(run, "worker-0").unlink(),
    "does not fit": lambda run: shutil.copy(*(in_snapshot(run, f"worker-{n}") for n in (0, 1))),
    "allow_pickle": lambda run: np.savez(in_snapshot(run, "shared"), tree=np.array([Bomb()])),
    "from another run": swap_in_a_foreign_checkpoint,
    "names no snapshot": lambda run: edit_json(run / "checkpoint/latest.json", snapshot="../.."),
    "latest.json has format 2": lambda run: edit_json(run / "checkpoint/latest.json", format=2),
    "config.json has format 2": lambda run: edit_json(run / "config.json", format=2),
    "it has gamma 0.98, not 0.5": lambda run: edit_json(run / "config.json", gamma=0.5),
    "not valid JSON": lambda run: os.truncate(run / "config.json", 100),
    "a log but no checkpoint": lambda run: shutil.rmtree(run / "checkpoint"),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_or_foreign_run_is_refused_and_left_as_it_is(finished_run, refusal, message):
    DAMAGE[message](finished_run)
    before = files_of(finished_run)
    assert message in refusal("train", "--resume", finished_run, "--allow-import", "--n-epochs", 3)
    assert files_of(finished_run) == before
    assert not Path("exploded").exists()


def test_a_stored_module_is_imported_only_with_consent(finished_run, refusal, cli):
    assert "--allow-import" in refusal("train", "--resume", finished_run)
    assert "--allow-import" in refusal("eval", finished_run)
    named = ["--env-name", "toy_tasks:Point-v0"]
    assert cli("train", "--resume", finished_run, *named)[0] == 0
    assert cli("eval", finished_run, "--episodes", 1, *named)[0] == 0


def test_a_tilde_is_expanded(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert her.train(tiny(run_dir="~/run", n_epochs=1)) == tmp_path / "home/run"
    her.resume("~/run", allow_import=True, n_epochs=2)
    assert len(her.load_runs("~/run")) == 2
    assert not Path("~").exists()


def test_an_archive_keeps_values_and_types():
    infos = np.array([{"cost": np.float32(0.1), "force": np.arange(3), "name": "a"}, None])
    state = {"big": np.arange(100.0), "huge": 2**100, "edge": np.array([-np.inf]), "infos": infos}
    save_state(Path("state.npz"), state)
    assert repr(load_state(Path("state.npz"))) == repr(state)
