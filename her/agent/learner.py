"""Turns batches into better weights: gradient, reduction over workers, optimiser step."""

import copy
import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from her.agent.losses import LOSSES, Batch, Loss, Networks
from her.agent.networks import Actor, Critic, Mlp
from her.agent.optimizer import FlatOptimizer
from her.arrays import State
from her.config import Config, workers_of
from her.errors import NonFiniteError
from her.seeding import Purpose, draw_seeds, stream
from her.stopwatch import Stopwatch
from mpi_utils.reduce import WorkerSum, scaled_learning_rate
from mpi_utils.world import World


def effective_learning_rates(config: Config) -> dict[str, float]:
    rates = {"actor": config.lr_actor, "critic": config.lr_critic}
    return {
        name: scaled_learning_rate(rate, config.lr_scaling, workers_of(config))
        for name, rate in rates.items()
    }


class Learner:
    """One replica of the networks and their optimiser. All ranks hold the same one."""

    def __init__(
        self,
        config: Config,
        world: World,
        input_size: int,
        action_size: int,
        losses: Mapping[str, Loss] = LOSSES,
    ) -> None:
        self._config, self.losses = config, losses
        self._n_workers = workers_of(config)
        self._workers_per_batch = 1 if config.exact else len(world.share(self._n_workers))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(draw_seeds(stream(config.seed, Purpose.NETWORKS), 1)[0])
            actor = Actor(input_size, action_size, config.hidden_sizes)
            critic = Critic(input_size, action_size, config.hidden_sizes, config.layer_norm)
        trained = nn.ModuleList([actor, critic])
        self._parameters = list(trained.parameters())

        # All weights live in flat vectors, so that Allreduce, Adam and Polyak are one call each.
        initial = nn.utils.parameters_to_vector(self._parameters).detach()
        self.weights = torch.tensor(world.broadcast(initial.numpy()))
        self.target_weights = self.weights.clone()
        nn.utils.vector_to_parameters(self.weights, self._parameters)
        # For acting: plain layers, in fp32.
        self.actor = _frozen(trained, self.weights)[0]
        self.average_actor = _frozen(trained, self.target_weights)[0]
        for module in trained.modules():
            if isinstance(module, Mlp):
                module.kernel_dtype = (
                    torch.bfloat16 if config.precision == "bf16" else torch.float32
                )
        frozen, targets = (_frozen(trained, one) for one in (self.weights, self.target_weights))
        self.networks = Networks(actor, critic, frozen[1], targets[0], targets[1])

        # The losses ride behind the gradient, so that they need no Allreduce of their own.
        size = len(self.weights)
        self._sum = WorkerSum(world, self._n_workers, size + len(losses), ordered=config.exact)
        self._parts = list(torch.from_numpy(self._sum.parts))
        self.gradient = torch.from_numpy(self._sum.total[:size])
        self._optimizer = FlatOptimizer(
            self.weights,
            self.gradient,
            sizes=[sum(weight.numel() for weight in net.parameters()) for net in trained],
            rates=list(effective_learning_rates(config).values()),
            adam_eps=config.adam_eps if config.optimizer == "adam" else None,
        )

    def update(self, batches: Sequence[Batch], stopwatch: Stopwatch) -> dict[str, float]:
        """One step. It takes a batch for each local worker if exact, and else their joined batch.

        Returns each loss, as its mean over all workers.
        """
        for batch, part in zip(batches, self._parts, strict=True):
            self._write_gradient(batch, part)
        with stopwatch.timing("allreduce"):
            self._sum.reduce()
        if self._config.grad_reduce == "mean":
            self.gradient /= self._n_workers
        self._optimizer.step()
        means = self._sum.total[len(self.weights) :] / self._n_workers
        return dict(zip(self.losses, means.tolist(), strict=True))

    def update_targets(self) -> None:
        self.target_weights.lerp_(self.weights, 1 - self._config.polyak)

    def diagnostics(self) -> dict[str, float]:
        """Columns for the log, about the latest update."""
        steps = zip(("actor", "critic"), self._optimizer.last_steps(), strict=True)
        return {
            f"{network}_{name}": value
            for network, step in steps
            for name, value in step._asdict().items()
        }

    def state_dict(self) -> State:
        return {
            "weights": self.weights.numpy(),
            "target_weights": self.target_weights.numpy(),
            "optimizer": self._optimizer.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        self.weights.copy_(torch.from_numpy(state["weights"]))
        self.target_weights.copy_(torch.from_numpy(state["target_weights"]))
        self._optimizer.load_state_dict(state["optimizer"])

    def _write_gradient(self, batch: Batch, out: Tensor) -> None:
        """The gradient and the losses, summed over the workers whose samples the batch holds."""
        losses = [loss(self.networks, batch, self._config) for loss in self.losses.values()]
        # A loss is a mean over the joined batch: times the workers, it is the sum of theirs.
        summed = torch.stack(losses) * self._workers_per_batch
        gradients = torch.autograd.grad(summed.sum(), self._parameters, materialize_grads=True)
        torch.cat([*(gradient.reshape(-1) for gradient in gradients), summed.detach()], out=out)
        if not math.isfinite(out.sum()):
            values = zip(self.losses, summed.tolist(), strict=True)
            raise NonFiniteError(
                f"NaN or infinity in a gradient ({', '.join(f'{n} {v:g}' for n, v in values)}). "
                "The learning rates may be too high, or a hindsight reward not finite."
            )


def _frozen(networks: nn.ModuleList, weights: Tensor) -> nn.ModuleList:
    """A copy of the networks that reads its weights from the vector, and takes no gradient."""
    twin = copy.deepcopy(networks).requires_grad_(False)
    nn.utils.vector_to_parameters(weights, twin.parameters())
    return twin
