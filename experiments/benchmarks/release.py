"""The last release, taken from git, as a subject to compare with."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

COMMIT = "be78dcd"
ROOT = Path(__file__).parents[2]
# It runs a cycle for each line that it reads, and answers with the seconds of all updates so far.
_SERVER = """
import json, sys, her
from her.agent.products import has_native_bf16
from her.job.planning import make_plan
from her.job.resources import compute_settings
from her.training.cycle import Trainer
from mpi_utils.world import World
config = her.Config.from_preset(**json.loads(sys.argv[1]))
with compute_settings(threads=1):
    plan = make_plan(config, None, 1, bf16_is_native=has_native_bf16())
    trainer = Trainer(plan.config, plan.task, World(), plan.plugins())
    for _ in sys.stdin:
        trainer.run_cycle()
        print(trainer.counters.stopwatch.seconds["update"], flush=True)
"""


@contextmanager
def checkout() -> Iterator[Path]:
    command = ["git", "-C", str(ROOT), "archive", COMMIT, "her", "mpi_utils"]
    archive = subprocess.run(command, capture_output=True, check=True).stdout
    with (
        tempfile.TemporaryDirectory() as folder,
        tarfile.open(fileobj=io.BytesIO(archive)) as files,
    ):
        files.extractall(folder, filter="data")
        yield Path(folder)


def importing_from(folder: Path) -> dict[str, str]:
    return {**os.environ, "PYTHONPATH": str(folder)}


@contextmanager
def cycles(preset: str, **settings: Any) -> Iterator[Callable[[], float]]:
    command = [sys.executable, "-P", "-c", _SERVER, json.dumps({"name": preset, **settings})]
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        checkout() as folder,
        subprocess.Popen(command, env=importing_from(folder), **pipes) as server,
    ):

        def run_cycle() -> float:
            assert server.stdin and server.stdout
            server.stdin.write(b"\n")
            return float(server.stdout.readline())

        yield run_cycle
