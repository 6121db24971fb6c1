"""The additions that bring a loss of their own."""

import torch
from torch import Tensor, nn

from her.agent.algorithm import Batch, Networks, loss
from her.agent.networks import Shapes
from her.agent.restricted import Restricted
from her.base.arrays import State
from her.base.errors import InputError
from her.plugins.built_in.addition import Addition, Profile
from her.plugins.plugin import Demos
from her.replay.buffer import ReplayBuffer


class Demonstrations(Addition):
    """Demonstrations in every batch, cloned with the Q filter (Nair et al. 2018)."""

    flag = "demos"

    def __init__(self, buffer: ReplayBuffer) -> None:
        self.buffer = buffer

    def demos(self) -> Demos:
        return Demos(self.buffer, self.run.config.demo_batch_size)

    @loss(trains="actor")
    def cloning_loss(self, networks: Networks, batch: Batch) -> Tensor:
        """The squared distance from the shown actions that the critic prefers to the actor's.

        For a Q network, it is the lead of its best action over the one that was shown.
        """
        settings = self.run.config
        inputs = self._of_demonstrations(batch.inputs)
        shown = self._of_demonstrations(batch.actions)
        actions: Tensor = networks.actor(inputs)
        weight = settings.bc_weight / settings.reward_unit
        if hasattr(networks.actor, "advantages"):
            leads = networks.value(inputs, actions) - networks.value(inputs, shown)
            return weight * leads.mean()
        distances = (actions - shown).square().sum(dim=1)
        if settings.q_filter:
            with torch.no_grad():
                gains = networks.value(inputs, shown) - networks.value(inputs, actions)
            distances = distances * (gains > 0)
        return weight * distances.mean()

    def state_dict(self) -> State:
        return {}  # the run folder keeps the episodes as a file

    def _of_demonstrations(self, rows: Tensor) -> Tensor:
        """The demonstrations are the last rows of each worker's part of the batch."""
        by_worker = torch.unflatten(rows, 0, (-1, self.run.config.batch_size))
        return by_worker[:, -self.run.config.demo_batch_size :].flatten(0, 1)


class StatePrediction(Addition):
    """Teaches the encoder the state that only the critic sees (Pinto et al. 2018).

    The actor's own gradient says little about where things are. The state says it in every row.
    """

    flag = "state_prediction"

    @classmethod
    def derive(cls, profile: Profile) -> float:
        layout = profile.task.layout
        of_actor = layout.columns_of(profile.config.actor_keys)
        of_critic_alone = layout.columns_of(profile.config.critic_keys) - of_actor
        actor_sees_images = layout.is_image[[*of_actor]].any()
        critic_sees_more = not layout.is_image[[*of_critic_alone]].all()
        has_rival = "prediction_loss" in profile.users_methods
        return float(actor_sees_images and critic_sees_more and not has_rival)

    def networks(self, shapes: Shapes) -> dict[str, nn.Module]:
        self._first_feature = shapes.inputs - shapes.features
        shown = range(shapes.inputs) if self.run.layout.has_goal_image else shapes.state
        self._shown = [place for place in shown if place < self._first_feature - shapes.past]
        if not (self._shown and shapes.features):
            raise InputError("--state-prediction needs images and numbers in the inputs. Drop it.")
        return {"state_predictor": nn.Linear(shapes.features, len(self._shown))}

    @loss(trains=("state_predictor", "encoder"))
    def prediction_loss(self, networks: Networks, batch: Batch) -> Tensor:
        predicted: Tensor = networks["state_predictor"](batch.inputs[:, self._first_feature :])
        # It takes slices. A list of indices is copied from the host, which a CUDA graph forbids.
        state: Tensor = Restricted(nn.Identity(), self._shown)(batch.inputs.detach())
        # Squared errors would spend the features on what no image shows, such as velocities.
        return self.run.config.state_prediction * (predicted - state).abs().mean()
