"""Turns batches into better weights: gradient, reduction over workers, optimiser step."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from her.agent.algorithm import Algorithm, Batch, Loss
from her.agent.model import Model
from her.agent.networks import EveryTanhRemembered
from her.agent.optimizer import FlatOptimizer
from her.agent.speed.recorded import Checked, Recorded
from her.base.arrays import State
from her.base.errors import InputError, NonFiniteError, notice
from her.base.seeding import CPU, Purpose, draw_seeds, seeded_torch, stream
from her.config.values import Settings
from mpi_utils.reduce import WorkerSum, scaled_learning_rate
from mpi_utils.world import World

MOST_LOGGED_VALUES = 32  # that all losses together may return beside themselves
Timing = Callable[[], AbstractContextManager[Any]]


class Learner:
    """Updates a model with the losses of all workers. Building it and `update` are collective."""

    def __init__(
        self,
        settings: Settings,
        world: World,
        algorithm: Algorithm,
        model: Model,
        losses: Mapping[str, Loss],
        timing_allreduce: Timing,
    ) -> None:
        self.algorithm = algorithm
        self.model = model
        self.losses = losses
        self.actor_frozen_for = 0  # updates, from the start of the run
        self._settings = settings
        self._n_updates = 0
        self._recorded: dict[tuple[str, ...], Recorded] = {}  # by the losses that are due
        self._logged_names: dict[tuple[str, ...], list[str]] = {}  # likewise
        self._has_given_notice = False
        self._parameters = list(model.trained.parameters())
        self._train_the_readers = _networks_that_train_the_readers(settings, model)
        needs_tanh = settings.saturation_penalty and model.has_user_code
        self._around_a_loss = EveryTanhRemembered if needs_tanh else nullcontext
        model.load_state_dict(world.broadcast(model.state_dict()))

        # The stock losses are means over independent rows, so a rank's workers can share a batch.
        workers = world.share(settings.num_workers)
        self.joins_batches = not (settings.exact or model.has_user_code)
        self._workers_per_batch = len(workers) if self.joins_batches else 1
        seeds = draw_seeds(stream(settings.seed, Purpose.NETWORKS, 1), settings.num_workers)
        self._seeds = seeds[workers.start : workers.stop]

        n_batches = len(workers) // self._workers_per_batch
        n_values = len(losses) + MOST_LOGGED_VALUES
        self._reducer = Reducer(settings, world, model, n_batches, n_values, timing_allreduce)
        self.gradient = self._reducer.gradient
        self.optimizer = _optimizer_for(settings, model, self.gradient)

    def update(self, batches: Sequence[Batch]) -> dict[str, float]:
        """Take one step, on a batch for each local worker, or on one for all if `joins_batches`.

        Returns each loss that was due and what it logs, as means over all workers.
        """
        self._n_updates += 1
        due = self._due_losses()
        compute_gradient = self._fast_gradient(due)
        for index, batch in enumerate(batches):
            compute_gradient(batch, self._seeds[index] + self._n_updates)
            self._require_a_finite_gradient(due)
            self._reducer.add(index)
        total = self._reducer.reduce()
        self.model.buffers.add(total.buffer_changes)
        self.optimizer.step(self._is_due)
        values = zip(self._logged_names[due], total.values, strict=False)
        return {name: value for name, value in values if math.isfinite(value)}

    def compute_gradient(self, due: tuple[str, ...], batch: Batch) -> None:
        """Write the gradient, the buffers' changes and the losses into the reducer's `message`.

        It changes nothing else, so that it can be recorded, replayed and run again as a check.
        """
        gradients: dict[Tensor, Tensor] = {}  # by weight
        losses = []
        logged: dict[str, Tensor] = {}
        try:
            encoded, batch = self._encode(batch)
            for name in due:
                function, trains = self.losses[name]
                with self.model.learning(trains) as weights, self._around_a_loss():
                    if not self._train_the_readers.isdisjoint(trains):
                        weights = [*weights, batch.inputs.requires_grad_()]
                    result = function(self.model.networks, batch)
                    loss, more = result if isinstance(result, tuple) else (result, {})
                    # Times its workers, the mean over a joined batch is the sum of their means.
                    losses.append(loss * self._workers_per_batch)
                    _accumulate(gradients, losses[-1], weights)
                    self._add_logged(logged, name, more)
                    batch.inputs.requires_grad_(False)
            if batch.inputs in gradients:
                with self.model.learning(self.model.readers) as weights:
                    _accumulate(gradients, (encoded * gradients[batch.inputs]).sum(), weights)
            self._require_the_usual_names(due, [*due, *logged])
            self._write_message(gradients, [*losses, *logged.values()])
        finally:
            self.model.buffers.restore()

    def move_targets(self, polyak: float) -> None:
        """Move the target networks by Polyak averaging, and renew the copies that act."""
        self.model.move_targets(polyak)
        if self.model.has_user_code:
            self.forget_recordings()

    def forget_recordings(self) -> None:
        """Drop the recorded gradients, whose Python values a plugin may change between cycles."""
        self._logged_names.clear()
        for recorded in self._recorded.values():
            recorded.forget()

    def td_errors(self, batch: Batch) -> Tensor:
        with torch.no_grad(), seeded_torch(self._n_updates, self.model.device):
            batch = self.model.encoded(batch.to(self.model.device))
            return self.algorithm.td_errors(self.model.networks, batch).cpu()

    def columns(self) -> dict[str, float]:
        """Return the metrics of the latest update."""
        columns = {}
        for network in ("actor", "critic"):
            if network in self.model.trained and self._is_due(network):
                for name, value in self.optimizer.last_step(network)._asdict().items():
                    columns[f"{network}_{name}"] = value
        return columns | self.algorithm.columns(self.model.networks)

    def state_dict(self) -> State:
        return self.model.state_dict() | {
            "optimizer": self.optimizer.state_dict(),
            "updates": self._n_updates,
            "actor_frozen_for": self.actor_frozen_for,
        }

    def load_state_dict(self, state: State) -> None:
        self.model.load_state_dict(state)
        self.optimizer.load_state_dict(state["optimizer"])
        self._n_updates = state["updates"]
        self.actor_frozen_for = state["actor_frozen_for"]

    def _due_losses(self) -> tuple[str, ...]:
        """Those that train a network which learns in this update, and those that only log."""
        return tuple(
            name
            for name, loss in self.losses.items()
            if not loss.trains or any(map(self._is_due, loss.trains))
        )

    def _is_due(self, network: str) -> bool:
        is_of_the_policy = network in ("actor", *self.model.readers)
        is_frozen = is_of_the_policy and self._n_updates <= self.actor_frozen_for
        return not is_frozen and self.algorithm.is_due(network, self._n_updates)

    def _fast_gradient(self, due: tuple[str, ...]) -> Recorded:
        """`compute_gradient`, in the wrapper that records its operators once and replays them."""
        if due not in self._recorded:
            plain = partial(self.compute_gradient, due)
            device = self.model.device
            is_eager = self._settings.eager
            if self.model.has_user_code:
                message = self._reducer.message
                self._recorded[due] = Checked(plain, device, is_eager, message, self._give_notice)
            else:
                self._recorded[due] = Recorded(plain, device, is_eager, self._give_notice)
        return self._recorded[due]

    def _encode(self, batch: Batch) -> tuple[Tensor, Batch]:
        """Return the inputs with their features, and a batch with a detached copy of them.

        The losses' gradients then meet at that copy, and pass through the readers once.
        """
        if not self._train_the_readers:
            return batch.inputs, batch
        with self.model.learning(self.model.readers):
            batch = self.model.encoded(batch)
        return batch.inputs, replace(batch, inputs=batch.inputs.detach())

    def _add_logged(self, logged: dict[str, Tensor], loss: str, more: Mapping[str, Tensor]) -> None:
        for name, value in more.items():
            if name in logged or name in self.losses:
                raise InputError(f"{loss} logs {name!r}, which another loss has taken. Rename it.")
            logged[name] = value.detach() * self._workers_per_batch
        if len(logged) > MOST_LOGGED_VALUES:
            raise InputError(f"The losses may log at most {MOST_LOGGED_VALUES} values.")

    def _require_the_usual_names(self, due: tuple[str, ...], names: list[str]) -> None:
        """The values are summed over workers by their places, so all must give the same ones."""
        usual = self._logged_names.setdefault(due, names)
        if names != usual:
            raise InputError(
                f"The losses logged {', '.join(usual)} for one batch, and {', '.join(names)} for "
                "another. Return the same names in the same order for every batch of a cycle."
            )

    def _write_message(self, gradients: dict[Tensor, Tensor], values: list[Tensor]) -> None:
        reducer = self._reducer
        pieces = [
            gradients[weight] if weight in gradients else torch.zeros_like(weight)
            for weight in self._parameters
        ]
        if len(self.model.buffers.values):
            pieces.append(self.model.buffers.changes())
        pieces += [*values, reducer.message.new_zeros(reducer.n_values - len(values))]
        torch.cat([piece.detach().reshape(-1) for piece in pieces], out=reducer.message)

    def _require_a_finite_gradient(self, due: tuple[str, ...]) -> None:
        message = self._reducer.message
        if math.isfinite(message.sum()):
            return
        first_loss = len(message) - self._reducer.n_values
        if math.isfinite(message[: first_loss + len(due)].sum()):  # a logged value need not be
            return
        losses = zip(due, message[first_loss:].tolist(), strict=False)
        listed = ", ".join(f"{name} {value:g}" for name, value in losses)
        raise NonFiniteError(
            f"NaN or infinity in a gradient ({listed}). "
            "The learning rates may be too high, or a hindsight reward not finite."
        )

    def _give_notice(self, reason: str) -> None:
        if not self._has_given_notice:
            notice(f"Updates use plain autograd, which is right but slower: {reason}.")
        self._has_given_notice = True


class Total(NamedTuple):
    """Means over all workers."""

    buffer_changes: Tensor
    values: list[float]  # the losses, and then what they log


class Reducer:
    """Adds up the messages of all workers, in one Allreduce, or under --exact in worker order.

    A message is one vector: the gradient, the changes to the modules' buffers, and the losses'
    values. After `reduce`, the sum or the mean of the gradients is in `gradient`.
    """

    def __init__(
        self,
        settings: Settings,
        world: World,
        model: Model,
        n_batches: int,
        n_values: int,
        timing: Timing,
    ) -> None:
        """This rank adds `n_batches` messages in each update."""
        self.n_values = n_values
        self._settings = settings
        self._timing = timing
        sizes = [len(model.weights), len(model.buffers.values), n_values]
        self._sum = WorkerSum(world, settings.num_workers, sum(sizes), ordered=settings.exact)
        self._parts = list(torch.from_numpy(self._sum.parts))
        self._totals = torch.from_numpy(self._sum.total).split(sizes)  # type: ignore[no-untyped-call]
        self._values = self._sum.total[-n_values:]
        self._has_buffers = bool(len(model.buffers.values))
        # Where they can be, these two are MPI's own memory, so that nothing is copied.
        is_on_host = model.device == CPU
        self.gradient: Tensor = self._totals[0].to(model.device, copy=not is_on_host)
        self.message = self._parts[0].to(model.device, copy=not (is_on_host and n_batches == 1))

    def add(self, index: int) -> None:
        """Take `message` as that of this rank's batch with this index.

        An exact sum has a part for each batch, and any other has one part for all. With a single
        batch on the CPU, `message` is that part already.
        """
        if index >= len(self._parts):
            self._parts[0] += self.message.cpu()
        elif self.message is not self._parts[index]:
            self._parts[index].copy_(self.message)

    def reduce(self) -> Total:
        """Sum over all ranks. Collective."""
        with self._timing():
            self._sum.reduce()
        n_workers = self._settings.num_workers
        gradient, buffer_changes, _ = self._totals
        if self._settings.grad_reduce == "mean":
            gradient /= n_workers
        if self.gradient is not gradient:
            self.gradient.copy_(gradient)
        if self._has_buffers:
            buffer_changes = buffer_changes / n_workers
        return Total(buffer_changes, (self._values / n_workers).tolist())


def _networks_that_train_the_readers(settings: Settings, model: Model) -> set[str]:
    if not model.readers:
        return set()
    # A critic that sees all that the actor does gives it the better signal (Yarats et al. 2021).
    if "critic" in model.trained and settings.actor_keys == settings.critic_keys:
        return {*model.readers, "critic"}
    return {*model.readers, "critic", "actor"}


def _optimizer_for(settings: Settings, model: Model, gradient: Tensor) -> FlatOptimizer:
    sizes = {}
    rates = {}
    for name, network in model.trained.items():
        sizes[name] = sum(map(torch.numel, network.parameters()))
        rate = settings.lr_actor if name in ("actor", "temperature") else settings.lr_critic
        rates[name] = scaled_learning_rate(rate, settings.lr_scaling, settings.num_workers)
    max_norm = settings.max_grad_norm
    if max_norm and settings.grad_reduce == "sum":
        max_norm *= settings.num_workers  # the limit is on the mean
    adam_eps = settings.adam_eps if settings.optimizer == "adam" else None
    return FlatOptimizer(
        model.weights, gradient, sizes, rates, adam_eps=adam_eps, max_norm=max_norm
    )


def _accumulate(gradients: dict[Tensor, Tensor], loss: Tensor, weights: list[Tensor]) -> None:
    if weights and loss.requires_grad:
        found = torch.autograd.grad(loss, weights, materialize_grads=True)
        for weight, gradient in zip(weights, found, strict=True):
            gradients[weight] = gradients[weight] + gradient if weight in gradients else gradient
