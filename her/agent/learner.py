"""Turns batches into better weights: gradient, reduction over workers, optimiser step."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from her.agent.algorithm import Algorithm
from her.agent.device import CPU, seeded_torch
from her.agent.losses import Batch, Loss
from her.agent.model import Model
from her.agent.optimizer import FlatOptimizer
from her.agent.recorded import Checked, Recorded
from her.agent.squashing import EveryTanhRemembered
from her.base.arrays import State
from her.base.errors import NonFiniteError
from her.base.notices import notice
from her.base.seeding import Purpose, draw_seeds, stream
from her.base.stopwatch import Stopwatch
from her.config.settings import Config, workers_of
from mpi_utils.reduce import WorkerSum, scaled_learning_rate
from mpi_utils.world import World


class Learner:
    """Updates a model with the losses of all workers. Building it and `update` are collective."""

    def __init__(
        self,
        config: Config,
        world: World,
        algorithm: Algorithm,
        model: Model,
        losses: Mapping[str, Loss],
    ) -> None:
        self._config, self.algorithm, self.model, self.losses = config, algorithm, model, losses
        self._n_workers, self._n_updates, device = workers_of(config), 0, model.device
        self.actor_frozen_for = 0  # updates, from the start of the run
        self._parameters = list(model.trained.parameters())
        self._recorded: dict[tuple[str, ...], Recorded] = {}  # by the losses that are due
        self._has_given_notice = False
        needs_tanh = config.saturation_penalty and model.has_user_code
        self._around_a_loss = EveryTanhRemembered if needs_tanh else nullcontext
        # The networks whose losses train the encoder. A critic that sees all that the actor does
        # gives it the better signal (Yarats et al. 2021).
        is_shared = "critic" in model.trained and config.actor_keys == config.critic_keys
        teachers = {"encoder", "critic"} if is_shared else {"encoder", "critic", "actor"}
        self._teachers = teachers if "encoder" in model.trained else set()
        model.load_state_dict(world.broadcast(model.state_dict()))

        # The stock losses are means over independent rows, so a rank's workers can share a batch.
        workers = world.share(self._n_workers)
        self.joins_batches = not (config.exact or model.has_user_code)
        self._workers_per_batch = len(workers) if self.joins_batches else 1
        seeds = draw_seeds(stream(config.seed, Purpose.NETWORKS, 1), self._n_workers)
        self._seeds = seeds[workers.start : workers.stop]

        # The buffers' changes and the losses follow the gradient, so one Allreduce carries all.
        sizes = [len(model.weights), len(model.buffers.values), len(losses)]
        self._sum = WorkerSum(world, self._n_workers, sum(sizes), ordered=config.exact)
        self._parts = list(torch.from_numpy(self._sum.parts))
        self._totals = torch.from_numpy(self._sum.total).split(sizes)  # type: ignore[no-untyped-call]
        self.gradient = self._totals[0] if device == CPU else self._totals[0].to(device, copy=True)
        is_direct = device == CPU and self._workers_per_batch == len(workers)
        self._out = self._parts[0] if is_direct else self._parts[0].to(device, copy=True)
        self.optimizer = FlatOptimizer(
            model.weights,
            self.gradient,
            sizes={
                name: sum(map(torch.numel, net.parameters())) for name, net in model.trained.items()
            },
            rates={name: _learning_rate(config, name) for name in model.trained},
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
            self.model.buffers.add(buffer_changes / self._n_workers)
        self.optimizer.step(self._is_due)
        return means

    def compute_gradient(self, due: tuple[str, ...], batch: Batch) -> None:
        """Write the gradient, the buffers' changes and the losses into one vector.

        It changes nothing else, so that it can be recorded, replayed and run again as a check.
        """
        losses, gradients = [], dict[Tensor, Tensor]()
        try:
            if self._teachers:
                # The losses' gradients meet at the features, and pass through the encoder once.
                with self.model.learning(["encoder"]):
                    batch = self.model.encoded(batch)
                encoded, batch = batch.inputs, replace(batch, inputs=batch.inputs.detach())
            for function, trains in (self.losses[name] for name in due):
                teaches = not self._teachers.isdisjoint(trains)
                with self.model.learning(trains) as weights, self._around_a_loss():
                    weights = [*weights, batch.inputs.requires_grad_()] if teaches else weights
                    # Times its workers, the mean over a joined batch is the sum of their means.
                    losses.append(function(self.model.networks, batch) * self._workers_per_batch)
                    _accumulate(gradients, losses[-1], weights)
                    batch.inputs.requires_grad_(False)
            if batch.inputs in gradients:
                with self.model.learning(["encoder"]) as weights:
                    _accumulate(gradients, (encoded * gradients[batch.inputs]).sum(), weights)
            pieces = [
                gradients[one] if one in gradients else torch.zeros_like(one)
                for one in self._parameters
            ]
            pieces += [self.model.buffers.changes()] if len(self.model.buffers.values) else []
            pieces += [*losses, self._out.new_zeros(len(self.losses) - len(due))]
            torch.cat([one.detach().reshape(-1) for one in pieces], out=self._out)
        finally:
            self.model.buffers.restore()

    def move_targets(self, polyak: float) -> None:
        """Move the target networks by Polyak averaging, once a cycle."""
        self.model.move_targets(polyak)
        if self.model.has_user_code:
            self.forget_recordings()

    def forget_recordings(self) -> None:
        """Drop the recorded gradients, whose Python values a plugin may change between cycles."""
        for one in self._recorded.values():
            one.forget()

    def td_errors(self, batch: Batch) -> Tensor:
        with torch.no_grad(), seeded_torch(self._n_updates, self.model.device):
            batch = self.model.encoded(batch.to(self.model.device))
            return self.algorithm.td_errors(self.model.networks, batch).cpu()

    def columns(self) -> dict[str, float]:
        """Return the metrics of the latest update."""
        return {
            f"{network}_{name}": value
            for network in ("actor", "critic")
            if network in self.model.trained and self._is_due(network)
            for name, value in self.optimizer.last_step(network)._asdict().items()
        } | self.algorithm.columns(self.model.networks)

    def state_dict(self) -> State:
        return self.model.state_dict() | {
            "optimizer": self.optimizer.state_dict(),
            "updates": self._n_updates,
            "actor_frozen_for": self.actor_frozen_for,
        }

    def load_state_dict(self, state: State) -> None:
        self.model.load_state_dict(state)
        self.optimizer.load_state_dict(state["optimizer"])
        self._n_updates, self.actor_frozen_for = state["updates"], state["actor_frozen_for"]

    def _write_gradient(self, due: tuple[str, ...], batch: Batch, seed: int) -> None:
        if due not in self._recorded:
            parts = partial(self.compute_gradient, due), self.model.device, self._config.eager
            self._recorded[due] = (
                Checked(*parts, self._out, self._give_notice)
                if self.model.has_user_code
                else Recorded(*parts, self._give_notice)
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

    def _is_due(self, network: str) -> bool:
        is_frozen = network in ("actor", "encoder") and self._n_updates <= self.actor_frozen_for
        return not is_frozen and self.algorithm.is_due(network, self._n_updates)


def _accumulate(gradients: dict[Tensor, Tensor], loss: Tensor, weights: list[Tensor]) -> None:
    if weights and loss.requires_grad:
        found = torch.autograd.grad(loss, weights, materialize_grads=True)
        for weight, one in zip(weights, found, strict=True):
            gradients[weight] = gradients[weight] + one if weight in gradients else one


def _learning_rate(config: Config, network: str) -> float:
    rate = config.lr_actor if network in ("actor", "temperature") else config.lr_critic
    return scaled_learning_rate(rate, config.lr_scaling, workers_of(config))
