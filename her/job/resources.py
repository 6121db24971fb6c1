"""What a job asks of its hosts: cores, memory and threads."""

import contextlib
import ctypes
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
import threadpoolctl
import torch

from mpi_utils.world import World

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


@contextlib.contextmanager
def compute_settings(threads: int) -> Iterator[None]:
    """Limit the threads, and flush denormals, which slow Adam down. All is undone after."""
    threads_before = torch.get_num_threads()
    flushed_before = (torch.tensor(1e-30) * 1e-10).item() == 0
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        with _repeatable_cudnn(), threadpoolctl.threadpool_limits(threads, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(threads_before)
        torch.set_flush_denormal(flushed_before)


@contextlib.contextmanager
def _repeatable_cudnn() -> Iterator[None]:
    """By default, cuDNN may add in any order, and rounds fp32 to the 10 bits of TF32."""
    cudnn: Any = torch.backends.cudnn
    deterministic_before = cudnn.deterministic
    benchmark_before = cudnn.benchmark
    # Reading `allow_tf32` raises in a program that has set these, and so does `cudnn.flags`.
    conv_precision_before = cudnn.conv.fp32_precision
    rnn_precision_before = cudnn.rnn.fp32_precision
    cudnn.deterministic = True
    cudnn.benchmark = False
    cudnn.allow_tf32 = False
    cudnn.conv.fp32_precision = "ieee"
    cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.deterministic = deterministic_before
        cudnn.benchmark = benchmark_before
        cudnn.allow_tf32 = "tf32" in (conv_precision_before, rnn_precision_before)
        cudnn.conv.fp32_precision = conv_precision_before
        cudnn.rnn.fp32_precision = rnn_precision_before


def crowding(world: World, threads: int) -> str | None:
    """A warning, if some host's ranks have fewer cores than threads. Collective."""
    cores = world.gather(allowed_cores())
    quotas = world.gather(_cpu_quotas())
    for host in world.distinct_hosts:
        ranks = [rank for rank, name in enumerate(world.hosts) if name == host]
        n_ranks, n_cores = _tightest_limit(ranks, cores, quotas)
        if n_ranks * threads > n_cores:
            return (
                f"{n_ranks} ranks of {threads} thread(s) share {n_cores} cores on {host}, which "
                "is slow. Use fewer ranks; --num-workers keeps the experiment the same."
            )
    return None


def _tightest_limit(
    ranks: list[int], cores: list[set[int]], quotas: list[dict[int, int]]
) -> tuple[int, int]:
    """How many ranks share how many cores, in the most crowded of a host and its cgroups."""
    host_cores: set[int] = set()
    ranks_by_quota: Counter[tuple[int, int]] = Counter()
    for rank in ranks:
        host_cores |= cores[rank]
        for cgroup, n_cores in quotas[rank].items():
            ranks_by_quota[cgroup, n_cores] += 1
    limits = [(len(ranks), len(host_cores))]
    for (_, n_cores), n_ranks in ranks_by_quota.items():
        limits.append((n_ranks, n_cores))
    return max(limits, key=lambda limit: limit[0] / limit[1])


def release_freed_memory() -> None:
    """Building a simulator leaves tens of MB behind, which glibc would keep."""
    with contextlib.suppress(AttributeError):  # Other C libraries have no malloc_trim.
        ctypes.CDLL(None).malloc_trim(0)


def usable_cores() -> int:
    """How many cores this process can keep busy: those it may run on, or its CPU quota."""
    return min([len(allowed_cores()), *_cpu_quotas().values()])


def memory_limit() -> int:
    """The host's bytes of memory, or fewer where a container or a scheduler limits this process."""
    by_cgroup = _cgroup_numbers("", "memory.max")
    by_cgroup |= _cgroup_numbers("memory", "memory.limit_in_bytes")
    limits = [limit for (limit,) in by_cgroup.values()]
    limits.append(int(psutil.virtual_memory().total))
    return min(limits)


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
    """What the files hold in this process's cgroup and each above it. For v2, `controller` is "".

    A cgroup is known by its inode, since each container calls its own "/".
    """
    if not _OWN_CGROUPS.exists():
        return {}
    found = {}
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controller not in controllers.split(","):
            continue
        for level in (Path(group), *Path(group).parents):
            folder = _CGROUP_ROOT / controller / level.relative_to("/")
            with contextlib.suppress(OSError, ValueError):  # A file may be absent, or say "max".
                words = []
                for name in files:
                    words += (folder / name).read_text().split()
                found[folder.stat().st_ino] = [int(word) for word in words]
    return found
