"""A study's numbers, from logs that are small enough to work them out."""

import html
import json
import math
import re
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from written_runs import write_run

from her.analysis.measures import area
from her.study.file import read_study
from her.study.report import figures_of, markdown
from her.study.results import Results
from her.study.status import record_failure, status_of

STUDY = """
seeds = [1, 2, 3]
margin = 0.05
[base]
num_workers = 2
total_steps = 300
[conditions.sum]
[conditions."mean & 5%"]
grad_reduce = "mean"
"""
# The success at 100, 200 and 300 steps, in the order of the runs: sum and mean for each seed.
CURVES = [(0, 1, 0.8), (0, 0.6, 0.8), (0.2, 0.5, 1), (0.2, 0.2, 0.8), (0, 0.4, 0.4), (0, 0, 0)]
DIVERGED = "status 1: rank 0 of 1 failed: NaN or infinity in a gradient (critic_loss inf)."
NAMES = [r"$\lamda$", "cost $5 or $6", "_base", "=1+1", "[old]", "a|b", "基线", "*a* <b> -- &lt;"]


def results_of(curves, causes=None, text=STUDY):
    Path("s.toml").write_text(text)
    study = read_study(Path("s.toml"))
    for run, curve in zip(study.runs(Path("runs/s")), curves, strict=True):
        run.folder.parent.mkdir(parents=True, exist_ok=True)
        if cause := (causes or {}).get(run.number):
            run.failure_file.write_text(f"{cause}\n")
        if curve:
            write_run(run, curve)
    return Results.load(study, Path("runs/s"))


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("her.study.report.figures_of", lambda results: {})


def test_each_run_has_its_area_its_final_success_and_its_time_to_solve():
    runs = results_of(CURVES).runs
    assert list(runs["area"]) == pytest.approx([0.7, 0.5, 0.55, 0.35, 0.3, 0])
    assert list(runs["final"]) == [0.8, 0.8, 1, 0.8, 0.4, 0]
    assert list(runs["steps"]) == [200, math.inf, 300, math.inf, math.inf, math.inf]


def test_a_run_that_never_solves_the_task_counts_as_slowest():
    total, mean = results_of(CURVES).conditions.to_dict("records")
    assert [total[name] for name in ("solved", "steps", "updates", "seconds")] == [2, 300, 60, 21]
    assert (mean["solved"], mean["seeds"], mean["steps"]) == (0, 3, math.inf)


def test_differences_can_be_paired_by_seed():
    (row,) = results_of(CURVES, text=f"paired = true{STUDY}").differences.to_dict("records")
    # The gaps are -0.2, -0.2 and -0.3, with a standard error of 1/30; t is 4.303.
    expected = [-0.7 / 3 + side * 4.303 / 30 for side in (0, -1, 1)]
    assert [row["area"], row["area_low"], row["area_high"]] == pytest.approx(expected, abs=1e-4)
    assert (row["minus"], row["verdict"]) == ("sum", "lower")


def compared(first, second, keys=""):
    """The row for two conditions with these final success rates, the first minus the second."""
    text = STUDY.replace("[1, 2, 3]", str([*range(len(first))])).replace("margin = 0.05", keys)
    curves = [(0, 0, final) for pair in zip(second, first, strict=True) for final in pair]
    (row,) = results_of(curves, text=f"measure = 'final'{text}").differences.itertuples()
    return row


@pytest.mark.parametrize(("keys", "p"), [("", 1 / 3), ("paired = true", 1 / 2)])
def test_two_seeds_that_score_1_against_0_decide_nothing(keys, p):
    row = compared([1, 1], [0, 0], keys)
    assert (row.final, row.p, row.verdict) == (1, pytest.approx(p), "not decided")


@pytest.mark.parametrize("keys", ["", "paired = true"])
@pytest.mark.parametrize(
    ("gap", "verdict"),
    [(0, "no difference"), (0.03, "no difference"), (0.06, "higher"), (-0.06, "lower")],
)
def test_a_difference_within_the_margin_counts_as_none(gap, verdict, keys):
    finals = [0.9, 0.91, 0.89, 0.9, 0.92, 0.9]
    assert compared([one + gap for one in finals[::-1]], finals, keys).verdict == verdict


