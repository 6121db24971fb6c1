"""Running a study: which runs start when, and how their processes end."""

import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import gymnasium
import pandas as pd
import psutil
import pytest
import toy_tasks
from support import (
    HER,
    MPICH,
    ROOT,
    TESTS,
    TINY,
    files_of,
    finish,
    log_of,
    start,
    timeless_log,
    tiny,
    wait_until,
)
from written_runs import write_run

import her
from her.base.files import try_lock
from her.study import runner
from her.study.file import read_study
from her.study.process import RunProcess
from her.study.status import status_of

DIVERGING = "optimizer = 'sgd', lr_critic = 1e30"


class Arm(gymnasium.Wrapper):
    single_instance = True


def write_study(rest="", seeds=(1,), **changes):
    base = {**TINY, "num_workers": 2, "exact": True, **changes}
    if "total_steps" in base:
        del base["n_epochs"]
    lines = [f"{name} = {json.dumps(value)}" for name, value in base.items()]
    Path("s.toml").write_text("\n".join([f"seeds = {list(seeds)}", "[base]", *lines, rest]))


@pytest.fixture(autouse=True)
def _quick_to_report(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{TESTS}{os.pathsep}{ROOT}")
    monkeypatch.setattr("her.study.report.figures_of", lambda results: {})


@pytest.fixture
def at_once(monkeypatch):
    """Runs only write a log. This lists how many there were side by side, at each start."""
    running, counts = set(), []

    class WrittenRun:
        def __init__(self, run, *_):
            self.run = run
            running.add(run.number)
            counts.append(len(running))

        def has_ended(self):
            write_run(self.run, [0, 1])
            running.remove(self.run.number)
            return True

    monkeypatch.setattr(RunProcess, "start", WrittenRun)
    return counts


def test_a_dry_run_lists_the_runs_and_their_cost_and_writes_nothing(cli, refusal):
    write_study("[grid]\nepisodes_per_worker = [1, 5]", seeds=(1, 2))
    status, out, _ = cli("study", "s.toml", "--dry-run")
    last = out.splitlines()[5].split()
    assert (status, last[:6]) == (0, ["3", "episodes_per_worker=5", "2", "1", "900", "24"])
    assert "core-hours" in out
    assert "from 0 to 3" in refusal("study", "s.toml", "--only", 4)
    write_study("[conditions]\nvast = { buffer_size = 1e13, n_epochs = 1e12 }")
    assert "'vast'" in refusal("study", "s.toml")
    assert not Path("runs").exists()


@pytest.mark.process
def test_runs_fill_the_usable_cores_and_what_is_done_is_skipped(cli, refusal, monkeypatch, at_once):
    monkeypatch.setattr("her.job.resources.usable_cores", lambda: 3)
    write_study(seeds=range(4))
    assert (cli("study", "s.toml")[0], at_once) == (0, [1, 2, 3, 1])
    write_study(seeds=range(5))
    status, out, _ = cli("study", "s.toml")
    assert (status, len(at_once)) == (0, 5)
    assert "[5/5 done] run 4 (base, seed 4): done" in out

    before = files_of("runs")
    write_study(gamma=0.5)
    assert "--gamma 0.98 to 0.5" in refusal("study", "s.toml")
    assert files_of("runs") == before


@pytest.mark.process
def test_no_more_runs_start_than_fit_in_memory(cli, monkeypatch, at_once):
    own = psutil.Process().memory_info().rss
    monkeypatch.setattr(runner, "memory_limit", lambda: own + 2.5 * 2**30)
    monkeypatch.setattr("her.study.cost.check_memory", lambda *_: 2**30)
    write_study(seeds=range(5))
    status, _, err = cli("study", "s.toml", "--cores", 8)
    assert (status, max(at_once), err.count("2.5 GiB of memory may not hold")) == (0, 2, 1)


@pytest.mark.parametrize(
    "declared", [{"single_instance": True}, {"env_wrappers": [f"{__name__}:Arm"]}]
)
@pytest.mark.process
def test_a_task_with_one_instance_is_not_tried_and_has_one_run_at_a_time(
    cli, refusal, monkeypatch, at_once, declared
):
    for name in ("reset", "step"):
        monkeypatch.setattr(toy_tasks.Point, name, lambda *_, **__: pytest.fail("It has moved."))
    write_study("[grid]\ngamma = [0.5, 0.9]", seeds=(1, 2), total_steps=200, **declared)
    status, out, _ = cli("study", "s.toml", "--dry-run")
    assert (status, out.splitlines()[2].split()[4:8]) == (0, ["200", "-", "-", "-"])
    assert "which were not timed" in out
    assert (cli("study", "s.toml", "--cores", 8)[0], at_once) == (0, [1, 1, 1, 1])
    write_study("ranks = 2", **declared)
    assert "which 2 ranks would drive at once" in refusal("study", "s.toml", "-o", "other")


@pytest.mark.process
def test_a_log_is_read_a_few_times_however_many_runs_there_are(cli, monkeypatch, at_once):
    looks = []
    monkeypatch.setattr(runner, "status_of", lambda run: looks.append(run) or status_of(run))
    monkeypatch.setattr(runner, "_POLL_SECONDS", 0)
    write_study(seeds=range(30))
    assert cli("study", "s.toml", "--cores", 1)[0] == 0
    assert 30 <= len(looks) <= 4 * 30


@pytest.mark.process
def test_the_last_job_of_an_array_writes_the_report(cli, at_once):
    write_study(seeds=(1, 2))
    assert cli("study", "s.toml", "--only", 1)[0] == 0
    assert not Path("runs/s/report").exists()
    assert cli("study", "s.toml", "--only", 0)[0] == 0
    assert list(pd.read_csv("runs/s/report/conditions.csv")["seeds"]) == [2]


@pytest.mark.process
def test_a_run_that_another_job_has_is_left_to_it(cli):
    write_study()
    Path("runs/s/base").mkdir(parents=True)
    with Path("runs/s/base/seed1.log").open("ab") as held:
        assert try_lock(held)
        status, out, _ = cli("study", "s.toml")
    assert (status, "left to another job" in out) == (75, True)


def test_a_signal_before_the_first_run_ends_the_study_as_unfinished(cli, monkeypatch, at_once):
    monkeypatch.setattr(
        "her.study.file.read_study",
        lambda path: signal.raise_signal(signal.SIGTERM) or read_study(path),
    )
    write_study()
    assert (cli("study", "s.toml")[0], at_once) == (75, [])


@pytest.mark.process
def test_of_runs_that_end_early_only_one_that_diverged_counts(cli, monkeypatch):
    monkeypatch.setenv("TOY_FAULT", "0:kill")
    monkeypatch.setattr("toy_tasks.Faulty.steps", -(10**9))  # this process checks the task too
    killed = "env_name = 'toy_tasks:Faulty-v0', n_epochs = 100"
    write_study(f"[conditions]\ndiverged = {{ {DIVERGING} }}\nkilled = {{ {killed} }}")
    status, out, _ = cli("study", "s.toml")
    runs = pd.read_csv("runs/s/report/runs.csv")
    assert (status, list(runs["status"])) == (75, ["failed", "unfinished"])
    assert list(runs["final"].isna()) == [False, True]
    assert "unfinished. killed by SIGKILL" in out


@pytest.mark.process
def test_runs_keep_a_name_that_their_folder_cannot_have(cli):
    write_study('[conditions]\n"½ / 2, as typed" = {}', n_epochs=1)
    assert cli("study", "s.toml")[0] == 0
    assert set(her.load_runs("runs/s")["condition"]) == {"½ / 2, as typed"}


@pytest.mark.process
def test_a_run_that_diverges_on_several_ranks_has_failed(cli, monkeypatch, mpi):
    for name, value in {**mpi.variables, "PATH": f"{mpi.mpirun.parent}:/usr/bin:/bin"}.items():
        monkeypatch.setenv(name, value)
    write_study(f"[conditions]\nspread = {{ ranks = 2, {DIVERGING} }}")
    assert cli("study", "s.toml")[0] == 1
    manifest = json.loads(Path("runs/s/spread/seed1/config.json").read_text())
    assert (manifest["ranks"], manifest["mpi_library"][:5]) == (2, mpi.name[:5])
    (run,) = pd.read_csv("runs/s/report/runs.csv").to_dict("records")
    assert (run["status"], "NaN or infinity" in run["cause"]) == ("failed", True)


@pytest.mark.process
def test_a_study_that_is_cut_leaves_no_process_and_goes_on_to_the_same_result(cli):
    deaf = Path("bin/mpirun").absolute()  # forwards no signal, like Intel MPI's
    deaf.parent.mkdir()
    deaf.write_text(f"#!/bin/sh\ntrap '' HUP INT TERM USR1\n{MPICH.mpirun} \"$@\"\nexit $?\n")
    deaf.chmod(0o755)
    variables = {"PATH": f"{deaf.parent}:/usr/bin:/bin", "MPI4PY_LIBMPI": str(MPICH.library)}
    folder, endless = Path("runs/s/base/seed1"), {"n_epochs": 10**6, "save_interval": 10**6}
    write_study("ranks = 2", **endless)

    def epochs():
        return len(log_of(folder)) if (folder / "progress.csv").exists() else 0

    for cut, status in ((signal.SIGHUP, 75), (signal.SIGKILL, -9)):
        before, study = epochs(), start([*HER, "study", "s.toml"], variables)
        wait_until(lambda: epochs() > before)  # noqa: B023
        family = psutil.Process(study.pid).children(recursive=True)
        study.send_signal(cut)
        assert finish(study).returncode == status
        wait_until(lambda: not any(map(is_alive, family)))  # noqa: B023
    assert folder.with_suffix(".log").read_text().count("Saved and stopped") == 2

    budget = epochs() + 2
    write_study(n_epochs=budget)
    assert cli("study", "s.toml", "--max-minutes", "1e-9")[0] == 75
    assert cli("study", "s.toml")[0] == 0
    unbroken = her.train(tiny(num_workers=2, exact=True, seed=1, n_epochs=budget))
    assert timeless_log(folder) == timeless_log(unbroken)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_real_log_of_a_batch_is_done_only_in_its_last_row():
    batch = {"env_name": "wide_tasks:synced", "num_envs": 8, "num_workers": 1, "n_cycles": 2}
    write_study(**batch, total_steps=50, steps_per_cycle=10, anneal_after=10)
    (run,) = read_study(Path("s.toml")).runs(Path("runs/s"))
    states = []
    her.train(
        replace(run.config, run_dir=run.folder),
        on_epoch=lambda row: states.append((row["env_steps"] >= 50, status_of(run).state)),
    )
    assert states == [(True, "unfinished"), (True, "unfinished"), (True, "done")]
