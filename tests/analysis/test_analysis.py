"""Loading logs, grouping seeds, and plots."""

import itertools
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from support import ROOT, run

import her
from her.analysis import labels
from her.store.manifest import write_manifest

HEADER = "epoch,env_steps,episodes,updates,success_rate,wall_time,replica_hash\n"
LOG = HEADER + "1,5000,100,2000,0.25,1.125,h1e5\n2,10000,200,4000,0.5,2.5,h002\n"


def make_run(folder, log=LOG, **settings):
    Path(folder).mkdir(parents=True)
    write_manifest(Path(folder), her.Config(**{"num_workers": 1, **settings}), {"ranks": 1})
    Path(folder, "progress.csv").write_bytes(log if isinstance(log, bytes) else log.encode())
    return folder


def labels_of(axes):
    legend = axes.get_legend() or axes.figure.legends[0]
    return [text.get_text() for text in legend.get_texts()]


def drawn(table, **options):
    """The x of the one line, its y, and the lower and the upper edge of its band."""
    table = pd.DataFrame(table).assign(env_name="task", seed=0)
    axes = her.plot_runs(table, "x", "y", ax=Figure().add_subplot(), **options)
    band = pd.DataFrame(axes.collections[0].get_paths()[0].vertices).groupby(0)[1]
    return np.array([*axes.lines[0].get_data(), band.min(), band.max()])


def with_column(name, *cells):
    return "".join(map("{},{}\n".format, LOG.splitlines(), [name, *cells]))


def test_runs_load_as_one_table_with_their_settings(finished_run):
    make_run("study/a/1", seed=1)
    make_run("study/b/2", seed=2, hidden_sizes=(4, 4))
    table = her.load_runs(["study", "study/a/1", finished_run])
    assert list(table["run"]) == [*["study/a/1"] * 2, *["study/b/2"] * 2, *[str(finished_run)] * 2]
    assert list(table["seed"]) == [1, 1, 2, 2, 123, 123]
    assert list(table["env_steps"]) == [5000, 10000, 5000, 10000, 180, 360]
    assert table["hidden_sizes"][2] == (4, 4)


@pytest.mark.parametrize(
    "saved",
    [
        LOG.replace("\n", "\r\n").encode("utf-8-sig"),
        LOG.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + LOG.replace(",", ";").replace(".", ","),
        "My run\n\n" + LOG.replace("\n", ",,\n") + ",,,,,,,,\n\n",
        re.sub(r"[^,\n]+", r'"\g<0>"', LOG),
        LOG.replace("0.25", "25%").replace("10000", "1.00E+04").replace("env_steps", "Env Steps"),
        HEADER + "".join(reversed(LOG.splitlines(keepends=True)[1:])),
    ],
    ids=["bom", "unicode text", "semicolons", "title", "quotes", "formatted", "sorted"],
)
def test_a_log_that_went_through_a_spreadsheet_gives_the_same_table(saved):
    clean, other = (her.load_runs(make_run(name, log)) for name, log in (("a", LOG), ("b", saved)))
    pd.testing.assert_frame_equal(clean.drop(columns="run"), other.drop(columns="run"))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (LOG.replace("5000", "5.000"), "line 2: env_steps is '5.000', which could have a decimal"),
        (LOG.replace("10000", '"10,000"'), "line 3: env_steps is '10,000'"),
        (LOG.replace("0.25", "25"), "not between 0 and 1"),
        (LOG.replace("0.5", "#REF!"), "not a plain number"),
        (LOG[:-15], "line 3: wall_time is ''"),
        (LOG.replace("2,10000", "1,10000"), "line 3: epoch is '1', which is there twice"),
        (LOG.replace("updates", "score"), "has no column updates"),
        ("a,b\n1,2\n", "not a log of her"),
        (HEADER, "No run has finished an epoch"),
    ],
)
def test_an_ambiguous_or_broken_log_is_refused_with_its_cause(refusal, saved, message):
    assert message in refusal("plot", make_run("run", saved), "-o", "curve.png")


