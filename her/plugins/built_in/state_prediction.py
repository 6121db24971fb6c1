"""Teaches the encoder the state that only the critic sees (the bottleneck of Pinto et al. 2018).

The actor's own gradient says little about where things are. The state says it in every row.
"""

from dataclasses import dataclass

from torch import Tensor, nn

from her.agent.losses import Batch, Networks, loss
from her.agent.networks import Shapes
from her.agent.restricted import Restricted
from her.base.errors import InputError
from her.plugins.plugin import Plugin


@dataclass
class StatePrediction(Plugin):
    weight: float

    def networks(self, shapes: Shapes) -> dict[str, nn.Module]:
        self._n_numbers = shapes.inputs - shapes.features
        shown = range(shapes.inputs) if self.run.layout.has_goal_image else shapes.state
        self._shown = [place for place in shown if place < self._n_numbers]
        if not (self._shown and shapes.features):
            raise InputError("--state-prediction needs images and numbers in the inputs. Drop it.")
        return {"state_predictor": nn.Linear(shapes.features, len(self._shown))}

    @loss(trains=("state_predictor", "encoder"))
    def prediction_loss(self, networks: Networks, batch: Batch) -> Tensor:
        predicted: Tensor = networks["state_predictor"](batch.inputs[:, self._n_numbers :])
        # It takes slices. A list of indices is copied from the host, which a CUDA graph forbids.
        state: Tensor = Restricted(nn.Identity(), self._shown)(batch.inputs.detach())
        # Squared errors would spend the features on what no image shows, such as velocities.
        return self.weight * (predicted - state).abs().mean()
