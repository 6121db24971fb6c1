"""Turns batches into better weights: gradient, reduction over workers, optimiser step."""

import copy
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from her.agent.algorithm import Algorithm
from her.agent.buffers import Buffers
from her.agent.device import CPU, seeded_torch
from her.agent.losses import Batch, Loss, Networks
from her.agent.networks import Mlp
from her.agent.optimizer import FlatOptimizer
from her.agent.recorded import Checked, Recorded
from her.base.arrays import Array, State
from her.base.errors import NonFiniteError
from her.base.notices import notice
from her.base.seeding import Purpose, draw_seeds, stream
from her.base.stopwatch import Stopwatch
from her.config.settings import Config, workers_of
from mpi_utils.reduce import WorkerSum, scaled_learning_rate
from mpi_utils.world import World


class Learner:
    """One replica of the networks, their targets and their optimiser. All ranks hold the same one.

    Outside a loss, the networks are in eval mode and take no gradient. `actor` and `average_actor`
    are snapshots to act with, in fp32 and in host memory.
    """

    def __init__(
        self,
        config: Config,
        world: World,
        algorithm: Algorithm,
        trained: nn.ModuleDict,
        losses: Mapping[str, Loss],
        device: torch.device,
        *,
        has_user_code: bool,
    ) -> None:
        self._config, self.algorithm, self.losses, self.device = config, algorithm, losses, device
        self._n_workers, self._n_updates = workers_of(config), 0
        self.actor_frozen_for = 0  # updates, from the start of the run
        self.has_user_code = has_user_code
        self._recorded: dict[tuple[str, ...], Recorded] = {}  # by the losses that are due
        self._has_given_notice = False

        # The stock losses are means over independent rows, so a rank's workers can share a batch.
        workers = world.share(self._n_workers)
        self.joins_batches = not (config.exact or has_user_code)
        self._workers_per_batch = len(workers) if self.joins_batches else 1
        seeds = draw_seeds(stream(config.seed, Purpose.NETWORKS, 1), self._n_workers)
        self._seeds = seeds[workers.start : workers.stop]

        self.trained = trained
        self._note_what_learns()
        self.actor, self.average_actor = (copy.deepcopy(trained["actor"]) for _ in range(2))
        for module in trained.to(device).modules():
            if isinstance(module, Mlp) and config.precision == "bf16":
                module.hidden_dtype = torch.bfloat16
        self.targets = copy.deepcopy(trained)
        self.networks = Networks(dict(trained), Networks(dict(self.targets)))
        self.buffers = Buffers(nn.ModuleList([trained, self.targets]), device)

        # All weights live in flat vectors, so that Allreduce, Adam and Polyak are one call each.
        self.weights, self.target_weights, *_ = map(
            _flattened, (trained, self.targets, self.actor, self.average_actor)
        )
        self.weights.copy_(torch.from_numpy(world.broadcast(self.weights.cpu().numpy())))
        self.target_weights.copy_(self.weights)
        self._publish()

        # The buffers' changes and the losses follow the gradient, so one Allreduce carries all.
        sizes = [len(self.weights), len(self.buffers.values), len(losses)]
        self._sum = WorkerSum(world, self._n_workers, sum(sizes), ordered=config.exact)
        self._parts = list(torch.from_numpy(self._sum.parts))
        self._totals = torch.from_numpy(self._sum.total).split(sizes)  # type: ignore[no-untyped-call]
        self.gradient = self._totals[0] if device == CPU else self._totals[0].to(device, copy=True)
        is_direct = device == CPU and self._workers_per_batch == len(workers)
        self._out = self._parts[0] if is_direct else self._parts[0].to(device, copy=True)
        self.optimizer = FlatOptimizer(
            self.weights,
            self.gradient,
            sizes={name: sum(map(torch.numel, net.parameters())) for name, net in trained.items()},
            rates={name: _learning_rate(config, name) for name in trained},
            adam_eps=config.adam_eps if config.optimizer == "adam" else None,
        )

    def update(self, batches: Sequence[Batch], stopwatch: Stopwatch) -> dict[str, float]:
        """One step, on a batch for each local worker, or on one for all if `joins_batches`.

        Returns each loss that was due, as its mean over all workers.
        """
        self._n_updates += 1
        due = tuple(
            name
            for name, loss in self.losses.items()
            if not loss.trains or any(map(self._is_due, loss.trains))
        )
        for index, batch in enumerate(batches):
            self._write_gradient(due, batch, seed=self._seeds[index] + self._n_updates)
            if index >= len(self._parts):
                self._parts[0] += self._out.cpu()
            elif self._out is not self._parts[index]:
                self._parts[index].copy_(self._out)
        with stopwatch.timing("allreduce"):
            self._sum.reduce()
        gradient, buffer_changes, losses = self._totals
        means = dict(zip(due, (losses.numpy() / self._n_workers).tolist(), strict=False))
        if self._config.grad_reduce == "mean":
            gradient /= self._n_workers
        if self.gradient is not gradient:
            self.gradient.copy_(gradient)
        if len(buffer_changes):
            self.buffers.add(buffer_changes / self._n_workers)
        self.optimizer.step(self._is_due)
        return means

    def compute_gradient(self, due: tuple[str, ...], batch: Batch) -> None:
        """Write the gradient, the buffers' changes and the losses into one vector.

        It changes nothing else, so that it can be recorded, replayed and run again as a check.
        """
        losses, gradients = [], dict[Tensor, Tensor]()
        try:
            for function, trains in (self.losses[name] for name in due):
                with self.learning(trains) as weights:
                    # Times its workers, the mean over a joined batch is the sum of their means.
                    losses.append(function(self.networks, batch) * self._workers_per_batch)
                    _accumulate(gradients, losses[-1], weights)
            pieces = [
                gradients[one] if one in gradients else torch.zeros_like(one)
                for one in self._parameters
            ]
            pieces += [self.buffers.changes()] if len(self.buffers.values) else []
            pieces += [*losses, self._out.new_zeros(len(self.losses) - len(due))]
            torch.cat([one.detach().reshape(-1) for one in pieces], out=self._out)
        finally:
            self.buffers.restore()

    @contextmanager
    def learning(self, names: Collection[str]) -> Iterator[list[Tensor]]:
        """For one loss: all networks are in train mode, and the named ones take a gradient."""
        weights = [one for name in names for one in self._learnable[name]]
        try:
            self._switch(weights, is_training=True)
            yield weights
        finally:
            self._switch(weights, is_training=False)

    def move_targets(self) -> None:
        """Polyak averaging, once a cycle."""
        self.target_weights.lerp_(self.weights, 1 - self._config.polyak)
        self._publish()
        if self.has_user_code:
            self._forget_recordings()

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
        self._forget_recordings()

    def td_errors(self, batch: Batch) -> Tensor:
        with torch.no_grad(), seeded_torch(self._n_updates, self.device):
            return self.algorithm.td_errors(self.networks, batch.to(self.device)).cpu()

    def columns(self) -> dict[str, float]:
        """For the log, about the latest update."""
        return {
            f"{network}_{name}": value
            for network in ("actor", "critic")
            if network in self.trained and self._is_due(network)
            for name, value in self.optimizer.last_step(network)._asdict().items()
        } | self.algorithm.columns(self.networks)

    def named_weights(self, *, of_targets: bool = False) -> dict[str, Array]:
        networks = self.targets if of_targets else self.trained
        return {name: one.cpu().numpy().copy() for name, one in networks.state_dict().items()}

    def state_dict(self) -> State:
        return {
            "weights": self.weights.cpu().numpy(),
            "target_weights": self.target_weights.cpu().numpy(),
            "buffers": {name: one.cpu().numpy() for name, one in self.trained.named_buffers()},
            "shapes": {name: one.shape for name, one in self.trained.named_parameters()},
            "optimizer": self.optimizer.state_dict(),
            "updates": self._n_updates,
            "actor_frozen_for": self.actor_frozen_for,
        }

    def load_state_dict(self, state: State) -> None:
        self.weights.copy_(torch.from_numpy(state["weights"]))
        self.target_weights.copy_(torch.from_numpy(state["target_weights"]))
        for name, buffer in self.trained.named_buffers():
            buffer.copy_(torch.tensor(state["buffers"][name]))
        self.optimizer.load_state_dict(state["optimizer"])
        self._n_updates, self.actor_frozen_for = state["updates"], state["actor_frozen_for"]
        self._publish()

    def _write_gradient(self, due: tuple[str, ...], batch: Batch, seed: int) -> None:
        if due not in self._recorded:
            parts = partial(self.compute_gradient, due), self.device, self._config.eager
            self._recorded[due] = (
                Checked(*parts, self._out, self._give_notice)
                if self.has_user_code
                else Recorded(*parts)
            )
        self._recorded[due](batch, seed)
        if not math.isfinite(self._out.sum()):
            values = zip(due, self._out[-len(self.losses) :].tolist(), strict=False)
            raise NonFiniteError(
                f"NaN or infinity in a gradient ({', '.join(f'{n} {v:g}' for n, v in values)}). "
                "The learning rates may be too high, or a hindsight reward not finite."
            )

    def _give_notice(self, reason: str) -> None:
        if not self._has_given_notice:
            notice(f"Updates use plain autograd, which is right but slower: {reason}.")
        self._has_given_notice = True

    def _forget_recordings(self) -> None:
        """They hold Python values, which a plugin may change between cycles."""
        for one in self._recorded.values():
            one.forget()

    def _is_due(self, network: str) -> bool:
        is_frozen = network == "actor" and self._n_updates <= self.actor_frozen_for
        return not is_frozen and self.algorithm.is_due(network, self._n_updates)

    def _note_what_learns(self) -> None:
        self._parameters = list(self.trained.parameters())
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
        """Give the targets the networks' buffers, and take new snapshots of the two actors."""
        pairs = [*zip(self.targets.buffers(), self.trained.buffers(), strict=True)]
        for snapshot, source in ((self.actor, self.trained), (self.average_actor, self.targets)):
            pairs += zip(snapshot.parameters(), source["actor"].parameters(), strict=True)
            pairs += zip(snapshot.buffers(), source["actor"].buffers(), strict=True)
        for old, new in pairs:
            old.copy_(new)
        self.buffers.adopt()


def _accumulate(gradients: dict[Tensor, Tensor], loss: Tensor, weights: list[Tensor]) -> None:
    if weights and loss.requires_grad:
        found = torch.autograd.grad(loss, weights, materialize_grads=True)
        for weight, one in zip(weights, found, strict=True):
            gradients[weight] = gradients[weight] + one if weight in gradients else one


def _learning_rate(config: Config, network: str) -> float:
    rate = config.lr_actor if network in ("actor", "temperature") else config.lr_critic
    return scaled_learning_rate(rate, config.lr_scaling, workers_of(config))


def _flattened(networks: nn.Module) -> Tensor:
    """Move the weights into one vector, of which they are then views."""
    vector = nn.utils.parameters_to_vector(networks.parameters())
    nn.utils.vector_to_parameters(vector, networks.parameters())
    return vector
