"""What a job asks of its hosts: cores, memory and threads."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import psutil
import torch

from her.base.errors import InputError
from her.config.settings import Config, workers_of
from her.envs.task import Task
from her.replay.buffer import ReplayBuffer
from mpi_utils.world import World, share_of

_GIB = 2**30
_BYTES_PER_RANK = 400 * 2**20  # the libraries and a few environments
_BYTES_PER_WORKER = 2**20  # at the least: a Fetch environment takes ten times as much
_COPIES_OF_EACH_WEIGHT = 8  # weights, targets, gradients and Adam's moments, and some to spare
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@contextlib.contextmanager
def compute_settings(threads: int) -> Iterator[None]:
    """Limit torch's threads, and flush denormals, which slow Adam down. Both are undone after."""
    threads_before = torch.get_num_threads()
    flushed_before = (torch.tensor(1e-30) * 1e-10).item() == 0
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_num_threads(threads_before)
        torch.set_flush_denormal(flushed_before)


def crowding(world: World, threads: int) -> str | None:
    """A warning, if some host's ranks have fewer cores than threads. Collective."""
    allowed = world.gather((allowed_cores(), _cpu_quota()))
    for host in world.distinct_hosts:
        local = [one for one, name in zip(allowed, world.hosts, strict=True) if name == host]
        cores, quotas = zip(*local, strict=True)
        n_cores = min(len(set().union(*cores)), sum(quotas))
        if len(local) * threads > n_cores:
            return (
                f"{len(local)} ranks of {threads} thread(s) share {n_cores} cores on {host}, which "
                "is slow. Use fewer ranks; --num-workers keeps the experiment the same."
            )
    return None


def check_memory(config: Config, task: Task, world: World) -> int:
    """The bytes needed on this host. Refuse what cannot fit: allocation would fail hours later."""
    if config.buffer_size < task.horizon:
        raise InputError(
            f"--buffer-size {config.buffer_size} cannot hold an episode of {task.horizon} steps."
        )
    host, layout = world.hosts[world.rank], task.layout
    ranks = [rank for rank, name in enumerate(world.hosts) if name == host]
    workers = sum(len(share_of(workers_of(config), world.size, rank)) for rank in ranks)
    buffer = ReplayBuffer.bytes_when_full(
        layout, config.buffer_size, task.horizon, task.scales.dtype
    )
    widths = [layout.state_size + layout.action_size, *config.hidden_sizes]
    n_networks = 2 if config.algorithm == "ddpg" else 3
    weights = n_networks * sum(n_in * n_out for n_in, n_out in pairwise(widths))
    copies = _COPIES_OF_EACH_WEIGHT + (workers_of(config) if config.exact else 0)
    needs = {
        "--buffer-size": workers * (buffer + config.buffer_size * task.info_bytes),
        "--num-workers": workers * _BYTES_PER_WORKER,
        "--hidden-sizes": len(ranks) * 4 * weights * copies,
        "--batch-size": workers * 4 * config.batch_size * 4 * sum(widths),
    }
    total, available = sum(needs.values()) + len(ranks) * _BYTES_PER_RANK, memory_limit()
    if total > available:
        raise InputError(
            f"{workers} worker(s) on {host} would need {total / _GIB:,.1f} GiB of memory, and it "
            f"has {available / _GIB:,.1f} GiB. Lower {max(needs, key=needs.__getitem__)}."
        )
    return total


def release_freed_memory() -> None:
    """Building a simulator leaves tens of MB behind, which glibc would keep."""
    with contextlib.suppress(AttributeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)


def usable_cores() -> int:
    """How many cores this process can keep busy: those it may run on, or its CPU quota."""
    return min(len(allowed_cores()), _cpu_quota())


def memory_limit() -> int:
    """The host's bytes of memory, or fewer where a container or a scheduler limits this process."""
    limits = [
        *_cgroup_numbers("", "memory.max"),
        *_cgroup_numbers("memory", "memory.limit_in_bytes"),
    ]
    return min([int(psutil.virtual_memory().total), *(limit for (limit,) in limits)])


def allowed_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _cpu_quota() -> int:
    """In whole cores, and one at the least."""
    quotas = [
        *_cgroup_numbers("", "cpu.max"),
        *_cgroup_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min((max(1, time // period) for time, period in quotas if time > 0), default=sys.maxsize)


def _cgroup_numbers(controller: str, *files: str) -> Iterator[list[int]]:
    """What the files hold in this process's cgroup and each above it. In v2, no controller."""
    with contextlib.suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controller not in controllers.split(","):
                continue
            for level in (Path(group), *Path(group).parents):
                folder = _CGROUP_ROOT / controller / level.relative_to("/")
                with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                    yield [int(n) for name in files for n in (folder / name).read_text().split()]
