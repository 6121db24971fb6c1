"""A run's networks and their targets. All ranks hold equal ones."""

import copy
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from her.agent.algorithm import Batch, Networks
from her.agent.encoder import Encoder
from her.agent.features import Percept, with_features
from her.agent.networks import Mlp
from her.base.arrays import Array, State


class Model:
    """Outside a loss, the networks are in eval mode and take no gradient.

    Their weights are views of flat vectors, so that Allreduce, Adam and Polyak are one call each.
    `acting` and `averaged` are snapshots of the actor and the `readers`, in fp32 and on the host.
    """

    def __init__(
        self,
        trained: nn.ModuleDict,
        device: torch.device,
        precision: str,
        *,
        has_user_code: bool,
        readers: tuple[str, ...] = (),
    ) -> None:
        self.readers = readers  # the names of the networks that give features to the others
        self.trained = trained
        self.device = device
        self.has_user_code = has_user_code
        self._find_learnable_weights()
        of_policy = {name: trained[name] for name in ("actor", *readers)}
        self.acting = copy.deepcopy(nn.ModuleDict(of_policy).eval())
        self.averaged = copy.deepcopy(self.acting)
        for module in trained.to(device).modules():
            if isinstance(module, Mlp) and precision == "bf16":
                module.hidden_dtype = torch.bfloat16
        self.targets = copy.deepcopy(trained)
        self.networks = Networks(dict(trained), Networks(dict(self.targets)))
        self.buffers = Buffers(nn.ModuleList([trained, self.targets]), device)
        self.weights = _flattened(trained)
        self.target_weights = _flattened(self.targets)
        # The last bits of an action depend on where the weights lie, so the snapshots lie alike.
        _flattened(self.acting)
        _flattened(self.averaged)

    @contextmanager
    def learning(self, names: Collection[str]) -> Iterator[list[Tensor]]:
        """For one loss: all networks are in train mode, and the named ones take a gradient."""
        weights = [weight for name in names for weight in self._learnable[name]]
        try:
            self._switch(weights, is_training=True)
            yield weights
        finally:
            self._switch(weights, is_training=False)

    @contextmanager
    def editing(self) -> Iterator[None]:
        """For changes to `trained` and `targets` from outside: in place, or by a new `.data`."""
        for weights in self._learnable.values():
            for weight in weights:
                weight.requires_grad_(True)
        with torch.no_grad():
            yield
        self._find_learnable_weights()
        for networks, vector in ((self.trained, self.weights), (self.targets, self.target_weights)):
            vector.copy_(nn.utils.parameters_to_vector(networks.parameters()))
            nn.utils.vector_to_parameters(vector, networks.parameters())
        self._publish()

    def encoded(self, batch: Batch) -> Batch:
        """Append the features of the batch's images and windows to its inputs."""
        if not self.readers:
            return batch
        changes = {}
        for prefix in ("", "next_", "one_step_"):
            parts = (getattr(batch, prefix + name) for name in ("inputs", "images", "windows"))
            percept = Percept(*parts)
            networks = self.targets if prefix else self.trained
            readers = (getattr(networks, name, None) for name in ("encoder", "memory"))
            if percept.numbers is not None:
                changes[f"{prefix}inputs"] = with_features(percept, *readers)
        return replace(batch, **changes)  # type: ignore[arg-type]

    @property
    def measures_pixels(self) -> bool:
        return "encoder" in self.readers and isinstance(self.trained["encoder"], Encoder)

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
            "buffers": {
                name: buffer.cpu().numpy() for name, buffer in self.trained.named_buffers()
            },
            "shapes": {name: weight.shape for name, weight in self.trained.named_parameters()},
        }

    def load_state_dict(self, state: State) -> None:
        self.weights.copy_(torch.from_numpy(state["weights"]))
        self.target_weights.copy_(torch.from_numpy(state["target_weights"]))
        for name, buffer in self.trained.named_buffers():
            buffer.copy_(torch.tensor(state["buffers"][name]))
        self._publish()

    def _find_learnable_weights(self) -> None:
        self._learnable: dict[str, list[Tensor]] = {
            name: [weight for weight in network.parameters() if weight.requires_grad]
            for name, network in self.trained.items()
        }
        self.trained.requires_grad_(False).eval()

    def _switch(self, weights: list[Tensor], *, is_training: bool) -> None:
        for weight in weights:
            weight.requires_grad_(is_training)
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


class Buffers:
    """Keeps modules' buffers, such as batch norm's running statistics, equal on all ranks.

    Every worker's forward passes start from the same buffers. Their changes are then averaged.
    """

    def __init__(self, networks: nn.Module, device: torch.device) -> None:
        self._homes = [
            (module, name)
            for module in networks.modules()
            for name, _ in module.named_buffers(recurse=False)
        ]
        self._tensors = [getattr(*home) for home in self._homes]
        sizes = [tensor.numel() for tensor in self._tensors]
        self.values = torch.zeros(sum(sizes), dtype=torch.float64, device=device)
        pieces = zip(self.values.split(sizes), self._tensors, strict=False)  # type: ignore[no-untyped-call]
        self._views = [piece.view_as(tensor) for piece, tensor in pieces]
        self.adopt()

    def adopt(self) -> None:
        """Take what the modules now hold as the common values."""
        self.values.copy_(self._read())
        self.restore()

    def changes(self) -> Tensor:
        now = self._read()
        return (now - self.values).where(now != self.values, 0).float()  # a mask may hold infinity

    def restore(self) -> None:
        """Put the common values back, in the same tensors even if a module assigned new ones."""
        for (module, name), tensor in zip(self._homes, self._tensors, strict=True):
            module._buffers[name] = tensor
        if self._tensors:
            torch._foreach_copy_(self._tensors, self._views)

    def add(self, changes: Tensor) -> None:
        if not self._tensors:
            return
        self.values += changes.to(self.values.device)
        self.restore()
        self.values.copy_(self._read())  # as the buffers' own types have rounded them

    def _read(self) -> Tensor:
        pieces = [module._buffers[name].detach().reshape(-1) for module, name in self._homes]  # type: ignore[union-attr]
        return torch.cat([self.values[:0], *pieces])


def _flattened(networks: nn.Module) -> Tensor:
    """Move the weights into one vector, of which they are then views."""
    vector = nn.utils.parameters_to_vector(networks.parameters())
    nn.utils.vector_to_parameters(vector, networks.parameters())
    return vector
