"""Weights & Biases, in its offline mode."""

import json
import struct
from pathlib import Path

import pytest
import wandb
from support import log_of, tiny
from wandb.proto.wandb_internal_pb2 import Record

import her

BLOCK = 32_768
HEADER = 7  # the bytes before the file's first record, and before each part of a record


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(Path.cwd()))
    yield
    wandb.teardown()


def records_in(file):
    """wandb writes them in the log format of LevelDB."""
    data = file.read_bytes()
    place = HEADER
    parts = b""
    while place + HEADER <= len(data):
        if -place % BLOCK < HEADER:
            place += -place % BLOCK
        _, length, kind = struct.unpack_from("<IHB", data, place)
        place += HEADER + length
        parts += data[place - length : place]
        if kind in (1, 4):  # whole, or a last part
            yield Record.FromString(parts)
            parts = b""


def values_in(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def dashboards_in(folder):
    """By id: the latest settings, and the row of each step."""
    found = {}
    for file in sorted(Path(folder, "wandb").glob("offline-run-*/*.wandb")):
        settings, rows = found.setdefault(file.stem, ({}, {}))
        for record in records_in(file):
            settings |= values_in(record.config.update)
            if record.HasField("history"):
                row = values_in(record.history.item)
                rows[row["_step"]] = {"stage": 1} | {key: row[key] for key in row if key[0] != "_"}
    return found


def numbers_by_epoch(folder):
    rows = {}
    for row in log_of(folder):
        numbers = {name: float(row[name]) for name in row.keys() - {"replica_hash"} if row[name]}
        rows[int(row["epoch"])] = pytest.approx({"stage": 1} | numbers)
    return rows


@pytest.mark.process
def test_all_jobs_of_a_run_write_its_whole_log_to_one_dashboard():
    her.train(tiny(run_dir="run", n_epochs=1))
    her.resume("run", allow_import=True, n_epochs=2, wandb=True)
    her.resume("run", allow_import=True, n_epochs=3)
    ((settings, rows),) = dashboards_in("run").values()
    assert rows == numbers_by_epoch("run")
    assert (settings["n_epochs"], settings["batch_size"]) == (3, 32)


@pytest.mark.process
def test_stages_share_the_dashboard_and_leave_the_users_own_run_open(capfd):
    own = wandb.init(settings=wandb.Settings(silent=True))
    with her.Agent("toy_tasks:Point-v0", verbose=False, wandb=True, n_batches=2) as agent:
        agent.learn(40).learn(40, lr_actor=1e-4)
    assert wandb.run is own
    own.log({"still": 1})
    own.finish()
    ((settings, rows),) = dashboards_in(agent.folder).values()
    assert rows == numbers_by_epoch(agent.folder)
    assert settings["lr_actor"] == 1e-4
    assert capfd.readouterr() == ("", "")


def test_without_a_login_the_message_says_what_to_do(monkeypatch):
    def refuse(**_):
        raise wandb.errors.UsageError("No API key is configured.")

    monkeypatch.setattr(wandb, "init", refuse)
    with pytest.raises(her.InputError, match=r"No API key.*WANDB_MODE=offline"):
        her.train(tiny(run_dir="run", wandb=True))
    assert len(log_of(her.resume("run", allow_import=True, wandb=False))) == 2
