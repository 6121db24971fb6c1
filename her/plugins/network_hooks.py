"""The networks' stages: what the plugins answer, checked, or else what the algorithm has."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from her.agent.algorithm import Algorithm, Batch, Loss, LossResult, Networks, marked_losses
from her.agent.inputs import Inputs
from her.agent.networks import Ensemble, Shapes
from her.base.errors import InputError, did_you_mean
from her.base.seeding import Purpose, stream
from her.plugins.instances import Instance, Instances, PluginError, merged, seeded_globals
from her.plugins.loading import PluginSpec, algorithm_spec
from her.plugins.network_checks import (
    build_network,
    check_exploring,
    checked_module,
    count_features,
    refuse_shared_weights,
    shapes_for,
)
from her.plugins.plugin import Demos
from her.plugins.state import mark_constants
from her.plugins.views import RunView
from her.replay.buffer import ReplayBuffer


class NetworkHooks(Instances):
    """Asks the algorithm and the plugins for the inputs, the networks, the demos and the losses."""

    def __init__(self, specs: Sequence[PluginSpec], run: RunView, plain: Inputs) -> None:
        super().__init__(specs, run)
        self.algorithm = Instance(algorithm_spec(run.config), run)
        with ExitStack() as building:
            # Each worker's instances will get copies of the attributes that are set here.
            self.set_in_building = [
                building.enter_context(instance.tracking_changes()) for instance in self.all
            ]
            inputs = self._choose_inputs(plain)
            with seeded_globals(stream(run.config.seed, Purpose.NETWORKS), run.device):
                self.networks, self.inputs = self._build_networks(inputs)
            self.demos = self._ask_for_demos()
        for instance in self.all:
            mark_constants(instance.plugin)
        self.losses = self._collect_losses(list(self.networks))

    @property
    def has_user_code(self) -> bool:
        """Whether a user's code takes part in the gradient."""
        holds_code = any(map(callable, vars(self.algorithm.plugin).values()))
        if self.algorithm.spec.has_own_code or holds_code:
            return True
        of_user = [instance.spec for instance in self.all if not instance.spec.is_built_in]
        hooks = ("actor", "critic", "encoder", "memory", "networks")
        return any(marked_losses(spec.kind) or any(map(spec.has, hooks)) for spec in of_user)

    @property
    def needs_one_step(self) -> bool:
        return any(instance.plugin.needs_one_step for instance in (self.algorithm, *self.all))

    def builder_of(self, network: str) -> Instance:
        return self.answering[network] or self.algorithm

    def _choose_inputs(self, inputs: Inputs) -> Inputs:
        """Return the inputs that either network sees."""
        for instance in self.having["inputs"]:
            inputs = _checked_inputs(instance, instance.call("inputs", inputs))
        of_actor = self.run.layout.columns_of(self.run.config.actor_keys)
        of_critic = self.run.layout.columns_of(self.run.config.critic_keys)
        inputs = inputs.within(self.run.layout, of_actor | of_critic)
        images = set(inputs.images)
        if any(0 < len(seen & images) < len(images) for seen in (of_actor, of_critic)):
            raise InputError(
                "The actor and the critic share one encoder, so give --actor-keys and "
                "--critic-keys the same images, or give one of them none."
            )
        settings = self.run.config
        if settings.history == 1:
            return inputs
        has_memory = bool(self.having["memory"])
        return inputs.with_history(
            self.run.layout, settings.history, settings.actor_keys, has_memory=has_memory
        )

    def _build_networks(self, inputs: Inputs) -> tuple[nn.ModuleDict, Inputs]:
        """Return all that is trained, and the inputs with the features of their readers."""
        readers = {}
        for name in inputs.readers:
            readers[name] = build_network(name, self.builder_of(name), inputs)
            features = count_features(name, readers[name], shapes_for(self.algorithm, inputs))
            if name == "memory":
                inputs = inputs.with_memory_features(features)
            else:
                inputs = replace(inputs, features=features)
        shapes = shapes_for(self.algorithm, inputs)
        actor = build_network("actor", self.builder_of("actor"), inputs)
        check_exploring(self.algorithm, self.builder_of("actor"), actor, shapes)
        networks = {"actor": actor, **readers}
        builder = self.builder_of("critic")
        if builder.spec.kind.critic is not Algorithm.critic:
            n_critics = self.algorithm.plugin.n_critics
            critics = [build_network("critic", builder, inputs) for _ in range(n_critics)]
            networks["critic"] = Ensemble(critics) if n_critics > 1 else critics[0]
        trained = nn.ModuleDict(networks | self._further_networks(shapes, taken=networks))
        refuse_shared_weights(trained)
        return trained, inputs

    def _further_networks(self, shapes: Shapes, taken: Collection[str]) -> dict[str, nn.Module]:
        claims = []
        for instance in (self.algorithm, *self.having["networks"]):
            further = instance.mapping("networks", instance.call("networks", shapes), "modules")
            for name, module in further.items():
                if name in taken or hasattr(nn.ModuleDict(), name) or not name.isidentifier():
                    raise PluginError(f"{instance.spec}.networks cannot name a network {name!r}.")
                checked_module(instance, "networks", module)
            claims.append((instance, further))
        return merged(claims, "network")

    def _ask_for_demos(self) -> Demos | None:
        instance = self.answering["demos"]
        if instance is None:
            return None
        demos = instance.call("demos")
        if not (isinstance(demos, Demos) and isinstance(demos.buffer, ReplayBuffer)):
            raise instance.wrong("demos", "return her.Demos(buffer, per_batch)", demos)
        if not (len(demos.buffer) and 0 < demos.per_batch < self.run.config.batch_size):
            raise PluginError(
                f"{instance.spec}.demos needs episodes, and fewer rows than a batch has."
            )
        return demos

    def _collect_losses(self, networks: Collection[str]) -> dict[str, Loss]:
        """A plugin's loss replaces the algorithm's of the same name."""
        of_algorithm = _losses_of(self.algorithm, networks)
        claims = [(instance, _losses_of(instance, networks)) for instance in self.all]
        if not self.algorithm.spec.is_built_in:  # a flag's loss must not displace the user's
            of_flags = [(instance, own) for instance, own in claims if instance.spec.is_built_in]
            merged([(self.algorithm, of_algorithm), *of_flags], "loss")
        losses = of_algorithm | merged(claims, "loss")
        if not losses:
            raise PluginError(
                f"{self.algorithm.spec} has no loss. Mark one with @her.loss(trains=...)."
            )
        return losses


