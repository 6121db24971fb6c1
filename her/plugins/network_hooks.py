"""The networks' stages: what the plugins answer, checked, or else what the algorithm has."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from her.agent.algorithm import Algorithm
from her.agent.inputs import Inputs
from her.agent.losses import Batch, Loss, Networks, marked_losses
from her.agent.networks import Ensemble, Shapes
from her.agent.restricted import Restricted
from her.base.errors import InputError, did_you_mean
from her.config.settings import widths_of
from her.plugins.instances import Instance, Instances, PluginError, merged
from her.plugins.loading import PluginSpec, algorithm_spec
from her.plugins.plugin import Demos
from her.plugins.views import RunView
from her.replay.buffer import ReplayBuffer

_TRIAL_ROWS = 7


class NetworkHooks(Instances):
    def __init__(self, specs: Sequence[PluginSpec], run: RunView) -> None:
        super().__init__(specs, run)
        self._run, self.algorithm = run, Instance(algorithm_spec(run.config), run)

    @property
    def has_user_code(self) -> bool:
        """Whether a user's code takes part in the gradient."""
        own = (one.spec for one in self.all if not one.spec.is_built_in)
        holds_code = any(map(callable, vars(self.algorithm.plugin).values()))
        return (
            self.algorithm.spec.has_own_code
            or holds_code
            or any(
                marked_losses(one.kind)
                or any(map(one.has, ("actor", "critic", "encoder", "networks")))
                for one in own
            )
        )

    @property
    def needs_one_step(self) -> bool:
        return any(one.plugin.needs_one_step for one in (self.algorithm, *self.all))

    def builder_of(self, network: str) -> Instance:
        return self.answering(network) or self.algorithm

    def demos(self, batch_size: int) -> Demos | None:
        if (one := self.answering("demos")) is None:
            return None
        found = one.call("demos")
        if not (isinstance(found, Demos) and isinstance(found.buffer, ReplayBuffer)):
            raise one.wrong("demos", "return her.Demos(buffer, per_batch)", found)
        if not (len(found.buffer) and 0 < found.per_batch < batch_size):
            raise PluginError(f"{one.spec}.demos needs episodes, and fewer rows than a batch has.")
        return found

    def inputs(self, inputs: Inputs) -> Inputs:
        """Return the inputs that either network sees."""
        layout, config = self._run.layout, self._run.config
        for one in self.having["inputs"]:
            if not isinstance(found := one.call("inputs", inputs), Inputs):
                raise one.wrong("inputs", "return her.Inputs", found)
            with one.blamed("inputs"):
                pairs = tuple((int(left), int(right)) for left, right in found.differences)
                inputs = Inputs(tuple(map(int, found.columns)), pairs, found.clip)
            used = {*inputs.columns, *(column for pair in pairs for column in pair)}
            if not used or not used <= {*range(layout.state_size)}:
                last = layout.state_size - 1
                raise PluginError(f"{one.spec}.inputs must use columns 0 to {last}.")
        seen = [layout.columns_of(keys) for keys in (config.actor_keys, config.critic_keys)]
        inputs = inputs.within(layout, seen[0] | seen[1])
        if any(0 < len(columns & {*inputs.images}) < len(inputs.images) for columns in seen):
            raise InputError(
                "The actor and the critic share one encoder, so give --actor-keys and "
                "--critic-keys the same images, or give one of them none."
            )
        return inputs

    def networks(self, inputs: Inputs) -> tuple[nn.ModuleDict, Inputs]:
        """All that is trained, and the inputs with the encoder's features."""
        algorithm, encoders = self.algorithm.plugin, {}
        if inputs.images:
            encoders["encoder"] = encoder = build("encoder", self.builder_of("encoder"), inputs)
            with torch.no_grad():
                features = encoder(_trial_rows(*_shapes(self.algorithm, inputs).images)).shape[1]
            inputs = replace(inputs, features=features)
        builder, shapes = self.builder_of("actor"), _shapes(self.algorithm, inputs)
        networks = {"actor": build("actor", builder, inputs), **encoders}
        rows, noise = _trial_rows(shapes.inputs), _trial_rows(shapes.actions)
        with builder.blamed("actor"), torch.no_grad():
            explored = self.algorithm.call("explore", networks["actor"], rows, noise)
        if getattr(explored, "shape", None) != noise.shape:
            raise self.algorithm.wrong("explore", f"give {tuple(noise.shape)} actions", explored)
        builder = self.builder_of("critic")
        if builder.spec.kind.critic is not Algorithm.critic:
            critics = [build("critic", builder, inputs) for _ in range(algorithm.n_critics)]
            networks["critic"] = Ensemble(critics) if len(critics) > 1 else critics[0]
        claims = []
        for one in (self.algorithm, *self.having["networks"]):
            further = one.mapping("networks", one.call("networks", shapes), "modules")
            for name, module in further.items():
                if name in networks or hasattr(nn.ModuleDict(), name) or not name.isidentifier():
                    raise PluginError(f"{one.spec}.networks cannot name a network {name!r}.")
                _checked_module(one, "networks", module)
            claims.append((one, further))
        trained = nn.ModuleDict(networks | merged(claims, "network"))
        parts = [part for one in trained.values() for part in getattr(one, "twins", [one])]
        owned = [id(weight) for part in parts for weight in part.parameters()]
        if len(set(owned)) < len(owned):
            raise PluginError(
                f"Two of the networks {', '.join(trained)} share weights. Build a new module in "
                "each call, and make a shared part a network of its own."
            )
        return trained, inputs

    def losses(self, networks: Collection[str]) -> dict[str, Loss]:
        """Collect the losses. A plugin's loss replaces the algorithm's of the same name."""
        stock, *claims = [(one, _losses_of(one, networks)) for one in (self.algorithm, *self.all)]
        if not stock[0].spec.is_built_in:  # a flag's loss must not take the place of the user's
            merged([stock, *(one for one in claims if one[0].spec.is_built_in)], "loss")
        if not (losses := stock[1] | merged(claims, "loss")):
            raise PluginError(f"{stock[0].spec} has no loss. Mark one with @her.loss(trains=...).")
        return losses


