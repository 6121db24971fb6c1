"""The config, flags, config files and run folders' names."""

import contextlib
import dataclasses
import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import HER, ROOT, TESTS, files_of, python_example, tiny, tiny_flags

import her
from her.config.file import read_config_file
from her.config.values import in_paper_units
from her.store.folder import run_name

PLAPPERT_2018 = {
    "n_epochs": 50,
    "n_cycles": 50,
    "n_batches": 40,
    "episodes_per_worker": 2,
    "batch_size": 256,
    "buffer_size": 10**6,
    "replay_strategy": "future",
    "replay_k": 4,
    "gamma": 0.98,
    "polyak": 0.95,
    "lr_actor": 0.001,
    "lr_critic": 0.001,
    "action_l2": 1,
    "noise_eps": 0.2,
    "random_eps": 0.3,
    "clip_obs": 200,
    "clip_range": 5,
    "adam_eps": 1e-8,
    "hidden_sizes": (256, 256, 256),
    "grad_reduce": "sum",
    "lr_scaling": "none",
}


def test_the_defaults_are_the_papers():
    config = in_paper_units(her.Config())
    assert {name: getattr(config, name) for name in PLAPPERT_2018} == PLAPPERT_2018
    assert her.Config.from_preset("reference") == her.Config()
    assert her.Config.from_preset("paper", seed=1) == her.Config(num_workers=19, seed=1)


def test_a_config_is_frozen_and_takes_what_programs_pass():
    config = her.Config(seed=np.int64(3), buffer_size=1e4, hidden_sizes=[8], save_dir=Path("a"))
    assert config == her.Config(seed=3, buffer_size=10_000, hidden_sizes=(8,), save_dir="a")
    assert type(config.seed) is type(config.buffer_size) is int
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.seed = 4


def test_auto_in_a_list_is_a_word_only_where_the_setting_takes_it():
    config = her.Config(hidden_sizes=["auto"], actor_keys=["auto"])
    assert (config.hidden_sizes, config.actor_keys) == ("auto", ("auto",))


@pytest.mark.parametrize(
    "wrong",
    [
        {"seed": True},
        {"gamma": "0.9"},
        {"gamma": 10**400},
        {"exact": 1},
        {"hidden_sizes": []},
        {"hidden_sizes": 64},
        {"env_kwargs": {"a": object()}},
        {"env_name": ""},
        {"n_epochs": None},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_a_config_validates_itself(wrong):
    with pytest.raises(her.InputError, match="--" + next(iter(wrong)).replace("_", "-")):
        her.Config(**wrong)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--replay-strategy futur", "Did you mean future?"),
        ("--grad-reduce avg", "takes sum or mean, not 'avg'"),
        ("--gamma 1", "--gamma must be at least 0 and below 1"),
        ("--lr-actor nan", "--lr-actor takes a finite number"),
        ("--lr-actor 1e39", "--lr-actor takes a finite number"),
        ("--adam-eps 1e-50", "--adam-eps must be at least 1e-30"),
        ("--clip-return inf", "takes a finite number, auto or none"),
        ("--batch-size 2.5", "--batch-size takes a whole number"),
        ("--hidden-sizes 8 0", "--hidden-sizes must be at least 1"),
        ("--seed -1", "--seed must be at least 0"),
        ("--env-kwargs [1]", "takes JSON"),
        ("--n-epoch 3", "Did you mean --n-epochs?"),
        ("--preset papr", "Did you mean paper?"),
        ("--n-epochs 1 --total-steps 5", "not both"),
        ("--resume-if-exists", "needs --run-dir"),
        ("--resume nowhere", "no run in nowhere"),
        ("--config nowhere.toml", "Cannot read nowhere.toml"),
        ("--buffer-size 49", "cannot hold an episode of 50 steps"),
        ("--buffer-size 1e13 --total-steps 1e13", "Lower --buffer-size"),
        ("--hidden-sizes 9999999 9999999", "Lower --hidden-sizes"),
        ("--batch-size 1e12", "Lower --batch-size"),
        ("--num-workers 1e9 --buffer-size 50 --batch-size 1", "Lower --num-workers"),
        ("--save-dir /dev/null/runs", "Cannot make the folder"),
    ],
)
def test_a_wrong_flag_is_refused_before_any_file_is_written(refusal, flags, message):
    assert message in refusal("train", *flags.split())
    assert not list(Path().iterdir())