def _checked_inputs(instance: Instance, found: Any) -> Inputs:
    if not isinstance(found, Inputs):
        raise instance.wrong("inputs", "return her.Inputs", found)
    with instance.blamed("inputs"):
        pairs = tuple((int(left), int(right)) for left, right in found.differences)
        inputs = Inputs(tuple(map(int, found.columns)), pairs, found.clip)
    used = {*inputs.columns, *(column for pair in pairs for column in pair)}
    state_size = instance.run.layout.state_size
    if not used or not used <= set(range(state_size)):
        raise PluginError(f"{instance.spec}.inputs must use columns 0 to {state_size - 1}.")
    return inputs


def _losses_of(instance: Instance, networks: Collection[str]) -> dict[str, Loss]:
    losses = {}
    for name, trains in marked_losses(instance.spec.kind).items():
        if name not in ("actor_loss", "critic_loss"):
            instance.require_free_column(name, name)
        unknown = [network for network in trains if network not in networks]
        if unknown:
            raise PluginError(
                f"{instance.spec}.{name} trains {unknown[0]!r}, but the networks are "
                f"{', '.join(networks)}.{did_you_mean(unknown[0], networks)}"
            )
        if instance.spec.is_built_in:
            losses[name] = Loss(getattr(instance.plugin, name), trains)
        else:
            losses[name] = Loss(partial(_checked_loss, instance, name), trains)
    return losses


def _checked_loss(instance: Instance, name: str, networks: Networks, batch: Batch) -> LossResult:
    result = instance.call(name, networks, batch.detached())  # a gradient penalty marks its inputs
    has_values = isinstance(result, tuple) and len(result) == 2
    loss, values = result if has_values else (result, {})
    if not isinstance(loss, Tensor) or loss.ndim:
        raise instance.wrong(name, "return its mean over the batch, as a tensor with no axes", loss)
    logged = {}
    for column, value in instance.mapping(name, values, "values to log").items():
        instance.require_free_column(name, column)
        if isinstance(value, int | float | np.number):
            value = loss.new_full((), float(value))
        if not isinstance(value, Tensor) or value.ndim:
            raise instance.wrong(
                name, f"log {column!r} as a number, or a tensor with no axes", value
            )
        logged[column] = value.float()
    return (loss.float(), logged) if logged else loss.float()
