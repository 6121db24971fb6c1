"""An action that led to a hindsight goal is an example of how to get there: imitate it too.

After goal-conditioned supervised learning (Ghosh et al. 2021), as an extra loss.

her train --plugins experiments/ideas/imitation.py:HindsightImitation
"""

from dataclasses import dataclass

from torch import Tensor

import her


@dataclass
class HindsightImitation(her.Plugin):
    weight: float = 1.0

    @her.loss(trains="actor")
    def imitation_loss(self, networks: her.Networks, batch: her.Batch) -> Tensor:
        distances: Tensor = (networks.actor(batch.inputs) - batch.actions).square().sum(dim=1)
        return self.weight * (distances * batch.is_hindsight).mean()
