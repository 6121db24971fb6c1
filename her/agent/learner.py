"""Turns batches into better weights: gradient, reduction over workers, optimiser step."""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from her.agent.algorithms import algorithm_of, losses_for, networks_for
from her.agent.device import CPU
from her.agent.graphs import Graphed
from her.agent.losses import Batch, Loss, Networks
from her.agent.networks import Mlp, TwinCritic
from her.agent.optimizer import FlatOptimizer
from her.base.arrays import State
from her.base.errors import NonFiniteError
from her.base.seeding import Purpose, draw_seeds, stream
from her.base.stopwatch import Stopwatch
from her.config.settings import Config, workers_of
from mpi_utils.reduce import WorkerSum, scaled_learning_rate
from mpi_utils.world import World


def effective_learning_rates(config: Config) -> dict[str, float]:
    rates = {"actor": config.lr_actor, "critic": config.lr_critic}
    if algorithm_of(config).is_soft:
        rates["temperature"] = config.lr_actor
    return {
        name: scaled_learning_rate(rate, config.lr_scaling, workers_of(config))
        for name, rate in rates.items()
    }


class Learner:
    """One replica of the networks and their optimiser. All ranks hold the same one.

    `weights`, `target_weights`, `gradient` and the two actors for acting lie in host memory. On a
    GPU, updates work on copies there, and the weights come back at the end of each cycle.
    """

    def __init__(
        self,
        config: Config,
        world: World,
        input_size: int,
        action_size: int,
        losses: Mapping[str, Loss] | None = None,
        device: torch.device = CPU,
    ) -> None:
        self._config, self.losses, self._device = config, losses or losses_for(config), device
        self._n_workers, self._n_updates = workers_of(config), 0
        self._workers_per_batch = 1 if config.exact else len(world.share(self._n_workers))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(draw_seeds(stream(config.seed, Purpose.NETWORKS), 1)[0])
            trained = networks_for(config, input_size, action_size)

        # All weights live in flat vectors, so that Allreduce, Adam and Polyak are one call each.
        initial = nn.utils.parameters_to_vector(trained.parameters()).detach()
        self.weights = torch.tensor(world.broadcast(initial.numpy()))
        self.target_weights = self.weights.clone()
        self.actor = _frozen(trained, self.weights)["actor"]  # plain layers, in fp32
        self.average_actor = _frozen(trained, self.target_weights)["actor"]
        self._live_weights = self._on_device(self.weights)
        self._live_targets = self._on_device(self.target_weights)
        self.networks = self._networks(trained.to(device))
        self._parameters = list(trained.parameters())
        self._graphs: dict[tuple[str, ...], Graphed] = {}  # by the losses that are due

        # The losses ride behind the gradient, so that they need no Allreduce of their own.
        size = len(self.weights)
        self._sum = WorkerSum(world, self._n_workers, size + len(self.losses), ordered=config.exact)
        self._parts = list(torch.from_numpy(self._sum.parts))
        self.gradient = torch.from_numpy(self._sum.total[:size])
        self._live_gradient = self._on_device(self.gradient)
        self._optimizer = FlatOptimizer(
            self._live_weights,
            self._live_gradient,
            sizes={name: sum(map(torch.numel, net.parameters())) for name, net in trained.items()},
            rates=effective_learning_rates(config),
            adam_eps=config.adam_eps if config.optimizer == "adam" else None,
        )

    def update(self, batches: Sequence[Batch], stopwatch: Stopwatch) -> dict[str, float]:
        """One step. It takes a batch for each local worker if exact, and else their joined batch.

        Returns each loss that was due, as its mean over all workers.
        """
        self._n_updates += 1
        due = tuple(filter(self._is_due, self.losses))
        for batch, part in zip(batches, self._parts, strict=True):
            self._write_gradient(batch, due, part)
        with stopwatch.timing("allreduce"):
            self._sum.reduce()
        if self._config.grad_reduce == "mean":
            self.gradient /= self._n_workers
        self._live_gradient.copy_(self.gradient)
        self._optimizer.step(self._is_due)
        means = self._sum.total[len(self.weights) :] / self._n_workers
        return dict(zip(due, means.tolist(), strict=False))

    def close_cycle(self) -> None:
        """Move the target networks towards the trained ones."""
        self.weights.copy_(self._live_weights)
        self.target_weights.lerp_(self.weights, 1 - self._config.polyak)
        self._live_targets.copy_(self.target_weights)

    def values(self, inputs: Tensor) -> Tensor:
        """The first critic's value of the actor's action, for each row of inputs."""
        with torch.no_grad():
            inputs = inputs.to(self._device, copy=True)  # torch's own copy is always aligned alike
            return self.networks.first_critic(inputs, self.networks.actor(inputs)).cpu()

    def diagnostics(self) -> dict[str, float]:
        """Columns for the log, about the latest update."""
        columns = {
            f"{network}_{name}": value
            for network in filter(self._is_due, ("actor", "critic"))
            for name, value in self._optimizer.last_step(network)._asdict().items()
        }
        if algorithm_of(self._config).is_soft:
            columns["temperature"] = self.networks.log_temperature.exp().item()
        return columns

    def state_dict(self) -> State:
        return {
            "weights": self.weights.numpy(),
            "target_weights": self.target_weights.numpy(),
            "optimizer": self._optimizer.state_dict(),
            "updates": self._n_updates,
        }

    def load_state_dict(self, state: State) -> None:
        self._live_weights.copy_(self.weights.copy_(torch.from_numpy(state["weights"])))
        self.target_weights.copy_(torch.from_numpy(state["target_weights"]))
        self._live_targets.copy_(self.target_weights)
        self._optimizer.load_state_dict(state["optimizer"])
        self._n_updates = state["updates"]

    def _networks(self, trained: nn.ModuleDict) -> Networks:
        nn.utils.vector_to_parameters(self._live_weights, trained.parameters())
        dtype = torch.bfloat16 if self._config.precision == "bf16" else torch.float32
        for module in trained.modules():
            if isinstance(module, Mlp):
                module.kernel_dtype = dtype
        frozen = _frozen(trained, self._live_weights)["critic"]
        targets = _frozen(trained, self._live_targets)
        temperature = trained["temperature"].parameters() if "temperature" in trained else ()
        return Networks(
            trained["actor"],
            trained["critic"],
            frozen,
            frozen.twins[0] if isinstance(frozen, TwinCritic) else frozen,
            targets["actor"],
            targets["critic"],
            *temperature,
        )

    def _is_due(self, name: str) -> bool:
        """Whether this update has a network or a loss. TD3 delays all but the critic's."""
        delay = self._config.policy_delay if algorithm_of(self._config).delays_actor else 1
        return self._n_updates % delay == 0 or name.startswith("critic")

    def _on_device(self, vector: Tensor) -> Tensor:
        return vector if self._device == CPU else vector.to(self._device, copy=True)

    def _write_gradient(self, batch: Batch, due: tuple[str, ...], out: Tensor) -> None:
        if self._device == CPU:
            self._gradient_and_losses(batch, due, out)
        else:
            if due not in self._graphs:
                self._graphs[due] = Graphed(
                    partial(self._gradient_and_losses, due=due), self._device
                )
            out.copy_(self._graphs[due](batch))
        if not math.isfinite(out.sum()):
            values = zip(due, out[len(self.weights) :].tolist(), strict=False)
            raise NonFiniteError(
                f"NaN or infinity in a gradient ({', '.join(f'{n} {v:g}' for n, v in values)}). "
                "The learning rates may be too high, or a hindsight reward not finite."
            )

    def _gradient_and_losses(
        self, batch: Batch, due: tuple[str, ...], out: Tensor | None = None
    ) -> Tensor:
        """Both in one vector, summed over the workers whose samples the batch holds."""
        losses = [self.losses[name](self.networks, batch, self._config) for name in due]
        # A loss is a mean over the joined batch: times the workers, it is the sum of theirs.
        summed = torch.stack(losses) * self._workers_per_batch
        gradients = torch.autograd.grad(summed.sum(), self._parameters, materialize_grads=True)
        pieces = [*(gradient.reshape(-1) for gradient in gradients), summed.detach()]
        if idle := len(self.losses) - len(due):
            pieces.append(summed.new_zeros(idle))
        return torch.cat(pieces, out=out)


def _frozen(networks: nn.ModuleDict, weights: Tensor) -> nn.ModuleDict:
    """A copy of the networks that reads its weights from the vector, and takes no gradient."""
    twin = copy.deepcopy(networks).requires_grad_(False)
    nn.utils.vector_to_parameters(weights, twin.parameters())
    return twin
