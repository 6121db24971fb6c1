"""The memory of each rank of a real run whose buffers are full."""

import resource
import sys
import tempfile
from contextlib import ExitStack

import psutil

import her
from benchmarks import subjects
from benchmarks.timing import heading
from her.job.startup import open_run
from mpi_utils.world import World

_CYCLES_PER_EPOCH = 3


def measure(rounds: int) -> None:
    """A round is a short epoch, with its evaluation and its checkpoint."""
    world = World.start()
    with ExitStack() as cleanup:
        parent = cleanup.enter_context(tempfile.TemporaryDirectory())
        config = her.Config(env_name=subjects.TASK, save_dir=parent, n_test_rollouts=8)
        run = open_run(config, world, cleanup)
        subjects.fill_buffers(run.trainer, 1.0)
        resident = []
        for _ in range(rounds):
            for _ in range(_CYCLES_PER_EPOCH):
                run.trainer.run_cycle()
            run.close_epoch()
            run.save()
            resident.append(psutil.Process().memory_info().rss / 1e6)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    fifths = ", ".join(f"{size:.0f}" for size in resident[:: max(1, rounds // 5)] + resident[-1:])
    lines = world.gather(f"  rank {world.rank}: {fifths}; peak {peak:.0f}")
    if world.is_root:
        heading(f"Resident MB with a full buffer, from the first to the last of {rounds} epochs")
        print("\n".join(lines))
