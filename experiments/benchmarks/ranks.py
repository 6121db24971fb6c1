"""Timings on two ranks, against rank 0 alone while rank 1 sleeps."""

import subprocess
import sys
from contextlib import ExitStack

from benchmarks import subjects
from benchmarks.timing import Subject, heading, interleave, report
from her.training.cycle import Trainer
from mpi_utils.world import World

_PHASES = ("collect", "update", "allreduce")
_BUSY = (sys.executable, "-c", "while True: pass")


def measure(rounds: int) -> None:
    world = World.start()
    trainers = {
        "2 workers, 1 rank": subjects.trainer(num_workers=2),
        "2 workers, 2 ranks": subjects.trainer(world, num_workers=2),
        "4 workers, 2 ranks": subjects.trainer(world, num_workers=4),
        "4 workers, 2 ranks, exact": subjects.trainer(world, num_workers=4, exact=True),
    }

    def one_cycle(trainer: Trainer) -> Subject:
        def run() -> None:
            if world.is_root or trainer.world is world:
                trainer.run_cycle()
            world.wait()

        return run

    timed = {name: one_cycle(one) for name, one in trainers.items()}
    seconds = interleave(timed, rounds)
    if world.is_root:
        heading("A cycle in fp32 on two cores; in brackets, rank 0's collect + update + allreduce")
        for name, trainer in trainers.items():
            spent, cycles = trainer.counters.seconds, trainer.counters.cycle
            phases = " + ".join(f"{1e3 * spent[one] / cycles:.0f}" for one in _PHASES)
            report(f"{name} [{phases}]", 1e3 * seconds[name], "ms")
        alone, spread, plain, exact = seconds.values()
        report("2 workers: speed on 2 ranks against 1", alone / spread)
        report("4 workers: time with --exact against without", exact / plain)

    with ExitStack() as cleanup:
        if world.is_root:
            busy = cleanup.enter_context(subprocess.Popen(_BUSY, start_new_session=True))
            cleanup.callback(busy.kill)
        alone, spread = interleave(dict(list(timed.items())[:2]), rounds).values()
    if world.is_root:
        report("2 workers, beside a busy process: speed on 2 ranks against 1", alone / spread)