def test_finding_no_difference_does_not_show_equality():
    assert compared([1, 1, 1, 0, 1, 1], [1, 0, 1, 1, 1, 1]).verdict == "not decided"


@pytest.mark.parametrize(("keys", "factor"), [("", 2), ("correction = 'none'", 1)])
def test_comparisons_are_corrected_by_default(keys, factor):
    text = f"{keys}{STUDY.replace('[1, 2, 3]', '[1, 2, 3, 4]')}[conditions.third]\ngamma = 0.5"
    differences = results_of([(0, 0, 0), (1, 1, 1), (0, 0, 0)] * 4, text=text).differences
    assert list(differences["p"]) == pytest.approx([factor * 2 / 70, 1])
    assert list(differences["p_within_margin"]) == pytest.approx([1, factor * 2 / 70])


def test_a_budget_ends_every_measure_and_later_tests_count_for_nothing():
    runs = results_of(CURVES, text=f"budget = {{ steps = 250 }}{STUDY}").runs[::2]
    assert list(runs["final"]) == pytest.approx([0.9, 0.75, 0.4])
    assert list(runs["solved"]) == [1, 0, 0]
    assert list(runs["time"]) == [0.8, 1, 1]
    assert runs["area"][0] == pytest.approx((100 * 0.5 + 50 * 0.95) / 150)
    by_updates = results_of(CURVES, text=f"budget = {{ updates = 50 }}{STUDY}").runs[::2]
    pd.testing.assert_frame_equal(by_updates, runs)


def test_under_a_budget_of_updates_the_area_decides_by_updates():
    results = results_of(CURVES, text=f"paired = true\nbudget = {{ updates = 60 }}{STUDY}")
    # With four times the steps an update, no step count has tests of both conditions.
    logs = results.logs.copy()
    logs.loc[logs["condition"] != "sum", "env_steps"] *= 4
    logs["success_rate"] = (logs["condition"] == "sum") * (0.5 + logs["seed"] / 100)
    apart = Results(results.study, results.statuses, logs)
    (row,) = apart.differences.itertuples()
    assert math.isnan(row.area)
    assert "has no env_steps in common; FetchReach-v4 from 20 to 60 updates" in markdown(apart)
    assert (row.area_by_updates, row.verdict) == (pytest.approx(-0.52), "lower")


@pytest.mark.parametrize("updates", [19, 61])
def test_a_budget_outside_the_logs_is_refused(refusal, updates):
    results_of(CURVES, text=f"budget = {{ updates = {updates} }}{STUDY}")
    assert "which go from 20 to 60" in refusal("study", "s.toml", "--report-only")


def test_counts_are_compared_exactly_on_any_seeds_and_corrected(cli, no_figures):
    text = """
    measure = "solved"
    seeds = [1, 2, 3, 4, 5]
    [base]
    total_steps = 100
    [conditions]
    flat = {}
    good = { seeds = [6, 7, 8, 9, 10] }
    same = { seeds = [11, 12, 13, 14, 15] }
    """
    results = results_of([(0.1,)] * 5 + [(1,)] * 5 + [(0.2,)] * 5, text=text)
    good, same = results.differences.to_dict("records")
    # 2 of the 252 ways to split 10 runs are as extreme, and there are 2 comparisons.
    assert (good["p"], good["verdict"]) == (pytest.approx(2 * 2 / 252), "higher")
    assert (same["p"], same["verdict"]) == (1, "not decided")
    out = cli("study", "s.toml", "--report-only")[1]
    assert re.search(r"5 of 5 \[0.4[78]\d, 1.000]", out)
    assert "Fisher's exact test, with Holm's" in out