def test_a_column_of_remarks_is_kept_as_text():
    table = her.load_runs(make_run("run", with_column("remarks", "2nd try", "")))
    assert list(table["remarks"]) == ["2nd try", ""]
    assert list(table["replica_hash"]) == ["h1e5", "h002"]


@pytest.mark.parametrize(("band", "half_width"), [("error", 0.1 / 3**0.5), ("range", 0.1)])
def test_the_band_is_the_standard_error_or_the_range(band, half_width):
    runs = pd.DataFrame(
        {"run": [*"aabbcc"], "x": [0, 2, 0, 4, 0, 2], "y": [0.0, 0.1, 0.0, 0.4, 0.0, 0.3]}
    )
    curve = drawn(runs, band=band)
    # At x = 2 the runs have 0.1, 0.2 (interpolated) and 0.3.
    expected = [[0, 2], [0, 0.2], [0, 0.2 - half_width], [0, 0.2 + half_width]]
    np.testing.assert_allclose(curve, expected, atol=1e-9)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_band_stays_within_0_and_1_where_seeds_take_off_or_stay_flat(count):
    took_off = np.random.default_rng(count).integers(0, 2, (count, 200))
    *_, low, high = drawn(
        pd.DataFrame(took_off).stack().rename_axis(["run", "x"]).reset_index(name="y")
    )
    assert (low.min(), high.max()) == pytest.approx((0, 1), abs=1e-12)


def test_seeds_of_one_setting_share_a_line_and_the_legend_names_the_band():
    for seed in range(3):
        make_run(f"runs/sum{seed}", seed=seed, n_epochs=seed + 1)
    make_run("runs/mean", grad_reduce="mean")
    make_run("runs/push", env_name="FetchPush-v4")
    figure = her.plot_runs(her.load_runs("runs"))
    pyplot.close(figure)
    push, reach = figure.axes
    lines = ["1 run", "grad_reduce=mean (1 run)", "grad_reduce=sum (3 runs)"]
    assert (labels_of(reach), reach.get_legend(), len(figure.legends)) == (lines, None, 1)
    assert "standard error" in figure.legends[0].get_title().get_text()
    assert (push.get_title(), len(push.lines)) == ("FetchPush-v4", 1)


def test_a_condition_is_named_by_its_study_or_else_by_its_settings():
    make_run("study/sum/seed1", seed=1)
    make_run("study/sum_again/seed2", seed=2)
    Path("study/sum_again/condition.txt").write_text("sum, again\n")
    make_run("loose/a", gamma=0.5)
    make_run("loose/b", gamma=0.6)
    table = her.load_runs(["study", "loose"])
    assert list(table["condition"][::2]) == ["sum", "sum, again", "gamma=0.5", "gamma=0.6"]
    assert len(her.plot_runs(table, ax=Figure().add_subplot()).lines) == 4


def test_runs_of_other_settings_never_share_a_line_whatever_their_condition():
    tables = [her.load_runs(make_run(f"{gamma}", gamma=gamma)) for gamma in (0.5, 0.6)]
    axes = her.plot_runs(pd.concat(tables).assign(condition="mine"), ax=Figure().add_subplot())
    assert labels_of(axes) == ["mine, gamma=0.5 (1 run)", "mine, gamma=0.6 (1 run)"]


def test_a_figure_takes_labels_an_order_colours_and_smoothing_for_all_its_panels():
    for task, names in (("FetchPush-v4", "ab"), ("FetchReach-v4", "bc")):
        for name, seed in itertools.product(names, range(len(task) - 10)):
            make_run(f"runs/{task}/{name}/seed{seed}", env_name=task, seed=seed)
    options = {"labels": {"b": "ours"}, "order": ["c", "b"], "colors": {"a": "teal"}}
    figure = her.plot_runs(her.load_runs("runs"), smooth=3, band="none", each_run=False, **options)
    pyplot.close(figure)
    push, reach = figure.axes
    assert labels_of(push) == ["c (3 runs)", "ours (2 to 3 runs)", "a (2 runs)"]
    assert [line.get_color() for line in push.lines + reach.lines] == ["C1", "teal", "C0", "C1"]
    assert (list(push.lines[0].get_ydata()), len(push.collections)) == ([0.375, 0.375], 0)
    assert figure.legends[0].get_title().get_text() == "line: mean; smoothed over 3 epochs"


