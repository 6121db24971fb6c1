"""Takes two updates on fixed batches under several settings, and saves what rank 0 ends with."""

import itertools
import sys

import numpy as np
from made_up import WORKERS, joined_batch, learner_for
from support import tiny

from mpi_utils.world import World

ALGORITHMS = {"ddpg": {}, "td3": {"policy_delay": 1}, "sac": {}, "tqc": {}}
CASES = {
    "mean": {"grad_reduce": "mean"},
    "mean, exact": {"grad_reduce": "mean", "exact": True},
    "sgd sum": {"optimizer": "sgd"},
    "sgd mean": {"optimizer": "sgd", "grad_reduce": "mean"},
    "sgd mean, linear": {"optimizer": "sgd", "grad_reduce": "mean", "lr_scaling": "linear"},
    "adam sum": {"adam_eps": 1e-3},
    "adam mean": {"adam_eps": 1e-3, "grad_reduce": "mean"},
    "adam mean, eps/N": {"adam_eps": 1e-3 / WORKERS, "grad_reduce": "mean"},
}


if __name__ == "__main__":
    world, results = World.start(), {}
    share = world.share(WORKERS)
    for algorithm, case in itertools.product(ALGORITHMS, CASES):
        name = f"{algorithm}: {case}"
        settings = {"algorithm": algorithm, **ALGORITHMS[algorithm], **CASES[case]}
        config = tiny(num_workers=WORKERS, **settings)
        learner = learner_for(config, world)
        groups = [[worker] for worker in share] if config.exact else [share]
        batches = [joined_batch(group) for group in groups]
        losses = learner.update(batches)
        results[f"{name} losses"] = list(losses.values())
        results[f"{name} gradient"] = learner.gradient.numpy().copy()
        learner.update(batches)
        results[name] = learner.model.weights.numpy()
    if world.is_root:
        np.savez(sys.argv[1], **results)