def test_a_suite_has_a_level_and_a_panel_for_each_task_and_a_mean_over_them(cli, no_figures):
    text = """
    seeds = [1, 2]
    measure = "time"
    compare = [["other", "plain"]]
    [tasks]
    easy = { total_steps = 100 }
    hard = { env_name = "FetchPush-v4", total_steps = 200, level = 0.5 }
    [conditions]
    plain = {}
    other = { gamma = 0.5, tasks = ["hard"] }
    [figure]
    labels = { plain = "ours" }
    """
    results = results_of([(1,), (0.5, 0.6), (0, 0), (0.8,), (0, 0.1), (0, 0)], text=text)
    assert list(results.conditions["solved"]) == [1, 1, 0]
    assert results.study.comparisons == (("other, hard", "plain, hard"),)
    assert results.differences["time"][0] == 1 - (0.5 + 1) / 2
    (row,) = results.overall.to_dict("records")
    assert (row["tasks"], row["final"]) == ("easy, hard", pytest.approx((0.6 + 0.8) / 2))
    figure = figures_of(results)["steps"]
    assert [axes.get_title() for axes in figure.axes] == ["easy", "hard"]
    assert figure.legends[0].get_texts()[0].get_text() == "ours (2 runs)"
    assert "90% success on easy, 50% success on hard" in cli("study", "s.toml", "--report-only")[1]


@pytest.mark.slow
def test_a_dry_run_says_what_the_seeds_can_show(cli, refusal):
    results_of(CURVES)
    for seeds, shown in ((3, "nothing: add seeds"), (20, "0.21 (standard deviation 0.23)")):
        text = STUDY.replace("[1, 2, 3]", str([*range(seeds)]))
        Path("new.toml").write_text(text)
        assert shown in cli("study", "new.toml", "--dry-run", "--pilot", "runs/s")[1]
    assert "With --pilot" in cli("study", "new.toml", "--dry-run")[1]
    assert re.search(r"3 and 3 +\| 6 +\| nothing", cli("study", "s.toml", "--dry-run")[1])
    Path("new.toml").write_text(STUDY.replace("[base]", "[base]\nenv_name = 'FetchPush-v4'"))
    assert "no evaluated run on FetchPush" in refusal(
        "study", "new.toml", "--dry-run", "--pilot", "runs/s"
    )


def test_an_area_interpolates_to_the_ends_of_the_range():
    log = pd.DataFrame({"x": [0, 10, 20], "success_rate": [0, 1, 1]})
    assert area(log, "x", 5, 15) == pytest.approx((0.75 + 1) / 2)


def test_a_failed_run_counts_as_no_success_and_an_unfinished_one_waits(cli, no_figures):
    results = results_of([*CURVES[:2], (1, 1), (1,), (), ()], {2: DIVERGED, 4: DIVERGED})
    assert list(results.runs["status"][2:]) == ["failed", "unfinished", "failed", "not started"]
    assert list(results.runs["area"]) == pytest.approx(
        [0.7, 0.5, 0.5, math.nan, 0, math.nan], nan_ok=True
    )
    assert list(results.conditions["seeds"]) == [3, 1]
    status, out, _ = cli("study", "s.toml", "--report-only")
    assert status == 0
    assert "4 of 6 runs are not done" in out
    assert out.count("NaN or infinity in a gradient") == 2


def test_the_report_comes_as_markdown_csv_latex_png_and_pdf_and_keeps_nothing_stale(cli):
    results_of(CURVES, text=f"paired = true{STUDY}")
    assert cli("study", "s.toml")[0] == 0
    report = Path("runs/s/report")
    assert "-0.233 [-0.377, -0.090]" in (report / "report.md").read_text()
    assert r"mean \& 5\%" in (report / "conditions.tex").read_text()
    assert list(pd.read_csv(report / "conditions.csv")["steps"]) == [300, math.inf]
    assert (report / "updates.png").read_bytes().startswith(b"\x89PNG")
    assert b"/Type3" not in (report / "steps.pdf").read_bytes()

    assert (report / "differences.csv").exists()

    (report / "notes.csv").write_text("mine")
    Path("s.toml").write_text(STUDY.replace("[1, 2, 3]", "[4]"))
    assert cli("study", "s.toml", "--report-only")[0] == 0
    left = {path.name for path in report.iterdir()}
    assert left == {".lock", "report.md", "notes.csv"}


def test_a_comparison_that_is_dropped_leaves_the_report(cli, no_figures):
    for text, expected in ((STUDY, 2), (f"compare = []{STUDY}", 0)):
        results_of(CURVES, text=text)
        assert cli("study", "s.toml", "--report-only")[0] == 0
        assert len(list(Path("runs/s/report").glob("differences.*"))) == expected