def test_flags_beat_the_file_which_beats_the_preset(cli):
    Path("a.toml").write_text('preset = "paper"\nnum-workers = 2\ngamma = 0.5\ntotal_steps = 1e9')
    flags = [*tiny_flags(run_dir="run"), "--gamma=0.75", "--num_rollouts_per_mpi", 1]
    assert cli("train", "--config", "a.toml", *flags)[0] == 0
    stored = json.loads(Path("run/config.json").read_text())
    names = ("num_workers", "gamma", "episodes_per_worker", "total_steps")
    assert [stored[name] for name in names] == [2, 0.75, 1, None]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_config_file_is_read_however_it_was_saved(encoding, newline):
    text = "# café\nlr-actor = 0.5\nlr_critic = 2\n[env_kwargs]\nreward_type = 'dense'\n"
    Path("a.toml").write_text(text, encoding, newline=newline)
    expected = {"lr_actor": 0.5, "lr_critic": 2.0, "env_kwargs": {"reward_type": "dense"}}
    assert read_config_file(Path("a.toml")) == (None, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr_actr = 1", "Did you mean lr_actor?"),
        ("lr_actor = 1\nlr-actor = 2", "set twice"),
        ("gamma = nan", "--gamma takes a finite number"),
        ("gamma = 0,9", "line 1"),
        ("preset = 3", "no preset 3"),
    ],
)
def test_a_wrong_config_file_is_refused(refusal, text, message):
    Path("a.toml").write_text(text)
    assert message in refusal("train", "--config", "a.toml")


def test_a_run_never_overwrites_anothers_folder(refusal):
    first = her.train(tiny())
    before = files_of(first)
    assert her.train(tiny()).name == f"{first.name}_2"
    assert "already holds a run" in refusal("train", *tiny_flags(run_dir=first))
    assert "not empty" in refusal("train", *tiny_flags(run_dir="runs", resume_if_exists=True))
    assert "is a file" in refusal("train", *tiny_flags(run_dir=first / "config.json"))
    assert files_of(first) == before


def test_a_run_is_named_after_what_varies():
    config = her.Config(env_name="toy_tasks:Point-v0", hidden_sizes=(8, 8), max_minutes=1e-9)
    assert her.train(config) == Path("runs/Point-v0_hidden-sizes=8x8_workers=1_seed=123")
    name = run_name(her.Config(replay_strategy="my_goals:soon", hidden_sizes=(8,), num_workers=2))
    assert name == "FetchReach-v4_hidden-sizes=8_replay-strategy=my_goals-soon_workers=2_seed=123"


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    variables = {**os.environ, "PYTHONPATH": str(TESTS), "TERM": "xterm", "COLUMNS": "120"}
    shown = b""
    with subprocess.Popen([*HER, "train", *tiny_flags()], stdout=theirs, env=variables):
        os.close(theirs)
        while b"Finished" not in shown:
            shown += os.read(ours, 4096)
        with contextlib.suppress(OSError):
            while os.read(ours, 4096):
                pass
    os.close(ours)
    assert all(part in shown.decode() for part in ("━", " 50%", "steps/s", "epoch 2/2"))


@pytest.mark.slow
def test_the_python_example_in_the_docs_runs(capsys):
    example = python_example("python.md").replace("n_cycles=10", "n_cycles=1, n_test_rollouts=1")
    exec(example, {})
    assert "epoch 3/3" in capsys.readouterr().out


def test_the_config_file_in_the_docs_is_valid():
    page = (ROOT / "docs/guides/running.md").read_text()
    Path("a.toml").write_text(page.partition("```toml")[2].partition("```")[0])
    preset, values = read_config_file(Path("a.toml"))
    assert her.Config.from_preset(preset, **values).hidden_sizes == (128, 128)
