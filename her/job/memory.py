"""Estimates the memory that a job needs, and refuses one that cannot fit."""

from itertools import pairwise

from her.base.errors import InputError
from her.config.values import Settings
from her.envs.task import Task
from her.job.estimates import usual_cycles, usual_steps_per_cycle
from her.job.resources import memory_limit
from her.plugins.loading import algorithm_spec
from her.replay.buffer import ReplayBuffer
from her.store.logs.episodes import Logs
from mpi_utils.world import World, share_of

_GIB = 2**30
_BYTES_PER_RANK = 400 * 2**20  # the libraries and a few environments
_BYTES_PER_WORKER = 2**20  # at the least: a Fetch environment takes ten times as much
_COPIES_OF_EACH_WEIGHT = 8  # weights, targets, gradients and Adam's moments, and some to spare
_BYTES_PER_EARLIER_NUMBER = 64  # before and after a step, at each stage from buffer to gradient


def check_memory(
    settings: Settings,
    task: Task,
    world: World,
    logged: Logs | None = None,
    stored_bytes: int = 0,
) -> int:
    """The bytes needed on this host. Refuse what cannot fit: allocation would fail hours later.

    A dataset counts by its `logged` episodes, or on a resume by its `stored_bytes`.
    """
    if settings.buffer_size < task.horizon and task.declares_horizon and not settings.dataset:
        raise InputError(
            f"--buffer-size {settings.buffer_size} cannot hold an episode of {task.horizon} steps."
        )
    host = world.hosts[world.rank]
    layout = task.layout
    all_workers = settings.num_workers
    ranks = [rank for rank, name in enumerate(world.hosts) if name == host]
    workers = sum(len(share_of(all_workers, world.size, rank)) for rank in ranks)
    steps = usual_cycles(settings, task.horizon) * usual_steps_per_cycle(settings, task.horizon)
    steps += all_workers * settings.episodes_per_worker * task.horizon  # a last round
    kept = min(settings.buffer_size, steps // all_workers + task.horizon)
    buffer = ReplayBuffer.bytes_when_full(layout, kept, task.horizon, task.scales.dtype)
    widths = [layout.state_size + layout.action_size, *settings.hidden_sizes]
    n_networks = 1 + algorithm_spec(settings).kind.n_critics
    weights = n_networks * sum(n_in * n_out for n_in, n_out in pairwise(widths))
    copies = _COPIES_OF_EACH_WEIGHT + (all_workers if settings.exact else 0)
    added = n_networks * widths[0] * widths[1]  # weights, for each step that is stacked
    needs = {
        "--buffer-size": workers * (buffer + kept * (task.info_bytes + task.image_bytes)),
        "the size of --dataset": _dataset_bytes(logged, task, len(ranks), workers / all_workers)
        + stored_bytes * workers // all_workers,
        "--num-workers": workers * _BYTES_PER_WORKER,
        "--hidden-sizes": len(ranks) * 4 * weights * copies,
        "--batch-size": workers * 4 * settings.batch_size * 4 * sum(widths),
        "--history": (settings.history - 1)
        * (workers * _bytes_of_an_earlier_step(settings, task) + len(ranks) * 4 * copies * added),
    }
    total = sum(needs.values()) + len(ranks) * _BYTES_PER_RANK
    available = memory_limit()
    if total > available:
        raise InputError(
            f"{workers} worker(s) on {host} would need {total / _GIB:,.1f} GiB of memory, and it "
            f"has {available / _GIB:,.1f} GiB. Lower {max(needs, key=needs.__getitem__)}."
        )
    return total


def _bytes_of_an_earlier_step(settings: Settings, task: Task) -> int:
    """For one worker: in the windows of a batch, and in those of a round's episodes."""
    layout = task.layout
    rows = settings.batch_size + settings.episodes_per_worker
    numbers = layout.state_size + layout.action_size
    return rows * _BYTES_PER_EARLIER_NUMBER * (numbers + task.image_bytes // 2)


def _dataset_bytes(logged: Logs | None, task: Task, ranks: int, fraction: float) -> int:
    """Each rank reads the whole dataset, and the host's buffers then copy their fraction of it."""
    if not logged:
        return 0
    steps = int(logged.lengths.sum())
    stored = ReplayBuffer.bytes_when_full(task.layout, steps, task.horizon, task.scales.dtype)
    return ranks * logged.n_bytes + int(fraction * (stored + steps * task.image_bytes))
