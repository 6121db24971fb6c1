"""`her` with little patience. Once epoch 1 is logged, the last rank's next step never returns."""

import ctypes
import sys
import time
from pathlib import Path

import toy_tasks

import her.job.startup  # so that the slow imports are not timed
import her.job.watchdog
from her.cli.main import main
from mpi_utils.world import World

step, world = toy_tasks.Point.step, World.start()


def stuck_step(self, action):
    if world.rank == world.size - 1 and Path("run/progress.csv").exists():
        Path("stuck").touch()
        if sys.argv[1] == "in C":
            mutex, libc = ctypes.create_string_buffer(64), ctypes.PyDLL(None)  # it keeps the GIL
            libc.pthread_mutex_lock(mutex)
            libc.pthread_mutex_lock(mutex)
        time.sleep(1000)
    return step(self, action)


toy_tasks.Point.step = stuck_step
her.job.watchdog.PATIENCE_SECONDS = 1
sys.exit(main(sys.argv[2:]))
