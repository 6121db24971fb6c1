"""Work from another version of the user's task, code or data is never pooled."""

import json
import shutil
import sys
from pathlib import Path

import gymnasium
import pytest
import toy_tasks
from made_up import write_demos
from support import HER, TINY, files_of, log_of, run, timeless_log, tiny
from written_runs import write_run

import her
from her.analysis.labels import conditions
from her.store.manifest import write_manifest
from her.store.sources import edited, sources_of
from her.study.process import RunProcess

FILES = {
    "idea.py": "import her\nclass Idea(her.Plugin):\n    width = 3\n",
    "cart.xml": """<mujoco><worldbody><body><joint name="x" type="slide" axis="1 0 0"/>
        <geom size=".1" rgba="1 0 0 1"/></body></worldbody>
        <actuator><motor joint="x" gear="900"/></actuator></mujoco>""",
    "cart.py": """
from pathlib import Path
import mujoco, toy_tasks

class Cart(toy_tasks.Point):
    def __init__(self):
        super().__init__()
        self.model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_suffix(".xml")))

    def step(self, action):
        data = mujoco.MjData(self.model)
        data.ctrl[:] = action[0]
        mujoco.mj_step(self.model, data, 20)
        self.position = self.position + data.qpos
        return super().step(action)

class Real(Cart):
    def reset(self, **_):
        return super().reset()
""",
}
CART = {"env_name": "project/cart.py:Cart", "env_kwargs": {"max_episode_steps": 15}}
RESUME = ["train", "--resume", "run", "--allow-import", "--n-epochs"]
PRINT = "cart.py", "        data.ctrl", "        print(end='')\n        data.ctrl"


@pytest.fixture(autouse=True)
def _files(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("project").mkdir()
    for name, text in FILES.items():
        Path("project", name).write_text(text)
    yield
    forget_modules()


def forget_modules():
    for name in [name for name in sys.modules if name.endswith(("idea", "cart"))]:
        del sys.modules[name]


def edit(file, old, new):
    text = Path("project", file).read_text()
    assert old in text
    Path("project", file).write_text(text.replace(old, new, 1))
    forget_modules()


@pytest.mark.parametrize(
    ("change", "goes_on"),
    [
        (PRINT, True),
        (("cart.xml", "1 0 0 1", "0 1 0 1"), True),
        (("cart.xml", '"900"', '"-900"'), False),
        (("cart.xml", '"900"', '"920"'), False),
    ],
)
def test_a_task_is_compared_by_what_it_does(cli, change, goes_on):
    her.train(tiny(**CART, n_epochs=1, run_dir="run"))
    edit(*change)
    before, (status, _, err) = files_of("run"), cli(*RESUME, 2)
    assert (status == 0, files_of("run") != before, "another version" not in err) == (goes_on,) * 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("low=-1.0", "low=-2.0", "its spaces went from"),
        ("steps=15", "steps=16", "its horizon went from 15 to 16"),
        ("miss=-1.0", "miss=-2.0", "another version of Lib-v0"),
        ("RADIUS = 0.15", "RADIUS = 0.17", "another version of Lib-v0"),
        ("effort=0.0", "effort=0.5", "another version of Lib-v0"),
    ],
)
def test_a_run_does_not_go_on_with_a_changed_library(monkeypatch, old, new, message):
    def install(text):
        exec(text.partition("for task in list")[0], space := {})
        steps = 16 if new == "steps=16" and text is not source else 15
        spec = gymnasium.envs.registration.EnvSpec("Lib-v0", space["Bumper"], None, False, steps)
        monkeypatch.setitem(gymnasium.registry, "Lib-v0", spec)

    install(source := Path(toy_tasks.__file__).read_text())
    folder = her.train(tiny(env_name="Lib-v0", n_epochs=1))
    install(source.replace(old, new) + "\n")
    with pytest.raises(her.InputError, match=f"{message}.*--init-from"):
        her.resume(folder, n_epochs=2)
    assert len(log_of(folder)) == 1


def test_a_task_that_does_not_replay_goes_by_its_source(refusal):
    her.train(tiny(**CART | {"env_name": "project/cart.py:Real"}, n_epochs=1, run_dir="run"))
    edit(*PRINT)
    assert "another version of project/cart.py:Real" in refusal(*RESUME, 2)


def test_a_moved_project_resumes_when_it_is_named_again(cli, refusal):
    settings = {**CART, "plugins": ["project/idea.py:Idea"]}
    unbroken = her.train(tiny(**settings, n_epochs=3))
    her.train(tiny(**settings, n_epochs=1, run_dir="run"))
    shutil.copytree("project", "other")
    Path("other/idea.py").write_text(FILES["idea.py"].replace("3", "4"))
    Path("project").rename("moved")
    assert "no such file" in refusal(*RESUME, 2)
    named = ["--env-name", "moved/cart.py:Cart", "--plugins"]
    assert "another version of other/idea.py" in refusal(*RESUME, 2, *named, "other/idea.py:Idea")
    assert cli(*RESUME, 2, *named, "moved/idea.py:Idea")[0] == cli(*RESUME, 3)[0] == 0
    assert timeless_log("run") == timeless_log(unbroken)


def test_a_class_with_no_file_of_its_own_goes_by_its_methods():
    def digest_of(kind):
        (parts,) = sources_of(her.Config(plugins=[kind])).values()
        return parts

    class One:
        def f(self):
            return 1

    class Same:
        def f(self):
            return 1

    class Other:
        def f(self):
            return 2

    assert digest_of(One) == digest_of(Same) != digest_of(Other)


