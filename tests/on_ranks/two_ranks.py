"""Three trainings through the Python call. In the last, rank 1's weights are nudged in epoch 2."""

from support import tiny

import her
from her.training.cycle import Trainer

her.train(tiny(run_dir="stopped"), on_epoch=lambda row: print("on_epoch was called") or True)

paper = {"num_workers": her.Config.from_preset("paper").num_workers, "n_cycles": 50, "n_batches": 1}
her.train(tiny(run_dir="paper", n_epochs=1, env_kwargs={"max_episode_steps": 50}, **paper))

run_cycle = Trainer.run_cycle


def drifting_cycle(trainer):
    run_cycle(trainer)
    if trainer.world.rank == 1 and trainer.counters.epoch == 1:
        trainer.replica.model.weights[0] += 1e-6


Trainer.run_cycle = drifting_cycle
her.train(tiny(run_dir="drifted"))
