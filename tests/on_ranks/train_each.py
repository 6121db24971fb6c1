"""The trainings of `Mpi.train_each`, one after another."""

import pickle
import sys
from pathlib import Path

from support import tiny

import her

for changes in pickle.loads(Path(sys.argv[1], "runs.pickle").read_bytes()):
    her.train(tiny(**changes))