def test_data_counts_while_it_is_there():
    Path("start.safetensors").write_text("1")
    config = tiny(**write_demos(), init_from="start.safetensors")
    before = sources_of(config)
    for name in (config.demos, config.init_from):
        Path(name).write_text("2")
    names = ["demos.npz (for --demos)", "start.safetensors (for --init-from)"]
    assert edited(before, sources_of(config)) == names
    Path("demos.npz").unlink()
    assert edited(before, sources_of(config)) == names[1:]


def test_a_resume_after_an_edit_of_a_plugin_is_refused_unless_it_is_accepted(refusal, cli):
    her.train(tiny(plugins=["project/idea.py:Idea"], n_epochs=1, run_dir="run"))
    edit("idea.py", "3", "4")
    before, message = files_of("run"), refusal(*RESUME, 2)
    assert "project/idea.py:Idea" in message and "--init-from run" in message
    assert files_of("run") == before
    assert cli(*RESUME, 2, "--accept-edits")[0] == cli(*RESUME, 3)[0] == 0
    record = json.loads(Path("run/config.json").read_text())["resumes"][0]
    assert (record["edited"], len(log_of("run"))) == (["project/idea.py:Idea"], 3)
    edit("idea.py", "4", "5")
    assert "another version" in refusal(*RESUME, 4)


def test_a_study_pools_no_two_robots_and_overlooks_a_print():
    base = [f"{name} = {json.dumps(one)}" for name, one in (TINY | {"n_epochs": 1}).items()]
    base[0] = f"env_name = '{CART['env_name']}'\nenv_kwargs = {{ max_episode_steps = 15 }}"
    Path("s.toml").write_text(
        "seeds = [1]\n[base]\n" + "\n".join(base) + "\n[conditions]\na = {}\nb = { gamma = 0.5 }"
    )
    study = [*HER, "study", "s.toml", "--only"]
    assert run([*study, 0]).returncode == 0
    edit("cart.xml", '"900"', '"-900"')
    refused = run([*study, 1])
    assert (refused.returncode, "another version" in refused.stderr) == (2, True)
    assert not Path("runs/s/b/seed1").exists()
    edit("cart.xml", '"-900"', '"900"')
    edit(*PRINT)
    assert run([*study, 1]).returncode == 0
    assert Path("runs/s/report/report.md").exists()


@pytest.fixture
def study(monkeypatch):
    """Its runs only write a log and their digests. What is put in the list is done after one."""
    monkeypatch.setattr("her.study.report.figures_of", lambda results: {})
    settings = TINY | {"plugins": ["project/idea.py:Idea"]}
    base = "\n".join(f"{name} = {json.dumps(one)}" for name, one in settings.items())
    Path("s.toml").write_text(f"seeds = [1, 2]\n[base]\n{base}")
    afterwards = []

    class WrittenRun:
        def __init__(self, run, *_):
            self.run = run
            write_run(run, [0, 1])
            write_manifest(run.folder, run.config, {"sources": sources_of(run.config)})

        def has_ended(self):
            while afterwards:
                afterwards.pop()()
            return True

    monkeypatch.setattr(RunProcess, "start", WrittenRun)
    return afterwards


@pytest.mark.process
def test_a_study_stops_at_an_edit_and_goes_on_only_if_it_is_accepted(study, cli, refusal):
    study.append(lambda: edit("idea.py", "3", "4"))
    status, _, err = cli("study", "s.toml", "--cores", 1)
    assert (status, "another version of project/idea.py" in err) == (2, True)
    assert "another version" in refusal("study", "s.toml", "--only", 1)
    assert not Path("runs/s/base/seed2").exists()
    assert cli("study", "s.toml", "--report-only")[0] == 0  # what has run is of one version
    assert cli("study", "s.toml", "--accept-edits")[0] == 0


@pytest.mark.process
def test_a_quick_trial_spoils_neither_the_study_nor_the_next_trial(study, cli):
    assert cli("study", "s.toml", "--quick", "-o", "out")[0] == 0
    edit("idea.py", "3", "4")
    assert cli("study", "s.toml", "--quick", "-o", "out")[0] == 0
    assert cli("study", "s.toml", "-o", "out")[0] == 0
    assert set(her.load_runs("out")["run"]) == {"out/base/seed1", "out/base/seed2"}


def test_versions_do_not_share_a_line():
    for seed, digest in enumerate(["old", "old", "new", None]):
        run = type(
            "Run", (), {"folder": Path(f"runs/{seed}"), "config": tiny(seed=seed, num_workers=1)}
        )
        write_run(run, [0])
        write_manifest(run.folder, run.config, {"sources": digest and {"a:B": {"a": digest}}})
    table = her.load_runs("runs")
    assert {label: list(runs["seed"]) for label, runs in conditions(table).items()} == {
        "version 1 of a:B": [0, 1],
        "version 2 of a:B": [2],
        "unknown version of a:B": [3],
    }
    assert list(conditions(her.load_runs(["runs/0", "runs/1", "runs/3"]))) == [""]


def test_runs_with_two_files_of_demonstrations_are_no_edit_of_each_other():
    few, many = (sources_of(her.Config(demos=x), demos=x.encode()) for x in ("few.npz", "many.npz"))
    assert not edited(few, many)
    assert edited(few, sources_of(her.Config(demos="few.npz"), demos=b"other episodes"))
