"""One run folder, with the ledger and the spy's notes of the jobs that made it."""

import contextlib
import io
import json
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from unittest import mock

import numpy as np
from safetensors.numpy import load_file
from support import log_of

import her
from her.cli.main import main
from ledger.kinds import Kind
from ledger.records import Ledger, writing_to
from ledger.spy import Notes, noting_in
from mpi_utils.guard import StopSignals


@dataclass
class Run:
    kind: Kind
    preset: str
    asked: dict
    folder: Path
    logged: list = field(default_factory=list)  # The episodes of its demonstrations or dataset.
    logged_penalties_count: bool = False
    source: Path | None = None  # This is what it was warm-started from.
    ledger: Ledger = field(default_factory=Ledger)
    notes: Notes = field(default_factory=Notes)
    settings: dict = field(default_factory=dict)  # These are the values in use, with no "auto".
    instances_by_job: list = field(default_factory=list)
    told: list = field(default_factory=list)  # These are the lines of its warnings and notes.

    def train(self, *, stops_early=False):
        def on_epoch(row):
            self.notes.mark("epoch")
            return stops_early

        with self._job():
            config = her.Config.from_preset(self.preset, **self.asked, run_dir=self.folder)
            her.train(config, on_epoch, on_start=self._on_start)

    def resume(self):
        def on_epoch(row):
            self.notes.mark("epoch")

        with self._job():
            her.resume(self.folder, allow_import=True, on_start=self._on_start, on_epoch=on_epoch)

    def _on_start(self, settings):
        self.settings = settings
        self.notes.has_started = True
        self.notes.mark("start")

    @contextlib.contextmanager
    def _job(self):
        built_before = len(self.ledger.instances)
        with (
            writing_to(self.ledger),
            noting_in(self.notes),
            _captured() as (_, stderr),
            mock.patch("os.fsync", lambda _: None),  # Waiting for the disk would double the time.
        ):
            yield
        self.instances_by_job.append(len(self.ledger.instances) - built_before)
        self.told += stderr.getvalue().splitlines()

    @property
    def has_task(self):
        return self.asked["env_name"] != "none"

    @property
    def is_single_instance(self):
        return self.kind.declares_single_instance or self.asked.get("single_instance", False)

    @cached_property
    def log(self):
        return log_of(self.folder)

    @cached_property
    def facts(self):
        return json.loads((self.folder / "config.json").read_text())

    @cached_property
    def action_bounds(self):
        """The actions in the task's units that -1 and 1 stand for inside her."""
        arrays = load_file(self.folder / "policy.safetensors")
        return np.array([arrays["action_low"], arrays["action_high"]])

    def played_before(self, event):
        """For each cycle or each epoch, the episodes since the mark before its end."""
        marks = self.notes.marks
        return [
            self.ledger.played(marks[index - 1].resets_so_far, mark.resets_so_far)
            for index, mark in enumerate(marks)
            if mark.event == event
        ]

    @cached_property
    def evaluations(self):
        """The episodes of each epoch's evaluation. A batch may have played more rows than those."""
        count = self.settings["n_test_rollouts"]
        return [episodes[:count] for episodes in self.played_before("epoch")]


def command(*words):
    """Run `her ...` in this process, and return what it printed and the ledger of its task."""
    with (
        writing_to(Ledger()) as ledger,
        StopSignals().listening(),
        _captured() as (stdout, stderr),
    ):
        status = main([str(word) for word in words])
    if status != 0:
        raise her.InputError(f"her {words[0]} ended with status {status}: {stderr.getvalue()}")
    return stdout.getvalue(), ledger


@contextlib.contextmanager
def _captured():
    """Python's own warnings go to the same stderr as her's, even under pytest."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as stdout,
        contextlib.redirect_stderr(io.StringIO()) as stderr,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *_: print(message, file=stderr)
        yield stdout, stderr
