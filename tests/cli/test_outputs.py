"""No command writes over stored work, or starts on more than it can finish."""

import shutil
from pathlib import Path

import pytest
from support import files_of

import her


@pytest.mark.parametrize(
    ("flag", "path"),
    [
        ("--record", "run/demos.npz"),
        ("--record", "run/checkpoint/new/shared.npz"),
        ("--csv", "run/checkpoint/../progress.csv"),
        ("--csv", "run/missing/../progress.csv"),
        ("--csv", "other/progress.csv"),
        ("--csv", "linked/progress.csv"),
        ("--csv", "link.csv"),
        ("--video", "link.gif"),
        ("--csv", "goals.csv"),
    ],
)
def test_eval_spares_runs_and_its_own_inputs(finished_run, refusal, flag, path):
    shutil.copytree("run", "other")
    Path("linked").symlink_to("other")
    Path("link.csv").symlink_to("other/progress.csv")
    Path("link.gif").symlink_to("run/best.safetensors")
    Path("goals.csv").write_text("0.1,0.2\n")
    before = files_of(".")
    message = refusal("eval", "run", "--allow-import", "--goals", "goals.csv", flag, path)
    assert f"Cannot write {path}: " in message
    assert files_of(".") == before


def test_export_and_plot_do_so_too(finished_run, refusal):
    shutil.copy("run/best.safetensors", "policy.onnx")
    assert "would overwrite" in refusal("export", "policy.onnx", "-o", "policy.onnx")
    assert "belongs to the run" in refusal("plot", "run", "-o", "run/checkpoint/curve.png")


def test_other_names_in_a_run_and_its_names_elsewhere_are_free(finished_run, cli):
    Path("config.json").write_text("{}")  # of another program
    flags = ["--episodes", 1, "--csv", "run/episodes.csv", "--record", "demos.npz"]
    assert cli("eval", "run", "--allow-import", *flags)[0] == 0
    assert Path("run/episodes.csv").exists() and Path("demos.npz").exists()


def test_too_many_episodes_are_refused(finished_run, refusal, monkeypatch):
    monkeypatch.setattr("her.store.demos._MOST_BYTES", 2**15)  # 27 episodes of 15 steps
    assert "at most 1000000" in refusal("eval", "run", "--episodes", 10**6 + 1)
    record = ["--episodes", 28, "--record", "demos.npz"]
    assert "which is 27 episodes" in refusal("eval", "run", "--allow-import", *record)
    for name in ("n_test_rollouts", "episodes_per_worker"):
        with pytest.raises(her.InputError, match="at most 1000000"):
            her.Config(**{name: 10**6 + 1})
