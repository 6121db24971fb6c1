"""Builds the networks that a plugin or an algorithm describes, and tries each on a few rows."""

import math
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from her.agent.algorithm import Algorithm
from her.agent.inputs import Inputs
from her.agent.networks import Shapes
from her.agent.restricted import Restricted
from her.agent.state import own_state_size
from her.plugins.instances import Instance, PluginError

_TRIAL_ROWS = 7


def build_network(network: str, builder: Instance, inputs: Inputs) -> nn.Module:
    """Build the actor, the critic, the encoder or the memory. The first two take all inputs."""
    if network in inputs.readers:
        return _build_reader(network, builder, shapes_for(builder, inputs))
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


def count_features(name: str, reader: nn.Module, shapes: Shapes) -> int:
    with torch.no_grad():
        return int(reader(_trial_rows_for(name, shapes)).shape[1])


def check_exploring(
    algorithm: Instance, builder: Instance, actor: nn.Module, shapes: Shapes
) -> None:
    """Try the algorithm's `explore` on the actor, which another plugin may have built."""
    inputs = _trial_rows(shapes.inputs)
    noise = _trial_rows(shapes.actions)
    if own_state_size(actor):
        _check_exploring_with_state(algorithm, builder, actor, inputs, noise)
        return
    if algorithm.plugin.needs_action_sequences:
        raise PluginError(
            f"{algorithm.spec} needs action sequences, so {builder.spec}.actor must take them one "
            "at a time. Give its module a state_size, and a method step(inputs, state)."
        )
    with builder.blamed("actor"), torch.no_grad():
        explored = algorithm.call("explore", actor, inputs, noise)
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


def _check_exploring_with_state(
    algorithm: Instance, builder: Instance, actor: nn.Module, inputs: Tensor, noise: Tensor
) -> None:
    kind = algorithm.spec.kind
    has_own_exploring = kind.explore is not Algorithm.explore
    if has_own_exploring and kind.explore_with_state is Algorithm.explore_with_state:
        raise PluginError(
            f"{builder.spec}.actor carries state, so {algorithm.spec}.explore would not be used. "
            "Define explore_with_state(actor, inputs, noise, state) in the algorithm."
        )
    state = torch.zeros(_TRIAL_ROWS, own_state_size(actor))
    with builder.blamed("actor"), torch.no_grad():
        result = algorithm.call("explore_with_state", actor, inputs, noise, state)
    _require_a_step(algorithm, "explore_with_state", result, noise.shape[1], state)


def _require_a_step(
    instance: Instance, hook: str, result: Any, action_size: int, state: Tensor
) -> None:
    shapes = [(_TRIAL_ROWS, action_size), tuple(state.shape)]
    expected = f"give actions of the shape {shapes[0]}, and a next state of the shape {shapes[1]}"
    if not (isinstance(result, tuple) and len(result) == 2):
        raise instance.wrong(hook, expected, result)
    for part, shape in zip(result, shapes, strict=True):
        if getattr(part, "shape", None) != shape:
            raise instance.wrong(hook, expected, part)


def _build_reader(name: str, builder: Instance, shapes: Shapes) -> nn.Module:
    reader = checked_module(builder, name, builder.call(name, shapes))
    with builder.blamed(name), torch.no_grad():
        features = reader(_trial_rows_for(name, shapes))
    if not (isinstance(features, Tensor) and features.shape[:-1] == (_TRIAL_ROWS,)):
        raise builder.wrong(name, f"give a module whose features are ({_TRIAL_ROWS}, n)", features)
    return reader


def _build_actor(builder: Instance, shapes: Shapes) -> nn.Module:
    actor = checked_module(builder, "actor", builder.call("actor", shapes))
    # Far beyond the normaliser's limit, so that a missing tanh shows.
    inputs = 1000 * _trial_rows(shapes.inputs)
    with builder.blamed("actor"), torch.no_grad():
        actions, again = (actor(inputs.clone()) for _ in range(2))
    shape = (_TRIAL_ROWS, _actions_in_a_batch(builder, shapes))
    if getattr(actions, "shape", None) != shape:
        raise builder.wrong("actor", f"give a module whose actions are {shape}", actions)
    _require_greedy(builder, actions, again)
    if own_state_size(actor):
        state = torch.zeros(_TRIAL_ROWS, own_state_size(actor))
        with builder.blamed("actor"), torch.no_grad():
            first, second = (actor.step(inputs.clone(), state.clone()) for _ in range(2))  # type: ignore[operator]
        _require_a_step(builder, "actor's step", first, shapes.actions, state)
        _require_greedy(builder, first[0], second[0])
    return actor


def _require_greedy(builder: Instance, actions: Tensor, again: Tensor) -> None:
    if actions.abs().max() > 1:
        raise PluginError(f"{builder.spec}.actor must keep actions in [-1, 1], as tanh does.")
    if not torch.equal(actions, again):
        raise PluginError(
            f"{builder.spec}.actor is the greedy policy, but it is random in eval mode, or keeps "
            "something between calls. Sample only if `self.training`, or in another method. To "
            "remember, use --memory, or give it a state_size and a method step(inputs, state)."
        )


def _actions_in_a_batch(builder: Instance, shapes: Shapes) -> int:
    return shapes.actions * builder.run.actions_per_row


def _build_critic(builder: Instance, shapes: Shapes) -> nn.Module:
    critic = checked_module(builder, "critic", builder.call("critic", shapes))
    actions = _trial_rows(_actions_in_a_batch(builder, shapes))
    with builder.blamed("critic"), torch.no_grad():
        values = critic(_trial_rows(shapes.inputs), actions)
    if not (
        isinstance(values, Tensor) and values.ndim in (1, 2) and values.shape[-1] == _TRIAL_ROWS
    ):
        expected = f"({_TRIAL_ROWS},) or (heads, {_TRIAL_ROWS}) for {_TRIAL_ROWS} rows"
        raise builder.wrong("critic", f"give a module whose values are {expected}", values)
    return critic


def _trial_rows_for(reader: str, shapes: Shapes) -> Tensor:
    return _trial_rows(*shapes.images).abs() if reader == "encoder" else _trial_rows(*shapes.window)


def _trial_rows(*shape: int) -> Tensor:
    return torch.arange(_TRIAL_ROWS * math.prod(shape)).sin().reshape(_TRIAL_ROWS, *shape)


def checked_module(builder: Instance, hook: str, module: Any) -> nn.Module:
    """Check a module, and return it in eval mode, so that a trial changes no statistics."""
    if not isinstance(module, nn.Module) or not [*module.parameters()]:
        raise builder.wrong(hook, "give a torch module with parameters", module)
    if any(weight.dtype != torch.float32 for weight in module.parameters()):
        raise PluginError(f"{builder.spec}.{hook} must keep its parameters in float32.")
    return module.cpu().eval()
