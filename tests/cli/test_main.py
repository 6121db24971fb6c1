"""What all commands share: hints, warnings, early signals and closed pipes."""

import os
import re
import sys
from pathlib import Path

import gymnasium
import pytest
import toy_tasks
from support import HER, MPICH, log_of, run, tiny_flags

import her
from her.cli import hints
from her.cli.main import _parse
from her.training.cycle import Trainer


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("--num_timesteps=5000", "use --total-steps"),
        ("--demo_file data.npz", "use --demos."),
        ("--play", "her eval RUN --render"),
        ("--bc_loss 1", "use --demos, which"),
        ("--num_cpu 19", "use --num-workers"),
        ("--Q_lr 0.1", "use --lr-critic"),
        ("--alg=her --env=FetchPush-v1", "For --alg, leave it out. For --env, use --env-name."),
        ("--q_filter 1", "A switch takes no value"),
    ],
)
def test_a_flag_of_baselines_gets_the_right_hint(refusal, words, hint):
    line = refusal("train", *words.split())
    assert hint in line
    assert "Did you mean" not in line


def test_hints_lead_from_flags_that_do_not_exist_to_flags_that_do(capsys):
    for words in (["train", "--help-all"], ["eval", "--help"]):
        with pytest.raises(SystemExit):
            _parse(words)
    flags = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
    assert flags.isdisjoint(hints.TRAIN_FLAGS_ELSEWHERE)
    assert flags >= set(re.findall(r"--[\w-]+", " ".join(hints.TRAIN_FLAGS_ELSEWHERE.values())))


@pytest.mark.filterwarnings("default")
def test_gymnasiums_warnings_lose_their_colours(monkeypatch, cli):
    monkeypatch.setattr(toy_tasks.Point, "close", lambda _: gymnasium.logger.warn("loose screw"))
    _, _, err = cli("train", *tiny_flags(max_minutes=1e-9))
    assert "warning: loose screw\n" in err
    assert "\x1b" not in err


def test_a_reader_that_leaves_stops_the_run_and_loses_nothing(monkeypatch, cli):
    reader, writer = os.pipe()
    run_cycle, cycles = Trainer.run_cycle, []

    def leave_in_the_first_cycle(trainer):
        if not cycles:
            os.close(reader)
        cycles.append(run_cycle(trainer))

    monkeypatch.setattr(Trainer, "run_cycle", leave_in_the_first_cycle)
    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        status, _, err = cli("train", *tiny_flags(run_dir="run"))
    assert (status, err, len(cycles)) == (75, "", 4)
    her.resume("run", allow_import=True)
    assert (len(log_of("run")), len(cycles)) == (2, 6)


def test_a_lone_process_outlives_an_early_sigusr1_needs_no_mpi_and_uses_one_thread():
    script = f"""
import signal, sys
from her.cli.main import main
signalled, threads = [], set()

def spy(event, arguments):
    if event == "import" and arguments[0] == "numpy" and not signalled:
        signalled.append(signal.raise_signal(signal.SIGUSR1))
    if event == "open" and "snapshot" in str(arguments[0]):
        threads.add(sys.modules["torch"].get_num_threads())

sys.addaudithook(spy)
line = ["train", *{tiny_flags(run_dir="run", resume_if_exists=True)}]
statuses = main(line), main(line), main(["plot", "run", "-o", "curve.png"])
print(statuses, threads, "mpi4py" in sys.modules)
"""
    done = run([sys.executable, "-c", script], {"OMP_NUM_THREADS": "2"})
    assert done.stdout.endswith("(75, 0, 0) {1} False\n"), done.stderr


def test_the_help_begins_with_examples_and_fits_two_screens(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit):
        _parse(["train", "--help"])
    lines = capsys.readouterr().out.splitlines()
    assert (lines[2], len(lines) <= 50) == ("Examples:", True)
    examples = [line.partition("her train ")[2] for line in lines[3:] if "her train" in line]
    assert [_parse(["train", *one.split()]).command for one in examples] == ["train"] * 4


def test_help_is_printed_once_and_starts_no_mpi():
    done = MPICH.run(2, [*HER, "train", "--help"], MPI4PY_LIBMPI="/nowhere/libmpi.so")
    assert (done.returncode, done.stdout.count("usage:")) == (0, 1)


def test_wrong_input_gives_status_2_and_one_message_on_any_ranks(mpi):
    # The flag is refused before MPI starts, and the count of workers after.
    cases = [(["--gama", "1"], "Did you mean --gamma?"), (["--num-workers", "1"], "lower mpirun's")]
    for flags, message in cases if mpi is MPICH else cases[:1]:
        done = mpi.run(2, [*HER, "train", *flags])
        assert done.returncode == 2
        assert done.stderr.count("error: ") == done.stderr.count(message) == 1
        assert "Traceback" not in done.stderr
    assert not Path("runs").exists()
