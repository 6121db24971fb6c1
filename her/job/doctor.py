"""Tries each thing that training depends on, and says how to fix what fails."""

import shutil
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from her.base.errors import InputError
from her.base.subprocesses import failure_of
from her.base.versions import package_versions
from her.envs.playback.opengl import offscreen_backend
from mpi_utils import launcher
from mpi_utils.guard import abort_on_failure
from mpi_utils.world import World

_JOIN_TWO_RANKS = """
from mpi_utils.world import World
assert World.start().size == 2, "each process ran alone"
"""


class Finding(NamedTuple):
    verdict: str  # It is ok, note or FAIL.
    text: str


def examine() -> bool:
    """Print a line for each check, and return whether training can work. Collective."""
    world = World.start()
    is_healthy = True
    with abort_on_failure(world):
        for name, check in _checks(world).items():
            findings = world.gather(check())
            if any(finding.verdict == "FAIL" for finding in findings):
                is_healthy = False
            if world.is_root:
                _print_findings(name, findings)
    return is_healthy


def _checks(world: World) -> dict[str, Callable[[], Finding]]:
    if world.size > 1:
        return {
            "packages": _packages,
            "MPI library": _library,
            "ranks": lambda: _running_ranks(world),
            "simulator": _simulator,
        }
    return {
        "packages": _packages,
        "MPI library": _library,
        "ranks": _launcher_on_path,
        "simulator": _simulator,
        "rendering": _rendering,
    }


def _print_findings(name: str, by_rank: list[Finding]) -> None:
    """Print each finding once, and name its ranks unless all have it."""
    for finding in dict.fromkeys(by_rank):
        ranks = [str(rank) for rank, other in enumerate(by_rank) if other == finding]
        where = f" (rank {', '.join(ranks)})" if len(ranks) < len(by_rank) else ""
        print(f"{finding.verdict:<5} {name:<12} {finding.text}{where}", flush=True)


def _packages() -> Finding:
    versions = package_versions()
    missing = [name for name, version in versions.items() if not version and name != "her-mpi"]
    if missing:
        return Finding("FAIL", f"missing. Run: pip install {' '.join(missing)}")
    installed = [f"{name} {version}" for name, version in versions.items() if version]
    return Finding("ok", ", ".join(installed))


def _library() -> Finding:
    try:
        return Finding("ok", launcher.library_name())
    except launcher.LauncherError as error:
        return Finding("FAIL", f"{error} One process trains without it.")


def _running_ranks(world: World) -> Finding:
    from her.job.resources import crowding

    warning = crowding(world, threads=1)
    if warning:
        return Finding("note", warning)
    return Finding("ok", f"{world.size} find each other, on {', '.join(world.distinct_hosts)}")


def _launcher_on_path() -> Finding:
    mpirun = shutil.which("mpirun")
    if mpirun is None:
        return Finding(
            "FAIL",
            "there is no mpirun on the PATH. Activate the environment that has the mpich wheel, "
            "or load your cluster's MPI module.",
        )
    failure = failure_of([mpirun, "-np", "2", sys.executable, "-c", _JOIN_TWO_RANKS], {})
    if failure:
        return Finding("FAIL", f"{mpirun} cannot start 2 ranks: {failure}")
    return Finding("ok", f"{mpirun} starts 2 ranks that find each other")


def _simulator() -> Finding:
    try:
        from her.envs.building.make import make_env

        with make_env("FetchPush-v4") as env:
            env.reset(seed=0)
            env.step(np.zeros(4, np.float32))
    except Exception as error:  # Whatever it is, the report should go on.
        fix = "Run: pip install --force-reinstall mujoco gymnasium-robotics"
        return Finding("FAIL", f"FetchPush-v4 raises {error!r}. Check MUJOCO_GL, if set. {fix}")
    return Finding("ok", "FetchPush-v4 builds and steps")


def _rendering() -> Finding:
    try:
        return Finding("ok", f"works with MUJOCO_GL={offscreen_backend()}")
    except InputError as error:
        return Finding("note", f"{error} Training needs none.")