@pytest.mark.parametrize(
    ("cause", "status", "shown", "has_error"),
    [
        (DIVERGED, "failed", "NaN", True),
        ("status 9: rank 1 of 2 failed: NonFiniteError: NaN or infinity.", "failed", "NaN", True),
        ("status -9: epoch 1/3  success 1.000", "unfinished", "killed by SIGKILL", False),
        ("status 137: ----------", "unfinished", "as when memory runs out", False),
        ("status 1: rank 0 of 1 failed: It is stuck in step.", "unfinished", "stuck", True),
        ("status 1: MemoryError", "unfinished", "MemoryError", True),
        ("status 1: rank 1 of 2 failed: ValueError: NaN or infinity", "unfinished", "Value", True),
        ("status 2: error: NaN or infinity in the first observation", "unfinished", "first", True),
    ],
)
def test_only_divergence_counts_in_what_earlier_releases_stored(cause, status, shown, has_error):
    results = results_of([*CURVES[:5], (1,)], {5: cause})
    last = results.runs.iloc[5]
    assert (last["status"], shown in last["cause"]) == (status, True)
    assert list(results.conditions["seeds"]) == [3, 3 if status == "failed" else 2]
    assert status_of(results.study.runs(Path("runs/s"))[5]).has_error == has_error


@pytest.mark.parametrize(
    ("status", "output", "state", "cause"),
    [
        (
            3,
            "rank 1 of 2 failed: It is NaN.\nAbort(3)\n",
            "failed",
            "rank 1 of 2 failed: It is NaN.",
        ),
        (1, "rank 0 of 1 failed: NaN or infinity", "unfinished", "rank 0 of 1 failed: NaN or inf"),
        (-11, "", "unfinished", "It printed nothing."),
        (-15, "epoch 1/3", "unfinished", "killed by SIGTERM"),
    ],
)
def test_the_exit_status_tells_whether_a_run_diverged(status, output, state, cause):
    run = results_of([*CURVES[:5], (1,)]).study.runs(Path("runs/s"))[5]
    record_failure(run, status, output)
    assert json.loads(run.failure_file.read_text())["exit_status"] == status
    assert (status_of(run).state, status_of(run).cause.startswith(cause)) == (state, True)


@pytest.mark.slow
def test_names_come_out_as_typed_in_every_format(cli):
    conditions = "\n".join(f"{json.dumps(name)} = {{}}" for name in NAMES)
    text = f"seeds = [1]\n[base]\ntotal_steps = 100\n[conditions]\n{conditions}"
    results = results_of([(1,)] * len(NAMES), text=text)
    Path("s.toml").rename("_s_.toml")
    status, out, _ = cli("study", "_s_.toml", "--report-only", "-o", "runs/s")
    assert status == 0
    assert all(f"| {name} " in out for name in NAMES)

    report = Path("runs/s/report")
    page = MarkdownIt().enable("table").render((report / "report.md").read_text())
    first_cells = re.findall(r"<tr>\n<td>([^<]*)</td>", page)
    assert list(map(html.unescape, first_cells)) == [*NAMES, *NAMES[1:]]
    assert "<h1>_s_</h1>" in page

    in_csv = list(pd.read_csv(report / "conditions.csv")["condition"])
    assert in_csv == ["'=1+1" if name == "=1+1" else name for name in NAMES]

    rows = (report / "conditions.tex").read_text().splitlines()[4:-2]
    assert [row.partition(" & ")[0].strip() for row in rows] == [
        r"\$\textbackslash{}lamda\$",
        r"cost \$5 or \$6",
        r"\_base",
        "=1+1",
        "{[}old]",
        r"a\textbar{}b",
        "基线",
        r"{*}a{*} \textless{}b\textgreater{} -{}- \&lt;",
    ]

    legend = figures_of(results)["steps"].legends[0].get_texts()
    assert [text.get_text() for text in legend] == [f"{name} (1 run)" for name in NAMES]
    assert not any(text.get_parse_math() for text in legend)