def build(network: str, one: Instance, inputs: Inputs) -> nn.Module:
    """The actor, the critic or the encoder, tried on a few rows. It takes all of the inputs."""
    keys = getattr(one.run.config, f"{network}_keys", None)
    if network == "encoder":
        return _build_encoder(one, _shapes(one, inputs))
    module = (_build_actor if network == "actor" else _build_critic)(
        one, _shapes(one, inputs, keys)
    )
    return Restricted.to_keys(module, inputs, one.run.layout, keys)


def _shapes(one: Instance, inputs: Inputs, keys: Collection[str] | None = None) -> Shapes:
    config = one.run.config
    sizes = widths_of(config), config.layer_norm
    return Shapes.of(inputs, one.run.layout, *sizes, keys, one.run.scales.network_format)


def _build_encoder(one: Instance, shapes: Shapes) -> nn.Module:
    encoder = _checked_module(one, "encoder", one.call("encoder", shapes))
    with one.blamed("encoder"), torch.no_grad():
        features = encoder(_trial_rows(*shapes.images).abs())
    if not (isinstance(features, Tensor) and features.shape[:-1] == (_TRIAL_ROWS,)):
        raise one.wrong("encoder", f"give a module whose features are ({_TRIAL_ROWS}, n)", features)
    return encoder


def _build_actor(one: Instance, shapes: Shapes) -> nn.Module:
    actor = _checked_module(one, "actor", one.call("actor", shapes))
    with one.blamed("actor"), torch.no_grad():
        # Far beyond the normaliser's limit, so that a missing tanh shows.
        actions, again = (actor(1000 * _trial_rows(shapes.inputs)) for _ in range(2))
    if getattr(actions, "shape", None) != (shape := (_TRIAL_ROWS, shapes.actions)):
        raise one.wrong("actor", f"give a module whose actions are {shape}", actions)
    if actions.abs().max() > 1:
        raise PluginError(f"{one.spec}.actor must keep actions in [-1, 1], as tanh does.")
    if not torch.equal(actions, again):
        raise PluginError(
            f"{one.spec}.actor is the greedy policy, but it is random in eval mode. "
            "Sample only if `self.training`, or in another method."
        )
    return actor


def _build_critic(one: Instance, shapes: Shapes) -> nn.Module:
    critic = _checked_module(one, "critic", one.call("critic", shapes))
    with one.blamed("critic"), torch.no_grad():
        values = critic(_trial_rows(shapes.inputs), _trial_rows(shapes.actions))
    if not (
        isinstance(values, Tensor) and values.ndim in (1, 2) and values.shape[-1] == _TRIAL_ROWS
    ):
        expected = f"({_TRIAL_ROWS},) or (heads, {_TRIAL_ROWS}) for {_TRIAL_ROWS} rows"
        raise one.wrong("critic", f"give a module whose values are {expected}", values)
    return critic


def _trial_rows(*shape: int) -> Tensor:
    return torch.arange(_TRIAL_ROWS * math.prod(shape)).sin().reshape(_TRIAL_ROWS, *shape)


def _checked_module(one: Instance, hook: str, module: Any) -> nn.Module:
    """Check a module, and return it in eval mode, so that a trial changes no statistics."""
    if not isinstance(module, nn.Module) or not [*module.parameters()]:
        raise one.wrong(hook, "give a torch module with parameters", module)
    if any(weight.dtype != torch.float32 for weight in module.parameters()):
        raise PluginError(f"{one.spec}.{hook} must keep its parameters in float32.")
    return module.cpu().eval()


def _losses_of(one: Instance, networks: Collection[str]) -> dict[str, Loss]:
    losses = {}
    for name, trains in marked_losses(one.spec.kind).items():
        if name not in ("actor_loss", "critic_loss"):
            one.require_free_column(name, name)
        if unknown := [network for network in trains if network not in networks]:
            raise PluginError(
                f"{one.spec}.{name} trains {unknown[0]!r}, but the networks are "
                f"{', '.join(networks)}.{did_you_mean(unknown[0], networks)}"
            )
        checked = partial(_checked_loss, one, name)
        losses[name] = Loss(getattr(one.plugin, name) if one.spec.is_built_in else checked, trains)
    return losses


def _checked_loss(one: Instance, name: str, networks: Networks, batch: Batch) -> Tensor:
    value = one.call(name, networks, batch.detached())  # a gradient penalty marks its inputs
    if not isinstance(value, Tensor) or value.ndim:
        raise one.wrong(name, "return its mean over the batch, as a tensor with no axes", value)
    return value.float()
