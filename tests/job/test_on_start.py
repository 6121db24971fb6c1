"""`on_start` gets the settings once, before training."""

import sys

import pytest
from support import MPICH, tiny

import her


def test_on_start_comes_once_before_the_epochs_of_a_run_and_of_a_resume():
    calls = []
    listeners = {
        "on_start": lambda settings: calls.append(("n_epochs", settings["n_epochs"])),
        "on_epoch": lambda row: calls.append(row["epoch"]),
    }
    her.resume(her.train(tiny(), **listeners), allow_import=True, n_epochs=3, **listeners)
    assert calls == [("n_epochs", 2), 1, 2, ("n_epochs", 3), 3]


def test_it_gets_the_values_that_are_used_and_no_auto():
    used = {}
    her.train(tiny(gamma="auto", env_kwargs={"miss": -4}, n_epochs=1), on_start=used.update)
    assert "auto" not in [used[name] for name in used.keys() - {"clip_return"}]
    assert (used["gamma"], used["reward_unit"], used["action_l2"]) == (0.909, 4, 4)


def test_only_rank_0_calls_on_start():
    script = "import her, support; her.train(support.tiny(), on_start=lambda _: print('called'))"
    done = MPICH.run(2, [sys.executable, "-c", script])
    assert (done.returncode, done.stdout.count("called")) == (0, 1), done.stderr


def test_on_start_must_be_a_function():
    with pytest.raises(her.InputError, match="on_start takes a function"):
        her.train(tiny(), on_start={})