def test_a_file_has_the_size_that_was_asked_for(cli):
    flags = ["--size", 3.5, 2.5, "--label", "a", "ours", "--color", "a", "red", "--no-caption"]
    assert cli("plot", make_run("a/seed1"), "-o", "a.svg", *flags)[0] == 0
    drawn = Path("a.svg").read_text()
    assert all(part in drawn for part in ('width="252pt" height="180pt"', "ours", "#ff0000"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--label c ours", "no condition 'c'. It has 'a', 'b'"),
        ("--label a b", "have the label 'b'"),
        ("--color a reed", "'reed' is not a colour"),
        ("--size 3 400", "from 1 to 100 inches"),
        ("--smooth 0.9", "a number of epochs"),
        ("--band t", "error, range or none"),
    ],
)
def test_a_wrong_look_is_refused(refusal, flags, message):
    runs = make_run("a/seed1"), make_run("b/seed1")
    assert message in refusal("plot", *runs, "-o", "a.png", *flags.split())


@pytest.mark.parametrize(
    ("x", "name", "start"),
    [
        ("steps", "a.png", b"\x89PNG"),
        ("updates", "new/a.pdf", b"%PDF"),
        ("time", "a.svg", b"<?xml"),
    ],
)
def test_plot_writes_the_file(cli, x, name, start):
    assert cli("plot", make_run("run"), "-x", x, "-o", name)[0] == 0
    assert Path(name).read_bytes().startswith(start)


def test_plot_refuses_what_it_cannot_draw(refusal):
    Path("empty").mkdir()
    assert "no run in empty" in refusal("plot", "empty", "-o", "a.png")
    assert "must end in" in refusal("plot", make_run("run"), "-o", "curve.csv")
    assert "mean success_rate?" in refusal("plot", "run", "-y", "success", "-o", "a.png")


def test_runs_are_drawn_on_the_callers_axes_beside_what_is_there():
    reach = her.load_runs(make_run("reach"))
    both = her.load_runs(["reach", make_run("push", env_name="FetchPush-v4")])
    one, *two = Figure().subplots(3)
    one.axhline(0.9, label="paper")
    assert her.plot_runs(reach, x="time", ax=one) is one
    her.plot_runs(both, x="updates", ax=one)
    tasks = [f"env_name=Fetch{name}-v4 (1 run)" for name in ("Push", "Reach")]
    assert labels_of(one) == [*tasks, "paper", "1 run"]
    assert [list(line.get_xdata()) for line in one.lines[1:3]] == [[1.125, 2.5], [2000, 4000]]
    assert len({line.get_color() for line in one.lines}) == 4
    assert one.get_xlim()[1] >= 4000

    her.plot_runs(both, ax=two)
    assert [axes.get_title() for axes in two] == ["FetchPush-v4", "FetchReach-v4"]
    for table, ax in ((both, "left"), (both[:0], one), ("reach", one)):
        with pytest.raises(her.InputError):
            her.plot_runs(table, ax=ax)


def test_a_column_is_drawn_for_the_runs_and_epochs_that_have_it():
    make_run("runs/a", with_column("learning_rate", 0.002, 0.001), gamma=0.5)
    make_run("runs/b", with_column("learning_rate", "nan", 0.003), gamma=0.6)
    make_run("runs/c", gamma=0.6, seed=2)
    make_run("runs/d", gamma=0.7)
    axes = her.plot_runs(her.load_runs("runs"), y="learning_rate", ax=Figure().add_subplot())
    assert labels_of(axes) == ["gamma=0.5 (1 run)", "gamma=0.6 (1 run)"]
    assert [list(line.get_ydata()) for line in axes.lines] == [[0.002, 0.001], [0.003]]
    assert axes.get_ylim()[1] < 0.01


