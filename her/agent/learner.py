"""Turns batches into better weights: gradient, reduction over workers, optimiser step."""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from her.agent.ddpg import DDPG
from her.agent.device import CPU
from her.agent.losses import Batch, Loss, Networks, over_heads
from her.agent.networks import Mlp
from her.agent.optimizer import FlatOptimizer
from her.agent.recorded import Recorded
from her.base.arrays import Array, State
from her.base.errors import NonFiniteError
from her.base.stopwatch import Stopwatch
from her.config.settings import Config, workers_of
from mpi_utils.reduce import WorkerSum, scaled_learning_rate
from mpi_utils.world import World


class Learner:
    """One replica of the networks and their optimiser. All ranks hold the same one.

    `weights`, `target_weights`, `gradient` and the two actors for acting lie in host memory. On a
    GPU, updates work on copies there, and the weights come back at the end of each cycle.
    """

    def __init__(
        self,
        config: Config,
        world: World,
        algorithm: DDPG,
        trained: nn.ModuleDict,
        losses: Mapping[str, Loss],
        device: torch.device,
        *,
        is_foreign: bool,
    ) -> None:
        """`is_foreign`: whether a user's code may take part in the gradient."""
        self._is_foreign = is_foreign
        self._config, self.algorithm, self.losses, self.device = config, algorithm, losses, device
        self._n_workers, self._n_updates = workers_of(config), 0
        self.actor_rests_for = 0  # updates, from the start of the run
        self._workers_per_batch = 1 if config.exact else len(world.share(self._n_workers))

        # All weights live in flat vectors, so that Allreduce, Adam and Polyak are one call each.
        initial = nn.utils.parameters_to_vector(trained.parameters()).detach()
        self.weights = torch.tensor(world.broadcast(initial.numpy()))
        self.target_weights = self.weights.clone()
        acting = [_frozen(trained, one) for one in (self.weights, self.target_weights)]
        self.actor, self.average_actor = (one["actor"] for one in acting)  # plain layers, in fp32
        self._live_weights = self._on_device(self.weights)
        self._live_targets = self._on_device(self.target_weights)
        self.trained = self._linked(trained.to(device))
        self.targets = _frozen(trained, self._live_targets)
        self._copies = [*acting, trained, self.targets, _frozen(trained, self._live_weights)]
        frozen, target = dict(self._copies[-1]), Networks(dict(self.targets))
        self.networks = Networks(frozen, target)
        self.seen_by = {
            name: Networks(frozen | {one: trained[one] for one in loss.trains}, target)
            for name, loss in losses.items()
        }
        self._parameters = list(trained.parameters())
        self._recorded: dict[tuple[str, ...], Recorded] = {}  # by the losses that are due

        # The losses ride behind the gradient, so that they need no Allreduce of their own.
        size = len(self.weights)
        self._sum = WorkerSum(world, self._n_workers, size + len(self.losses), ordered=config.exact)
        self._parts = list(torch.from_numpy(self._sum.parts))
        # The one part of a rank on the CPU is written directly. Any other goes through this.
        is_direct = device == CPU and len(self._parts) == 1
        self._out = self._parts[0] if is_direct else self._parts[0].to(device, copy=True)
        self.gradient = torch.from_numpy(self._sum.total[:size])
        self._live_gradient = self._on_device(self.gradient)
        self.optimizer = FlatOptimizer(
            self._live_weights,
            self._live_gradient,
            sizes={name: sum(map(torch.numel, net.parameters())) for name, net in trained.items()},
            rates={name: _learning_rate(config, name) for name in trained},
            adam_eps=config.adam_eps if config.optimizer == "adam" else None,
        )

    def update(self, batches: Sequence[Batch], stopwatch: Stopwatch) -> dict[str, float]:
        """One step. It takes a batch for each local worker if exact, and else their joined batch.

        Returns each loss that was due, as its mean over all workers.
        """
        self._n_updates += 1
        due = tuple(
            name
            for name, loss in self.losses.items()
            if not loss.trains or any(map(self._is_due, loss.trains))
        )
        for batch, part in zip(batches, self._parts, strict=True):
            self._write_gradient(batch, due, part)
        with stopwatch.timing("allreduce"):
            self._sum.reduce()
        if self._config.grad_reduce == "mean":
            self.gradient /= self._n_workers
        if self._live_gradient is not self.gradient:
            self._live_gradient.copy_(self.gradient)
        self.optimizer.step(self._is_due)
        means = self._sum.total[len(self.weights) :] / self._n_workers
        return dict(zip(due, means.tolist(), strict=False))

    def move_targets(self) -> None:
        """Polyak averaging, once a cycle."""
        self.weights.copy_(self._live_weights)
        self.target_weights.lerp_(self.weights, 1 - self._config.polyak)
        self._live_targets.copy_(self.target_weights)
        if self._is_foreign:
            self._recorded.clear()  # they hold Python values, which a plugin may now change

    def adopt_changes(self) -> None:
        """After `trained` or `targets` were changed from outside, in place or by a new `.data`."""
        for networks, live, host in (
            (self.trained, self._live_weights, self.weights),
            (self.targets, self._live_targets, self.target_weights),
        ):
            host.copy_(live.copy_(nn.utils.parameters_to_vector(networks.parameters()).detach()))
            nn.utils.vector_to_parameters(live, networks.parameters())

    def td_errors(self, batch: Batch) -> Tensor:
        """Each row's target minus its value."""
        with torch.no_grad():
            batch = batch.to(self.device)
            values = self.networks.critic(batch.inputs, batch.actions)
            return over_heads(self.algorithm.targets(self.networks, batch) - values).cpu()

    def columns(self) -> dict[str, float]:
        """For the log, about the latest update."""
        return {
            f"{network}_{name}": value
            for network in filter(self._is_due, ("actor", "critic"))
            for name, value in self.optimizer.last_step(network)._asdict().items()
        } | self.algorithm.columns(self.networks)

    def named_weights(self, *, of_targets: bool = False) -> dict[str, Array]:
        return {
            name: one.numpy().copy() for name, one in self._copies[of_targets].state_dict().items()
        }

    def load_named_weights(
        self, weights: Mapping[str, Array], targets: Mapping[str, Array]
    ) -> None:
        for networks, arrays in ((self.trained, weights), (self.targets, targets)):
            networks.load_state_dict({name: torch.tensor(one) for name, one in arrays.items()})
        self.adopt_changes()
        self._load_constants(weights)

    def state_dict(self) -> State:
        return {
            "weights": self.weights.numpy(),
            "target_weights": self.target_weights.numpy(),
            "optimizer": self.optimizer.state_dict(),
            "updates": self._n_updates,
            "actor_rests_for": self.actor_rests_for,
            "shapes": {name: one.shape for name, one in self.trained.named_parameters()},
            "constants": {name: one.cpu().numpy() for name, one in self.trained.named_buffers()},
        }

    def load_state_dict(self, state: State) -> None:
        self._live_weights.copy_(self.weights.copy_(torch.from_numpy(state["weights"])))
        self.target_weights.copy_(torch.from_numpy(state["target_weights"]))
        self._live_targets.copy_(self.target_weights)
        self.optimizer.load_state_dict(state["optimizer"])
        self._n_updates, self.actor_rests_for = state["updates"], state["actor_rests_for"]
        self._load_constants(state["constants"])

    def _load_constants(self, arrays: Mapping[str, Array]) -> None:
        """Modules' buffers, of which each copy has its own."""
        for networks in self._copies:
            for name, constant in networks.named_buffers():
                if name in arrays:
                    constant.copy_(torch.tensor(arrays[name]))

    def _linked(self, trained: nn.ModuleDict) -> nn.ModuleDict:
        nn.utils.vector_to_parameters(self._live_weights, trained.parameters())
        dtype = torch.bfloat16 if self._config.precision == "bf16" else torch.float32
        for module in trained.modules():
            if isinstance(module, Mlp):
                module.hidden_dtype = dtype
        return trained

    def _is_due(self, network: str) -> bool:
        rests = network == "actor" and self._n_updates <= self.actor_rests_for
        return not rests and self.algorithm.is_due(network, self._n_updates)

    def _on_device(self, vector: Tensor) -> Tensor:
        return vector if self.device == CPU else vector.to(self.device, copy=True)

    def _write_gradient(self, batch: Batch, due: tuple[str, ...], out: Tensor) -> None:
        if due not in self._recorded:
            function = partial(self.compute_gradient, due)
            self._recorded[due] = Recorded(function, self.device, is_foreign=self._is_foreign)
        self._recorded[due](batch)
        if out is not self._out:
            out.copy_(self._out)
        if not math.isfinite(out.sum()):
            values = zip(due, out[len(self.weights) :].tolist(), strict=False)
            raise NonFiniteError(
                f"NaN or infinity in a gradient ({', '.join(f'{n} {v:g}' for n, v in values)}). "
                "The learning rates may be too high, or a hindsight reward not finite."
            )

    def compute_gradient(self, due: tuple[str, ...], batch: Batch) -> None:
        """The gradient and then the losses, in one vector, summed over the batch's workers."""
        losses = [self.losses[name].function(self.seen_by[name], batch) for name in due]
        # A loss is a mean over the joined batch: times the workers, it is the sum of theirs.
        summed = torch.stack(losses) * self._workers_per_batch
        learning = [one for one in self._parameters if one.requires_grad]
        gradients = iter(torch.autograd.grad(summed.sum(), learning, materialize_grads=True))
        pieces = [
            (next(gradients) if one.requires_grad else torch.zeros_like(one)).reshape(-1)
            for one in self._parameters
        ]
        idle = summed.new_zeros(len(self.losses) - len(due))
        torch.cat([*pieces, summed.detach(), idle], out=self._out)


def _learning_rate(config: Config, network: str) -> float:
    rate = config.lr_actor if network in ("actor", "temperature") else config.lr_critic
    return scaled_learning_rate(rate, config.lr_scaling, workers_of(config))


def _frozen(networks: nn.ModuleDict, weights: Tensor) -> nn.ModuleDict:
    """A copy of the networks that reads its weights from the vector, and takes no gradient."""
    twin = copy.deepcopy(networks).requires_grad_(False)
    nn.utils.vector_to_parameters(weights, twin.parameters())
    return twin
