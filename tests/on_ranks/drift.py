"""Trains through the Python call, while rank 1's weights are nudged in the second epoch."""

import sys

from support import tiny

import her
from her.training.cycle import Trainer

run_cycle = Trainer.run_cycle


def drifting_cycle(trainer):
    run_cycle(trainer)
    if trainer.world.rank == 1 and trainer.tally.epoch == 1:
        trainer.learner.weights[0] += 1e-6


Trainer.run_cycle = drifting_cycle
her.train(tiny(run_dir=sys.argv[1]))
