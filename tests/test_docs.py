"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import imageio.v3 as imageio
import nbformat
import pytest
from nbclient import NotebookClient
from support import HER, ROOT, log_of, python_example, run

import her
from her.plugins.loading import HOOKS
from her.training.batches import Batcher
from her.training.counters import Counters

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "experiments/README.md"]
EXAMPLE = re.compile(
    r"(?:Save\sthis\sas\s`(\S+)`[^\n]*(?:\n[^\n]+)*\n\n)?```(sh|python|toml)\n(.*?)```", re.DOTALL
)
# These install, or need a scheduler or a browser. `local_slurm.sh` tries sbatch.
NOT_RUN = ("make", "source", "pip", ".venv/bin/pip", "sbatch", "tensorboard")


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in titles]
                assert heading in anchors, (page, path, heading)


def test_the_page_of_settings_is_up_to_date():
    script = runpy.run_path(ROOT / "docs/settings_page.py")
    assert script["PAGE"].read_text("utf-8") == script["settings_page"](), "run `make docs`"


@pytest.mark.slow
def test_the_tables_of_results_are_up_to_date(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    script = runpy.run_path(ROOT / "docs/result_tables.py")
    for page in script["PAGES"]:
        assert (ROOT / page).read_text("utf-8") == script["current"](page), "run `make docs`"


def test_the_list_of_experiments_names_every_study_and_only_files_that_exist():
    page = (ROOT / "experiments/README.md").read_text("utf-8")
    for study in ROOT.glob("experiments/studies/*.toml"):
        assert re.search(rf"\b{study.stem}\b", page), study
    for path in re.findall(r"experiments/[\w/]+\.(?:py|sh)", page):
        assert (ROOT / path).is_file(), path


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"::: her\.(\w+)", (ROOT / "docs/reference/api.md").read_text())
    assert {*her.__all__} - {*listed} == {"Array", "Env"}  # these are aliases of types


def test_the_package_names_no_file_that_a_wheel_lacks():
    for file in ROOT.glob("her/**/*.py"):
        assert not re.findall(r"\b(?:docs|experiments)/", file.read_text()), file


@pytest.fixture
def briefly(monkeypatch):
    """Each stage takes one cycle of two updates, whatever its settings. Evaluations are short."""
    monkeypatch.setattr(Counters, "is_spent", lambda counters, _: counters.has_stage_begun)
    monkeypatch.setattr(Batcher, "updates_per_sample", lambda *_: [2])
    monkeypatch.setattr("her.job.run.draw_seeds", lambda *_: [0])
    monkeypatch.setattr("her.api.evaluation.EPISODES", 1)
    monkeypatch.setattr("her.api.evaluation.WATCHED_EPISODES", 1)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")


def commands_in(text):
    for line in text.replace("\\\n", "").splitlines():
        words = shlex.split(line, comments=True)
        yield words[3:] if words[0] == "mpirun" else words


@pytest.mark.process
@pytest.mark.usefixtures("briefly", "opengl")
@pytest.mark.parametrize(
    "page",
    [one for one in sorted(PAGES) if EXAMPLE.search(one.read_text()) and one.stem != "tutorial"],
    ids=lambda page: page.stem,
)
def test_every_example_runs(page, cli):
    text = page.read_text()
    if page.parent.name == "results":  # the other pages must work without a checkout
        shutil.copytree(ROOT / "experiments/ideas", "experiments/ideas")
    if "runs/push" in text and page.stem != "install":
        her.train(her.Config.from_preset("fast", env_name="FetchPush-v4", run_dir="runs/push"))
    names = {"__name__": "notebook"}
    for name, language, example in EXAMPLE.findall(text):
        if name:
            Path(name).write_text(example)
        elif language != "sh":
            exec(example, names)
        for program, *words in commands_in(example) if language == "sh" else ():
            if words == ["doctor"]:  # it loads MPI, which must stay out of this process
                assert run([*HER, "doctor"]).returncode == 0
            elif program == "her":
                # A study's runs are other processes, which would take their whole budget.
                words += ["--quick", "--only", "0"] if words[0] == "study" else []
                status, _, errors = cli(*words)
                assert status == 0, (words, errors)
            elif program == "experiments/study.sh":
                assert (ROOT / f"experiments/studies/{words[0]}.toml").is_file()
            elif program not in NOT_RUN:  # a measurement that takes minutes or hours
                assert (ROOT / (words[0] if program == "python" else program)).is_file()


@pytest.mark.slow
@pytest.mark.usefixtures("briefly")
def test_the_calls_beside_those_of_stable_baselines3_run():
    page = (ROOT / "docs/guides/stable-baselines3.md").read_text()
    calls = re.findall(r"\| `([^`]*)` \|$", page, re.MULTILINE)
    env, harder = (her.make_env("FetchReach-v4") for _ in range(2))
    names = {"her": her, "env": env, "harder": harder, "observation": env.reset()[0]}
    for call in calls:
        exec(call, names)
    assert (len(calls), names["agent"].stage) == (10, 2)


@pytest.mark.process
def test_the_notebook_trains_films_and_exports(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = nbformat.read(ROOT / "docs/start/puck.ipynb", as_version=4)
    checks = "assert success_rate > 0.8\n"
    checks += "assert abs(actions - agent.predict(observation)).max() < 1e-5"
    notebook.cells.append(nbformat.v4.new_code_cell(checks))
    NotebookClient(notebook).execute()
    assert len(imageio.imread("puck.gif")) > 3


def test_the_reference_has_every_hook_and_its_example_runs():
    page = (ROOT / "docs/reference/plugins.md").read_text()
    assert [hook for hook in HOOKS if f"| `{hook}(" not in page] == []
    example = python_example("plugins.md").replace("=200", "=200, n_batches=2, n_test_rollouts=1")
    exec(example, {"__name__": "notebook"})
    (row,) = log_of(next(Path("runs").iterdir()))
    assert float(row["smoothness_weight"]) == pytest.approx((1.98 + 1.9602) / 2)
    assert float(row["smoothness_loss"]) > 0


@pytest.mark.process
def test_the_tutorial_runs_on_a_small_budget(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    page = (ROOT / "docs/start/tutorial.md").read_text()
    plugin, trial, study, command, figure = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    Path("travel.py").write_text(plugin)
    study = study.replace("1, 2, 3, 4", "1").replace("15_000", "100\nn_test_rollouts = 1")
    Path("travel.toml").write_text(study)
    for line in (trial.replace("500", "100 --n-test-rollouts 1"), command):
        assert cli(*shlex.split(line)[1:])[0] == 0
    exec(figure, space := {})
    assert len(space["axes"].get_legend().texts) == 2
    assert her.load_runs("runs/travel")["travel"].count() == 1
    assert Path("travel.png").exists()
    assert Path("runs/travel/report/steps.pdf").exists()