def test_lines_are_in_the_order_of_their_values_of_any_type():
    for number, limit in enumerate(["auto", 100, 20]):
        make_run(f"runs/{number}", clip_return=limit)
    axes = her.plot_runs(her.load_runs("runs"), ax=Figure().add_subplot())
    assert labels_of(axes) == [f"clip_return={one} (1 run)" for one in (20.0, 100.0, "auto")]


def test_runs_that_differ_in_many_settings_are_labelled_by_their_folders():
    make_run("runs/plain/1")
    make_run("runs/other/1", gamma=0.5, polyak=0.5, n_batches=1, hidden_sizes=(4,))
    make_run("runs/other/2", gamma=0.5, polyak=0.5, n_batches=1, hidden_sizes=(4,), seed=2)
    assert set(labels.conditions(her.load_runs("runs"))) == {"1", "other"}


def test_plugins_are_labelled_by_their_names():
    table = pd.DataFrame({"run": [*"xyz"], "seed": 1, "plugins": [(), ("a:A", "b:B"), ("c:B",)]})
    assert list(labels.conditions(table)) == ["plugins=none", "plugins=a:A+b:B", "plugins=c:B"]


def test_many_runs_that_test_at_different_times_share_a_bounded_grid():
    times = np.random.default_rng(0).uniform(0, 1, (100, 100)).cumsum(axis=1).ravel()
    runs = pd.DataFrame({"run": np.repeat(range(100), 100), "x": times, "y": 2 * times})
    x, mean, *_ = drawn(runs)
    assert len(x) == 2000
    np.testing.assert_allclose(mean, 2 * x)


@pytest.mark.filterwarnings("error")
def test_text_is_no_formula_and_takes_a_font_that_has_it(cli):
    # Of matplotlib's own fonts, only STIX has the circled letter.
    for name in ("Ⓐ", "b"):
        log = with_column(r"$\y$", 1, 2)
        make_run(f"runs/{name}", log, env_name=r"$\task$", env_kwargs={r"$\lamda$": name})
    for file in ("a.png", "a.pdf"):
        status, _, err = cli("plot", "runs", "-y", r"$\y$", "-o", file)
        assert (status, err) == (0, "")


def test_a_run_without_evaluation_loads_and_the_plot_names_what_it_has(cli, refusal):
    make_run("run", LOG.replace("success_rate", "train_success_rate"))
    assert list(her.load_runs("run")["train_success_rate"]) == [0.25, 0.5]
    message = refusal("plot", "run", "-o", "a.png")
    assert "'success_rate'" in message
    assert "-y train_success_rate" in message
    assert cli("plot", "run", "-y", "train_success_rate", "-o", "a.png")[0] == 0


def test_reading_logs_imports_no_torch():
    code = "import her, sys; her.load_runs(sys.argv[1]); assert 'torch' not in sys.modules"
    done = run([sys.executable, "-c", code, ROOT / "experiments/results/fast/slide"])
    assert done.returncode == 0, done.stderr


def test_of_several_epochs_at_the_same_steps_the_last_is_drawn_and_gaps_are_skipped():
    log = "epoch,env_steps,episodes,updates,success_rate,train_success_rate,wall_time\n"
    log += "1,500,5,10,0.1,0.2,1\n2,500,5,20,0.4,,2\n3,1000,9,30,0.5,0.6,3\n4,1000,9,40,0.9,,4\n"
    table = her.load_runs(make_run("run", log))
    assert list(table["train_success_rate"].isna()) == [False, True, False, True]

    def line(table, *axes):
        return her.plot_runs(table, *axes, ax=Figure().add_subplot()).lines[0].get_xydata().tolist()

    assert line(table) == line(table[::-1]) == [[500, 0.4], [1000, 0.9]]
    assert line(table, "updates") == [[10, 0.1], [20, 0.4], [30, 0.5], [40, 0.9]]
    assert line(table, "steps", "train_success_rate") == [[500, 0.2], [1000, 0.6]]
    assert line(table, "epoch") == [[1, 0.1], [2, 0.4], [3, 0.5], [4, 0.9]]
