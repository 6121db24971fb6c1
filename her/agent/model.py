"""A run's networks and their targets. All ranks hold equal ones."""

import copy
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from her.agent.buffers import Buffers
from her.agent.encoder import Encoder, with_features
from her.agent.losses import Batch, Networks
from her.agent.networks import Mlp
from her.base.arrays import Array, State


class Model:
    """Outside a loss, the networks are in eval mode and take no gradient.

    Their weights are views of flat vectors, so that Allreduce, Adam and Polyak are one call each.
    `acting` and `averaged` are snapshots of the actor and the encoder, in fp32 and in host memory.
    """

    def __init__(
        self, trained: nn.ModuleDict, device: torch.device, precision: str, *, has_user_code: bool
    ) -> None:
        self.trained, self.device, self.has_user_code = trained, device, has_user_code
        self._note_what_learns()
        policy = nn.ModuleDict({x: trained[x] for x in ("actor", "encoder") if x in trained}).eval()
        self.acting, self.averaged = copy.deepcopy(policy), copy.deepcopy(policy)
        for module in trained.to(device).modules():
            if isinstance(module, Mlp) and precision == "bf16":
                module.hidden_dtype = torch.bfloat16
        self.targets = copy.deepcopy(trained)
        self.networks = Networks(dict(trained), Networks(dict(self.targets)))
        self.buffers = Buffers(nn.ModuleList([trained, self.targets]), device)
        copies = (trained, self.targets, self.acting, self.averaged)
        self.weights, self.target_weights, *_ = map(_flattened, copies)

    @contextmanager
    def learning(self, names: Collection[str]) -> Iterator[list[Tensor]]:
        """For one loss: all networks are in train mode, and the named ones take a gradient."""
        weights = [one for name in names for one in self._learnable[name]]
        try:
            self._switch(weights, is_training=True)
            yield weights
        finally:
            self._switch(weights, is_training=False)

    @contextmanager
    def editing(self) -> Iterator[None]:
        """For changes to `trained` and `targets` from outside: in place, or by a new `.data`."""
        for weights in self._learnable.values():
            for one in weights:
                one.requires_grad_(True)
        with torch.no_grad():
            yield
        self._note_what_learns()
        for networks, vector in ((self.trained, self.weights), (self.targets, self.target_weights)):
            vector.copy_(nn.utils.parameters_to_vector(networks.parameters()))
            nn.utils.vector_to_parameters(vector, networks.parameters())
        self._publish()

    def encoded(self, batch: Batch) -> Batch:
        """Append the features of the batch's images to its inputs. Each image is encoded once."""
        if batch.images is None:
            return batch
        inputs = with_features(batch.inputs, self.trained["encoder"], batch.images)
        following = with_features(batch.next_inputs, self.targets["encoder"], batch.next_images)
        batch = replace(batch, inputs=inputs, next_inputs=following)
        if batch.one_step_images is None:
            return batch
        after = with_features(batch.one_step_inputs, self.targets["encoder"], batch.one_step_images)
        return replace(batch, one_step_inputs=after)

    @property
    def measures_pixels(self) -> bool:
        return "encoder" in self.trained and isinstance(self.trained["encoder"], Encoder)

    def add_pixel_sums(self, sums: Array) -> None:
        cast(Encoder, self.trained["encoder"]).add(sums)
        self._publish()

    def move_targets(self, polyak: float) -> None:
        self.target_weights.lerp_(self.weights, 1 - polyak)
        self._publish()

    def state_dict(self) -> State:
        return {
            "weights": self.weights.cpu().numpy(),
            "target_weights": self.target_weights.cpu().numpy(),
            "buffers": {name: one.cpu().numpy() for name, one in self.trained.named_buffers()},
            "shapes": {name: one.shape for name, one in self.trained.named_parameters()},
        }

    def load_state_dict(self, state: State) -> None:
        self.weights.copy_(torch.from_numpy(state["weights"]))
        self.target_weights.copy_(torch.from_numpy(state["target_weights"]))
        for name, buffer in self.trained.named_buffers():
            buffer.copy_(torch.tensor(state["buffers"][name]))
        self._publish()

    def _note_what_learns(self) -> None:
        self._learnable: dict[str, list[Tensor]] = {
            name: [one for one in network.parameters() if one.requires_grad]
            for name, network in self.trained.items()
        }
        self.trained.requires_grad_(False).eval()

    def _switch(self, weights: list[Tensor], *, is_training: bool) -> None:
        for one in weights:
            one.requires_grad_(is_training)
        if self.has_user_code:  # the stock networks have no modes
            self.trained.train(is_training)
            self.targets.train(is_training)

    def _publish(self) -> None:
        """Give the targets the networks' buffers, and take new snapshots to act with."""
        pairs = [*zip(self.targets.buffers(), self.trained.buffers(), strict=True)]
        for snapshot, source in ((self.acting, self.trained), (self.averaged, self.targets)):
            for name, network in snapshot.items():
                pairs += zip(network.parameters(), source[name].parameters(), strict=True)
                pairs += zip(network.buffers(), source[name].buffers(), strict=True)
        for old, new in pairs:
            old.copy_(new)
        self.buffers.adopt()


def _flattened(networks: nn.Module) -> Tensor:
    """Move the weights into one vector, of which they are then views."""
    vector = nn.utils.parameters_to_vector(networks.parameters())
    nn.utils.vector_to_parameters(vector, networks.parameters())
    return vector
