"""Neither a resume nor the next epoch loses what is in a run folder."""

import csv
import shutil
from pathlib import Path

import pytest
from support import assert_same_run, files_of, log_of, tiny

import her
from her.store import log
from her.store.log import Log

RESULTS = ("progress.csv", "policy.safetensors", "best.safetensors")
PROGRESS = Path("progress.csv")


@pytest.fixture
def killed(finished_run):
    """Its log has 4 epochs of 180 steps, its checkpoint 2, and its budget was 4."""
    shutil.copytree(finished_run / "checkpoint", "older")
    her.resume(finished_run, allow_import=True, n_epochs=4)
    shutil.rmtree(finished_run / "checkpoint")
    Path("older").rename(finished_run / "checkpoint")
    return finished_run


def annotate(path, header, texts, delimiter=",", encoding="utf-8", reverse=False):
    with path.open(newline="") as file:
        names, *rows = csv.reader(file)
    if delimiter == ";":
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    rows = [[text, *row] for text, row in zip(texts, rows, strict=True)]
    with path.open("w", encoding=encoding, newline="") as file:
        lines = [[header, *names], *(rows[::-1] if reverse else rows)]
        csv.writer(file, delimiter=delimiter).writerows(lines)


def add_epochs(record, count):
    for epoch in range(len(record.rows) + 1, len(record.rows) + count + 1):
        record.add({"epoch": epoch, "env_steps": 10 * epoch, "success_rate": 0.125}, b"policy")
    return record


def test_a_new_budget_that_the_log_has_reached_is_refused(killed, refusal):
    before = files_of(killed)
    for flag, budget in (("--n-epochs", 2), ("--n-epochs", 3), ("--total-steps", 720)):
        message = refusal("train", "--resume", killed, "--allow-import", flag, budget)
        assert f"has reached {flag} {budget} already" in message
    assert files_of(killed) == before


@pytest.mark.parametrize("epochs", [4, 5])
def test_what_a_resume_rewinds_is_kept_and_notes_return_to_their_epochs(killed, epochs):
    annotate(killed / PROGRESS, "Why", ["a", "", "c", ""])
    before = {name: (killed / name).read_bytes() for name in RESULTS}
    her.resume(killed, allow_import=True, n_epochs=epochs)
    for name in RESULTS[:2]:
        assert (killed / f"superseded/1-{name}").read_bytes() == before[name]
    assert [row["Why"] for row in log_of(killed)] == ["a", "", "c", "", ""][:epochs]
    assert list(her.load_runs(".")["epoch"]) == list(range(1, epochs + 1))


def test_a_plain_resume_sets_nothing_aside(finished_run):
    her.resume(finished_run, allow_import=True, n_epochs=3)
    assert not (finished_run / "superseded").exists()
    assert_same_run(finished_run, her.train(tiny(num_workers=2, n_epochs=3)))


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"encoding": "utf-8-sig", "reverse": True},
        {"delimiter": ";", "encoding": "cp1252"},
        {"delimiter": "\t", "encoding": "utf-16"},
    ],
)
def test_notes_that_are_added_while_it_runs_stay_as_typed(tmp_path, form):
    record, texts = add_epochs(Log(tmp_path), 3), ["007", 'café, "so";\nfar ', "0,5"]
    annotate(PROGRESS, "My Notes (é)", texts, **form)
    add_epochs(record, 2)
    assert [row["My Notes (é)"] for row in log_of(".")] == [*texts, "", ""]
    assert [row["success_rate"] for row in log_of(".")] == ["0.125"] * 5
    assert not Path("superseded").exists()


def test_notes_that_look_like_numbers_do_not_spoil_the_log(finished_run):
    clean = her.load_runs(finished_run)
    annotate(finished_run / PROGRESS, "mark", ["0,5", "1.250"])
    her.resume(finished_run, allow_import=True, n_epochs=3)
    table = her.load_runs(finished_run)
    assert list(table["mark"]) == ["0,5", "1.250", ""]
    assert list(table["wall_time"][:2]) == list(clean["wall_time"])


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace(b"0.125", b"0.13", 1),
        lambda text: b"My best run\n" + text,
        lambda text: text + b"mean,,0.125\n",
        lambda text: text.replace(b"1,10,0.125\n", b""),
        lambda text: b"PK\3\4\0\0\xff",
    ],
)
def test_a_log_with_any_other_edit_is_kept_as_a_copy(tmp_path, edit):
    record = add_epochs(Log(tmp_path), 2)
    PROGRESS.write_bytes(edited := edit(PROGRESS.read_bytes()))
    add_epochs(record, 2)
    assert files_of("superseded") == {Path("superseded/1-progress.csv"): edited}
    assert [row["success_rate"] for row in log_of(".")] == ["0.125"] * 4


def test_a_late_epoch_renders_only_its_own_row(tmp_path, monkeypatch):
    record, rendered, render = add_epochs(Log(tmp_path), 20), [], log._csv
    monkeypatch.setattr(log, "_csv", lambda lines: rendered.extend(lines) or render(lines))
    add_epochs(record, 1).state_dict()
    assert {line[0] for line in rendered} == {21}


def test_a_run_without_evaluation_has_a_latest_policy_and_no_best(tmp_path):
    record = Log(tmp_path)
    record.add({"epoch": 1, "env_steps": 10}, b"first")
    (resumed := Log(tmp_path)).load_state_dict(record.state_dict())
    resumed.add({"epoch": 2, "env_steps": 20}, b"second")
    assert Path("policy.safetensors").read_bytes() == b"second"
    assert not Path("best.safetensors").exists()
    assert [row["env_steps"] for row in log_of(".")] == ["10", "20"]
