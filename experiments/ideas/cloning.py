"""Behaviour cloning, as the baseline for learning from logged data.

her train --algorithm experiments/ideas/cloning.py:Cloning --dataset logged.npz
"""

from torch import Tensor

import her


class Cloning(her.Algorithm):
    """Imitate the logged actions. With hindsight goals this is GCSL (Ghosh et al. 2021)."""

    @her.loss(trains="actor")
    def actor_loss(self, networks: her.Networks, batch: her.Batch) -> Tensor:
        errors: Tensor = networks.actor(batch.inputs) - batch.actions
        return errors.square().sum(dim=1).mean()
