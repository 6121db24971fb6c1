"""Video, TensorBoard and `on_epoch`."""

import json
import shutil
import sys
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest
from support import HER, ROOT, log_of, run, timeless_log, tiny
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

import her

REACH = [*HER, "eval", ROOT / "experiments/policies/FetchReach-v4.safetensors", "--episodes", 1]


@pytest.mark.usefixtures("opengl")
def test_a_video_is_made_with_no_display():
    kwargs = json.dumps({"width": 64, "height": 48, "max_episode_steps": 4})
    names = ["a.gif", "new/a.mp4"]
    lines = [[*map(str, REACH[3:]), "--env-kwargs", kwargs, "--video", name] for name in names]
    script = f"from her.cli.main import main; exit(max(map(main, {lines})))"
    done = run([sys.executable, "-c", script], {"DISPLAY": ""})
    assert done.returncode == 0, done.stderr
    for name in names:
        frames = np.array([frame[..., :3] for frame in imageio.mimread(name)])
        assert frames.shape == (5, 48, 64, 3)
        assert (frames[0] != frames[-1]).any()


def test_where_nothing_can_render_the_fix_is_named(refusal, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "off")
    assert "libosmesa6" in refusal(*REACH[3:], "--video", "a.gif")
    assert "must end in .gif, .mp4" in refusal(*REACH[3:], "--video", "a.avi")
    assert not list(Path().iterdir())


def test_tensorboard_has_the_logs_names_and_steps_once_each():
    her.train(tiny(run_dir="run", tensorboard=True, n_epochs=1))
    her.resume("run", allow_import=True, n_epochs=2)
    found = [
        (event.step, value.tag, value.tensor.float_val[0])
        for file in Path("run/tensorboard").iterdir()
        for event in EventFileLoader(str(file)).Load()
        for value in event.summary.value
    ]
    assert found == [
        (int(row["env_steps"]), name, pytest.approx(float(row[name])))
        for row in log_of("run")
        for name in row
        if name != "replica_hash"
    ]


def test_on_epoch_gets_the_rows_and_only_true_stops_the_run():
    rows = []

    def note(row):
        rows.append({name: str(value) for name, value in row.items()})
        row.clear()
        return np.True_ if len(rows) == 2 else 7

    folder = her.train(tiny(n_epochs=4, save_interval=10), on_epoch=note)
    assert len(rows) == 2
    her.resume(folder, allow_import=True, on_epoch=note)
    assert rows == log_of(folder)
    assert timeless_log(folder) == timeless_log(her.train(tiny(n_epochs=4)))


def test_an_exception_in_on_epoch_reaches_the_caller_and_the_run_can_go_on():
    def prune(row):
        raise LookupError(row["epoch"])

    with pytest.raises(LookupError, match="1"):
        her.train(tiny(run_dir="run"), on_epoch=prune)
    assert timeless_log(her.resume("run", allow_import=True)) == timeless_log(her.train(tiny()))


def test_a_window_opens_where_there_is_a_display():
    if not shutil.which("xvfb-run"):
        pytest.skip("needs xvfb-run")
    kwargs = json.dumps({"max_episode_steps": 4})
    done = run(["xvfb-run", "-a", *REACH, "--render", "--json", "--env-kwargs", kwargs])
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["episodes"] == 1
