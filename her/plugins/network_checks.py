"""Builds the networks that a plugin or an algorithm describes, and tries each on a few rows."""

import math
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from her.agent.inputs import Inputs
from her.agent.networks import Shapes
from her.agent.restricted import Restricted
from her.plugins.instances import Instance, PluginError

_TRIAL_ROWS = 7


def build_network(network: str, builder: Instance, inputs: Inputs) -> nn.Module:
    """Build the actor, the critic or the encoder. The first two take all of the inputs."""
    if network == "encoder":
        return _build_encoder(builder, shapes_for(builder, inputs))
    keys = getattr(builder.run.config, f"{network}_keys")
    build = _build_actor if network == "actor" else _build_critic
    module = build(builder, shapes_for(builder, inputs, keys))
    return Restricted.to_keys(module, inputs, builder.run.layout, keys)


def shapes_for(builder: Instance, inputs: Inputs, keys: Collection[str] | None = None) -> Shapes:
    run = builder.run
    shapes = Shapes.of(
        inputs,
        run.layout,
        run.config.hidden_sizes,
        run.config.layer_norm,
        keys,
        run.scales.network_format,
    )
    return shapes._replace(metric_features=run.config.metric_features)


def count_features(encoder: nn.Module, shapes: Shapes) -> int:
    with torch.no_grad():
        return int(encoder(_trial_rows(*shapes.images)).shape[1])


def check_exploring(
    algorithm: Instance, builder: Instance, actor: nn.Module, shapes: Shapes
) -> None:
    """Try the algorithm's `explore` on the actor, which another plugin may have built."""
    noise = _trial_rows(shapes.actions)
    with builder.blamed("actor"), torch.no_grad():
        explored = algorithm.call("explore", actor, _trial_rows(shapes.inputs), noise)
    if getattr(explored, "shape", None) != noise.shape:
        raise algorithm.wrong("explore", f"give {tuple(noise.shape)} actions", explored)


def refuse_shared_weights(networks: nn.ModuleDict) -> None:
    parts = [part for network in networks.values() for part in getattr(network, "twins", [network])]
    owned = [id(weight) for part in parts for weight in part.parameters()]
    if len(set(owned)) < len(owned):
        raise PluginError(
            f"Two of the networks {', '.join(networks)} share weights. Build a new module in "
            "each call, and make a shared part a network of its own."
        )


def _build_encoder(builder: Instance, shapes: Shapes) -> nn.Module:
    encoder = checked_module(builder, "encoder", builder.call("encoder", shapes))
    with builder.blamed("encoder"), torch.no_grad():
        features = encoder(_trial_rows(*shapes.images).abs())
    if not (isinstance(features, Tensor) and features.shape[:-1] == (_TRIAL_ROWS,)):
        raise builder.wrong(
            "encoder", f"give a module whose features are ({_TRIAL_ROWS}, n)", features
        )
    return encoder


def _build_actor(builder: Instance, shapes: Shapes) -> nn.Module:
    actor = checked_module(builder, "actor", builder.call("actor", shapes))
    with builder.blamed("actor"), torch.no_grad():
        # Far beyond the normaliser's limit, so that a missing tanh shows.
        actions, again = (actor(1000 * _trial_rows(shapes.inputs)) for _ in range(2))
    shape = (_TRIAL_ROWS, shapes.actions)
    if getattr(actions, "shape", None) != shape:
        raise builder.wrong("actor", f"give a module whose actions are {shape}", actions)
    if actions.abs().max() > 1:
        raise PluginError(f"{builder.spec}.actor must keep actions in [-1, 1], as tanh does.")
    if not torch.equal(actions, again):
        raise PluginError(
            f"{builder.spec}.actor is the greedy policy, but it is random in eval mode. "
            "Sample only if `self.training`, or in another method."
        )
    return actor


def _build_critic(builder: Instance, shapes: Shapes) -> nn.Module:
    critic = checked_module(builder, "critic", builder.call("critic", shapes))
    with builder.blamed("critic"), torch.no_grad():
        values = critic(_trial_rows(shapes.inputs), _trial_rows(shapes.actions))
    if not (
        isinstance(values, Tensor) and values.ndim in (1, 2) and values.shape[-1] == _TRIAL_ROWS
    ):
        expected = f"({_TRIAL_ROWS},) or (heads, {_TRIAL_ROWS}) for {_TRIAL_ROWS} rows"
        raise builder.wrong("critic", f"give a module whose values are {expected}", values)
    return critic


def _trial_rows(*shape: int) -> Tensor:
    return torch.arange(_TRIAL_ROWS * math.prod(shape)).sin().reshape(_TRIAL_ROWS, *shape)


def checked_module(builder: Instance, hook: str, module: Any) -> nn.Module:
    """Check a module, and return it in eval mode, so that a trial changes no statistics."""
    if not isinstance(module, nn.Module) or not [*module.parameters()]:
        raise builder.wrong(hook, "give a torch module with parameters", module)
    if any(weight.dtype != torch.float32 for weight in module.parameters()):
        raise PluginError(f"{builder.spec}.{hook} must keep its parameters in float32.")
    return module.cpu().eval()
