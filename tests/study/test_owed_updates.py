"""Logs of a batch of environments, which takes its steps long before their updates."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from her.store.manifest import write_manifest
from her.study.file import read_study
from her.study.report import figures_of
from her.study.results import Results
from her.study.status import record_failure, status_of

# The budget takes 8 cycles of 10 updates, in 4 epochs.
STUDY = """
seeds = [1]
[base]
total_steps = 750
steps_per_cycle = 100
n_cycles = 2
n_batches = 10
"""
# Each row has its steps, its updates and its success.
AT_ONCE = [(800, 20, 0.1), (800, 40, 0.95), (800, 60, 0.5), (800, 80, 0.7)]
IN_TWO_ROUNDS = [(400, 20, 0.0), (400, 40, 0.2), (800, 60, 0.9), (800, 80, 0.6)]


def written(rows, text=STUDY, written_format=4, **settled):
    Path("s.toml").write_text(text)
    study = read_study(Path("s.toml"))
    (run,) = study.runs(Path("runs/s"))
    run.folder.mkdir(parents=True, exist_ok=True)
    facts = {"format": written_format, "requested": dict.fromkeys(settled, "auto")}
    write_manifest(run.folder, replace(run.config, **settled), facts)
    assert json.loads((run.folder / "config.json").read_text())["format"] == written_format
    lines = ["epoch,env_steps,episodes,updates,success_rate,goal_moved_rate,wall_time"]
    for epoch, (steps, updates, success) in enumerate(rows, start=1):
        lines.append(f"{epoch},{steps},1,{updates},{success},{'1' * (epoch == 1)},{epoch}")
    (run.folder / "progress.csv").write_text("\n".join(lines))
    return study, run


def measures_of(rows, keys=""):
    study, _ = written(rows, keys + STUDY)
    return Results.load(study, Path("runs/s")).runs.iloc[0]


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_a_run_is_unfinished_while_updates_are_owed(count):
    status = status_of(written(AT_ONCE[:count])[1])
    assert status.state == ("done" if count == 4 else "unfinished")
    assert (status.fraction_done, len(status.log)) == (count / 4, count)


def test_the_derived_steps_of_a_cycle_decide():
    text = STUDY.replace("steps_per_cycle = 100", "steps_per_cycle = 'auto'")
    assert status_of(written(AT_ONCE[:3], text, steps_per_cycle=100)[1]).state == "unfinished"
    assert status_of(written(AT_ONCE[:3], text, steps_per_cycle=125)[1]).state == "done"


def test_an_older_run_that_has_taken_its_steps_stays_done():
    status = status_of(written(AT_ONCE[:1], written_format=3)[1])
    assert (status.state, len(status.log)) == ("done", 1)


def test_a_lower_budget_counts_the_rows_up_to_its_own_cycles():
    status = status_of(written(AT_ONCE, STUDY.replace("750", "400"))[1])
    assert (status.state, list(status.log["updates"])) == ("done", [20, 40])


def test_an_epoch_that_an_earlier_budget_cut_short_counts_its_own_cycles():
    rows = [(800, updates, 0) for updates in (10, 30, 50, 70, 80)]
    assert status_of(written(rows[:4])[1]).state == "unfinished"
    assert status_of(written(rows)[1]).state == "done"


def test_annealed_cycles_count_in_full():
    rows = [(800, updates, 0) for updates in (10, 20, 30, 40)]  # 5 a cycle, at 4 times the age
    assert status_of(written(rows[:3], f"{STUDY}anneal_after = 200")[1]).state == "unfinished"
    assert status_of(written(rows, f"{STUDY}anneal_after = 200")[1]).state == "done"


def test_the_last_evaluation_at_a_count_of_steps_stands_for_it():
    run = measures_of(AT_ONCE)
    assert list(run[["final", "area", "steps", "updates"]]) == [0.7, 0.7, 800, 40]
    run = measures_of(IN_TWO_ROUNDS)
    assert list(run[["final", "area", "steps", "updates"]]) == pytest.approx([0.6, 0.4, 800, 60])
    assert run["area_by_updates"] == pytest.approx((0.1 + 0.55 + 0.75) / 3)


def test_a_budget_of_steps_includes_the_updates_for_them():
    run = measures_of(IN_TWO_ROUNDS, "budget = { steps = 400 }")
    assert list(run[["final", "area_by_updates", "solved"]]) == pytest.approx([0.2, 0.1, 0])
    assert measures_of(IN_TWO_ROUNDS, "budget = { steps = 700 }")["final"] == pytest.approx(0.5)


def test_a_budget_of_updates_hides_later_epochs_at_the_same_steps():
    run = measures_of(IN_TWO_ROUNDS, "budget = { updates = 60 }")
    assert list(run[["final", "area"]]) == pytest.approx([0.9, 0.55])


def test_a_run_that_diverges_in_its_owed_updates_ends_with_no_success():
    study, run = written([(750, 20, 0.5), (750, 40, 0.8)], f"budget = {{ steps = 750 }}{STUDY}")
    record_failure(run, 3, "rank 0 of 1 failed: NaN or infinity in a gradient.")
    results = Results.load(study, Path("runs/s"))
    assert list(results.runs.iloc[0][["status", "final", "area"]]) == ["failed", 0, 0]


def test_the_figures_take_rows_without_episodes():
    figures = figures_of(Results.load(written(IN_TWO_ROUNDS)[0], Path("runs/s")))
    assert figures["steps"].axes[0].lines[0].get_xydata().tolist() == [[400, 0.2], [800, 0.6]]
    assert figures["diagnostics"].axes[0].lines[0].get_xydata().tolist() == [[400, 1]]
