"""What a job asks of its hosts: cores, memory and threads."""

import contextlib
import ctypes
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
import torch

from mpi_utils.world import World

_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@contextlib.contextmanager
def compute_settings(threads: int) -> Iterator[None]:
    """Limit torch's threads, and flush denormals, which slow Adam down. All is undone after."""
    threads_before = torch.get_num_threads()
    flushed_before = (torch.tensor(1e-30) * 1e-10).item() == 0
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        with _repeatable_cudnn():
            yield
    finally:
        torch.set_num_threads(threads_before)
        torch.set_flush_denormal(flushed_before)


@contextlib.contextmanager
def _repeatable_cudnn() -> Iterator[None]:
    """By default, cuDNN may add in any order, and rounds fp32 to the 10 bits of TF32."""
    cudnn: Any = torch.backends.cudnn
    choice_before = cudnn.deterministic, cudnn.benchmark
    # Reading `allow_tf32` raises in a program that has set these, and so does `cudnn.flags`.
    precisions_before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    cudnn.deterministic, cudnn.benchmark = True, False
    cudnn.allow_tf32 = False
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = choice_before
        cudnn.allow_tf32 = "tf32" in precisions_before
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = precisions_before


def crowding(world: World, threads: int) -> str | None:
    """A warning, if some host's ranks have fewer cores than threads. Collective."""
    cores, quotas = world.gather(allowed_cores()), world.gather(_cpu_quotas())
    for host in world.distinct_hosts:
        ranks = [rank for rank, name in enumerate(world.hosts) if name == host]
        limits = [(len(ranks), len(set().union(*(cores[rank] for rank in ranks))))]
        ranks_under = Counter(quota for rank in ranks for quota in quotas[rank].items())
        limits += [(n_ranks, n_cores) for (_, n_cores), n_ranks in ranks_under.items()]
        n_ranks, n_cores = max(limits, key=lambda limit: limit[0] / limit[1])
        if n_ranks * threads > n_cores:
            return (
                f"{n_ranks} ranks of {threads} thread(s) share {n_cores} cores on {host}, which "
                "is slow. Use fewer ranks; --num-workers keeps the experiment the same."
            )
    return None


def release_freed_memory() -> None:
    """Building a simulator leaves tens of MB behind, which glibc would keep."""
    with contextlib.suppress(AttributeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)


def usable_cores() -> int:
    """How many cores this process can keep busy: those it may run on, or its CPU quota."""
    return min([len(allowed_cores()), *_cpu_quotas().values()])


def memory_limit() -> int:
    """The host's bytes of memory, or fewer where a container or a scheduler limits this process."""
    limits = _cgroup_numbers("", "memory.max") | _cgroup_numbers("memory", "memory.limit_in_bytes")
    return min([int(psutil.virtual_memory().total), *(limit for (limit,) in limits.values())])


def allowed_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _cpu_quotas() -> dict[int, int]:
    """The quota of each cgroup that has one, in whole cores and one at the least."""
    quotas = _cgroup_numbers("", "cpu.max")
    quotas |= _cgroup_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return {group: max(1, time // period) for group, (time, period) in quotas.items() if time > 0}


def _cgroup_numbers(controller: str, *files: str) -> dict[int, list[int]]:
    """What the files hold in this process's cgroup and each above it. In v2, no controller.

    A cgroup is known by its inode, since each container calls its own "/".
    """
    found = {}
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controller not in controllers.split(","):
            continue
        for level in (Path(group), *Path(group).parents):
            folder = _CGROUP_ROOT / controller / level.relative_to("/")
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                words = [word for name in files for word in (folder / name).read_text().split()]
                found[folder.stat().st_ino] = [int(word) for word in words]
    return found
