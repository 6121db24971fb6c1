"""Study files, and running them as real processes."""

import json
import signal
from pathlib import Path

import pandas as pd
import pytest
from support import (
    HER,
    ROOT,
    TINY,
    files_of,
    finish,
    log_of,
    run,
    start,
    timeless_log,
    tiny,
    wait_until,
)

import her
from her.base.files import try_lock
from her.study.file import read_study

BASE = "[base]\nnum_workers = 2\n"
STUDY = [*HER, "study", "s.toml"]


def write_study(rest="", seeds=(1,), **changes):
    base = {**TINY, "num_workers": 2, "exact": True, **changes}
    lines = [f"{name} = {json.dumps(value)}" for name, value in base.items()]
    Path("s.toml").write_text("\n".join([f"seeds = {list(seeds)}", "[base]", *lines, rest]))


def test_conditions_and_grid_multiply_and_compare_within_a_panel():
    Path("s.toml").write_text(
        'seeds = [7, 8]\npanels = ["num-workers"]\n[base]\npreset = "tuned"\ngamma = 0.5\n'
        "[conditions]\na = {}\nb = { Gamma = 0.6, ranks = 2 }\n[grid]\nnum-workers = [2, 4]"
    )
    study = read_study(Path("s.toml"))
    assert [(c.name, c.config.gamma, c.config.num_workers, c.ranks) for c in study.conditions] == [
        ("a, num_workers=2", 0.5, 2, 1),
        ("a, num_workers=4", 0.5, 4, 1),
        ("b, num_workers=2", 0.6, 2, 2),
        ("b, num_workers=4", 0.6, 4, 2),
    ]
    assert study.comparisons == tuple(
        (f"b, num_workers={n}", f"a, num_workers={n}") for n in (2, 4)
    )
    last = study.runs(Path("out"))[7]
    assert (last.folder, last.config.seed) == (Path("out/b_num_workers=4/seed8"), 8)
    assert last.config.layer_norm


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds = [1]", "state num_workers"),
        (f"seeds = 5\n{BASE}", "seeds = [1, 2, 3]"),
        (f"seeds = [1, 1]\n{BASE}", "different seeds"),
        (f"{BASE}seeds = [1]\nmargin = 0.1", "above the first table"),
        ("seeds = [1]\nnum_workers = 2", "Put it under [base]"),
        (f"seeds = [1]\nmargn = 0.1\n{BASE}", "Did you mean margin?"),
        (f"seeds = [1]\nmargin = 5\n{BASE}", "from 0 to 1"),
        (f"seeds = [1]\n{BASE}seed = 3", "which the study sets"),
        (f"seeds = [1]\n{BASE}ranks = 3", "from 1 to its 2 worker(s)"),
        (f"seeds = [1]\n{BASE}[grid]\ngamma = 0.5", "needs a list"),
        (f"seeds = [1]\n{BASE}[grid]\ngamma = [0.5, 2]", "'gamma=2': --gamma must be"),
        (f"seeds = [1]\n{BASE}[conditions]\na.gamma = 0.5\n[grid]\ngamma = [0.1]", "both set"),
        (f"seeds = [1]\n{BASE}[conditions]\na = {{}}\nA = {{}}", "no folder of its own"),
        (f'seeds = [1]\n{BASE}[conditions.".."]', "no folder of its own"),
        (f'seeds = [1]\ncompare = [["sum", "men"]]\n{BASE}[conditions.sum]', "no condition 'men'"),
        (f'seeds = [1]\n{BASE}env_name = "FetchPsh-v4"', "Did you mean FetchPush-v4?"),
    ],
)
def test_a_wrong_study_is_refused_before_any_file_is_written(refusal, text, message):
    Path("s.toml").write_text(text)
    assert message in refusal("study", "s.toml")
    assert not Path("runs").exists()


def test_a_dry_run_lists_the_runs_and_their_cost_and_writes_nothing(cli, refusal):
    write_study("[grid]\nepisodes_per_worker = [1, 5]", seeds=(1, 2))
    status, out, _ = cli("study", "s.toml", "--dry-run")
    last = out.splitlines()[5].split()
    assert (status, last[:6]) == (0, ["3", "episodes_per_worker=5", "2", "1", "900", "24"])
    assert "core-hours" in out
    assert "from 0 to 3" in refusal("study", "s.toml", "--only", 4)
    assert not Path("runs").exists()


def test_a_study_runs_on_the_ranks_asked_for_reports_failure_and_skips_what_is_done(mpi, refusal):
    diverging = "{ optimizer = 'sgd', lr_critic = 1e30 }"
    write_study(f"[conditions]\nspread = {{ ranks = 2 }}\nbroken = {diverging}")
    variables = {**mpi.variables, "PATH": f"{mpi.mpirun.parent}:/usr/bin:/bin"}
    done = run(STUDY, variables)
    assert done.returncode == 1, done.stderr
    manifest = json.loads(Path("runs/s/spread/seed1/config.json").read_text())
    assert (manifest["ranks"], manifest["mpi_library"][:5]) == (2, mpi.name[:5])
    alone = her.train(tiny(num_workers=2, exact=True, seed=1))
    assert timeless_log("runs/s/spread/seed1") == timeless_log(alone)
    runs = pd.read_csv("runs/s/report/runs.csv")
    assert list(runs["status"]) == ["done", "failed"]
    assert "NaN or infinity" in runs["cause"][1]

    before = files_of("runs/s/spread")
    write_study("[conditions]\nspread = { ranks = 2, gamma = 0.5 }")
    assert "--gamma 0.98 to 0.5" in refusal("study", "s.toml")
    assert files_of("runs/s/spread") == before


def test_a_study_that_is_cut_goes_on_to_the_same_result():
    write_study(n_epochs=40)
    folder = Path("runs/s/base/seed1")
    assert run([*STUDY, "--max-minutes", "1e-9"]).returncode == 75
    process = start(STUDY)
    wait_until((folder / "progress.csv").exists)
    process.send_signal(signal.SIGINT)
    assert finish(process).returncode == 75
    assert len(log_of(folder)) < 40
    assert run(STUDY).returncode == 0
    unbroken = her.train(tiny(num_workers=2, exact=True, seed=1, n_epochs=40))
    assert timeless_log(folder) == timeless_log(unbroken)


def test_jobs_of_an_array_run_at_once_and_the_last_one_reports(cli):
    write_study(seeds=(1, 2))
    Path("runs/s/base").mkdir(parents=True)
    with Path("runs/s/base/seed1.log").open("ab") as held:
        assert try_lock(held)
        status, out, _ = cli("study", "s.toml", "--only", 0)
    assert (status, "left to another job" in out) == (75, True)
    assert not Path("runs/s/report").exists()
    jobs = [start([*STUDY, "--only", number]) for number in (0, 1)]
    assert [finish(job).returncode for job in jobs] == [0, 0]
    assert list(pd.read_csv("runs/s/report/conditions.csv")["seeds"]) == [2]


def test_a_condition_may_have_fewer_seeds():
    runs = read_study(ROOT / "experiments/studies/sum_vs_mean.toml").runs(Path())
    assert [one.seed for one in runs if one.condition.name == "mean-linear"] == [1, 2, 3, 4, 5]
    assert len(runs) == 25


def test_the_study_file_in_the_docs_is_valid():
    page = (ROOT / "docs/studies.md").read_text()
    Path("s.toml").write_text(page.partition("```toml")[2].partition("```")[0])
    assert len(read_study(Path("s.toml")).runs(Path())) == 20
