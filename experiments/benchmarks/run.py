"""Measures speed and memory, mostly on FetchPush-v4.

    python experiments/benchmarks/run.py [--rounds N] [SECTION ...]

Run it with nothing else running. It needs the `benchmark` extra, an MPI, two cores and git.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

# In place of this folder, whose profile.py would hide that of the standard library.
sys.path[0] = str(Path(__file__).resolve().parents[1])
for _pool in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{_pool}_NUM_THREADS"] = "1"

import torch  # noqa: E402

from benchmarks import datasets, interfaces, launches, memory, one_core, profile, ranks, wider  # noqa: E402
from her.base.versions import package_versions  # noqa: E402
from her.job.resources import compute_settings  # noqa: E402
from mpi_utils.launcher import detect_launch  # noqa: E402

ON_ONE_CORE = {
    "cycle": one_core.cycle,
    "fast": one_core.fast_cycle,
    "tuned": one_core.tuned_to_90_percent,
    "update": one_core.tuned_update,
    "history": one_core.history,
    "plugin": one_core.plugin,
    "step": one_core.step,
    "buffer": one_core.full_buffer,
    "batch": wider.collection,
    "frames": wider.frames,
    "profile": profile.measure,
    "actions": interfaces.actions,
}
LAUNCHES = {
    "start-up": launches.start_up,
    "first-run": launches.first_run,
    "two-ranks": launches.tuned_on_two_ranks,
    "commands": interfaces.commands,
    "datasets": datasets.measure,
}
ON_TWO_RANKS = {"ranks": ranks.measure, "memory": memory.measure}


def main() -> None:
    sections = {**ON_ONE_CORE, **ON_TWO_RANKS, **LAUNCHES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; all if none")
    parser.add_argument("--rounds", type=int, default=25, help="interleaved rounds (default: 25)")
    arguments = parser.parse_args()
    if not set(arguments.sections) <= set(sections) or arguments.rounds < 1:
        parser.error(f"the sections are {', '.join(sections)}, and --rounds is at least 1")
    is_rank = detect_launch() is not None
    if not is_rank:
        print(f"CPU: {torch.cpu.get_capabilities()['cpu_name']}, {os.cpu_count()} cores")
        print(", ".join(f"{name} {version}" for name, version in package_versions().items()))
        print(f"Medians of {arguments.rounds} interleaved rounds, with quartiles.", flush=True)
    for name in arguments.sections or sections:
        if name in ON_TWO_RANKS and not is_rank:
            again = [sys.executable, __file__, name, f"--rounds={arguments.rounds}"]
            subprocess.run(["mpirun", "-np", "2", *again], check=True)
        else:
            with compute_settings(threads=1), _pinned() if name in ON_ONE_CORE else nullcontext():
                sections[name](arguments.rounds)


@contextmanager
def _pinned() -> Iterator[None]:
    """To one core, with all that it starts: JAX would otherwise take both."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


if __name__ == "__main__":
    main()
