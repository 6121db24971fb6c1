"""One run folder, with the ledger and the spy's notes of the jobs that made it."""

import contextlib
import io
import json
import shutil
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
from ledger.building import live_task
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
    is_live: bool = False  # If so, each job is handed an environment.
    earlier: "Run | None" = None  # A later stage goes on in a copy of this one's folder.
    kept: list = field(default_factory=list)  # The episodes that it should keep of that stage.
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
            asked = self.asked | self._live_task()
            config = her.Config.from_preset(self.preset, **asked, run_dir=self.folder)
            her.train(config, on_epoch, on_start=self._on_start)

    def resume(self):
        def on_epoch(row):
            self.notes.mark("epoch")

        with self._job():
            listeners = {"on_start": self._on_start, "on_epoch": on_epoch}
            again = self._live_task() | {"eager": self.asked["eager"]}  # It holds for one job.
            her.resume(self.folder, allow_import=True, **listeners, **again)

    def train_as_a_stage(self, steps, changes):
        shutil.copytree(self.earlier.folder, self.folder)
        with self._job() as stdout:
            stdout.listen_for("run folder", lambda: self._on_start({}))  # It ends the summary.
            with her.Agent.load(
                self.folder, **self.earlier._live_task(), allow_import=True
            ) as agent:
                if "env_name" in changes:
                    changes = changes | self._live_task()
                agent.learn(steps, lambda *_: self.notes.mark("epoch"), every="epoch", **changes)
                self.settings = agent.settings

    def _live_task(self):
        return {"env_name": live_task(self.kind), "env_kwargs": {}} if self.is_live else {}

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
            _captured() as (stdout, stderr),
            mock.patch("os.fsync", lambda _: None),  # Waiting for the disk would double the time.
        ):
            yield stdout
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
        """The rows of its own stage."""
        return log_of(self.folder)[len(self.earlier.log) if self.earlier else 0 :]

    @property
    def brought(self):
        """The episodes that it has not played itself."""
        return self.logged + self.kept

    def before_stage(self, column):
        return int(self.earlier.log[-1][column]) if self.earlier else 0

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


class _Output(io.StringIO):
    _awaited = None

    def listen_for(self, words, listener):
        self._awaited = words
        self._listener = listener

    def write(self, text):
        if self._awaited and self._awaited in text:
            self._listener()
        return super().write(text)


@contextlib.contextmanager
def _captured():
    """Python's own warnings go to the same stderr as her's, even under pytest."""
    with (
        contextlib.redirect_stdout(_Output()) as stdout,
        contextlib.redirect_stderr(io.StringIO()) as stderr,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *_: print(message, file=stderr)
        yield stdout, stderr
