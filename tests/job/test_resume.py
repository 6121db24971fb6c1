"""A run that is stopped or killed, and resumed, equals an unbroken one."""

import errno
import json
import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import (
    HER,
    MPICH,
    PATIENCE,
    assert_same_run,
    files_of,
    finish,
    kill_all,
    log_of,
    start,
    tiny,
    tiny_flags,
    wait_until,
)

import her
from her.store.folder import lock
from her.training.cycle import Trainer

EXACT = {"env_name": "toy_tasks:EndsOnSuccess-v0", "exact": True, "num_workers": 3}
ENDLESS = [
    *HER,
    "train",
    *tiny_flags(**EXACT, n_epochs=10**4, run_dir="run", resume_if_exists=True),
]


def epochs_done():
    return len(log_of("run")) if Path("run/progress.csv").exists() else 0


def await_an_epoch(process):
    before = epochs_done()
    wait_until(lambda: epochs_done() > before or process.poll() is not None)
    assert process.poll() is None, finish(process).stderr
    return process


def assert_goes_on_as_if_unbroken():
    epochs = epochs_done() + 2
    her.resume("run", allow_import=True, n_epochs=epochs)
    assert_same_run("run", her.train(tiny(**EXACT, n_epochs=epochs)))


def test_kills_at_random_moments_on_changing_ranks_change_nothing():
    rng = random.Random(0)
    for ranks in (3, 2):
        process = await_an_epoch(MPICH.start(ranks, ENDLESS))
        time.sleep(rng.uniform(0, 0.05))
        kill_all(process)
    assert_goes_on_as_if_unbroken()
    assert len(list(Path("run/checkpoint").iterdir())) == 2  # the pointer and one snapshot
    times = [float(row["wall_time"]) for row in log_of("run")]
    assert times == sorted(times)


def test_a_signal_to_the_launcher_saves_and_gives_status_75(mpi):
    process = await_an_epoch(mpi.start(2, ENDLESS))
    process.send_signal(signal.SIGUSR1)
    done = finish(process)
    assert done.returncode == 75, done.stderr
    assert done.stdout.count("Saved and stopped") == 1
    assert_goes_on_as_if_unbroken()


def test_ranks_save_and_end_when_a_launcher_dies_and_forwards_nothing():
    script = Path("mpirun").absolute()  # as Intel's is
    script.write_text(f'#!/bin/sh\n"{MPICH.mpirun}" "$@"\nexit $?\n')
    script.chmod(0o755)
    process = await_an_epoch(start([script, "-np", 2, *ENDLESS]))
    family = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    try:
        out, _ = process.communicate(timeout=PATIENCE)  # until all that hold the pipe have ended
    finally:
        for one in filter(psutil.Process.is_running, family):
            one.kill()
    assert out.count("Saved and stopped") == 1


@pytest.mark.slow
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
    run_cycle, settings = Trainer.run_cycle, {**settings, "n_test_rollouts": 1}

    def interrupted(trainer):
        run_cycle(trainer)
        if (trainer.counters.epoch, trainer.counters.cycle) == (1, 2):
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


@pytest.mark.slow
def test_a_full_disk_at_any_write_leaves_a_whole_checkpoint(monkeypatch):
    settings = {"n_epochs": 2, "n_cycles": 1, "save_interval": 2}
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
    assert failures > 10


def test_a_real_write_error_keeps_the_last_checkpoint(finished_run, capsys):  # no files for output
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8192, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            her.resume(finished_run, allow_import=True, n_epochs=3)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    her.resume(finished_run, allow_import=True)
    assert_same_run(finished_run, her.train(tiny(num_workers=2, n_epochs=3)))


def test_two_jobs_cannot_write_one_folder(finished_run, refusal, monkeypatch):
    monkeypatch.setattr("her.store.folder._LOCK_PATIENCE_SECONDS", 0.1)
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
    "latest.json has format 99": lambda run: edit_json(run / "checkpoint/latest.json", format=99),
    "config.json has format 99": lambda run: edit_json(run / "config.json", format=99),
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
