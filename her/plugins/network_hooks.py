"""The networks' stages: what the plugins answer, checked, or else what the algorithm has."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from her.agent.ddpg import DDPG
from her.agent.inputs import Inputs
from her.agent.losses import Batch, Loss, Networks, losses_of
from her.agent.networks import Critic, Shapes
from her.base.errors import InputError, did_you_mean
from her.plugins.instances import Instance, Instances, PluginError, merged
from her.plugins.plugin import Demos
from her.replay.buffer import ReplayBuffer

_TRIAL_ROWS = 7
# What they compute depends on a rank's own batch or generator.
_UNEQUAL_ON_RANKS = (nn.modules.dropout._DropoutNd, nn.modules.batchnorm._BatchNorm, nn.RReLU)


class NetworkHooks(Instances):
    @property
    def are_foreign(self) -> bool:
        """Whether a user's plugin has a hand in the gradient."""
        hooks = ("actor", "critic", "networks", "end_cycle")
        own = (one for one in self.all if not one.recipe.is_built_in)
        return any(losses_of(one.plugin) or any(map(one.recipe.has, hooks)) for one in own)

    def demos(self, batch_size: int) -> Demos | None:
        if (one := self.answering("demos")) is None:
            return None
        found = one.call("demos")
        if not (isinstance(found, Demos) and isinstance(found.buffer, ReplayBuffer)):
            raise one.wrong("demos", "return her.Demos(buffer, per_batch)", found)
        if not (len(found.buffer) and 0 < found.per_batch < batch_size):
            raise PluginError(
                f"{one.recipe}.demos needs episodes, and fewer rows than a batch has."
            )
        return found

    def inputs(self, inputs: Inputs, state_size: int) -> Inputs:
        for one in self.having["inputs"]:
            if not isinstance(found := one.call("inputs", inputs), Inputs):
                raise one.wrong("inputs", "return her.Inputs", found)
            with one.blamed("inputs"):
                pairs = tuple((int(left), int(right)) for left, right in found.differences)
                inputs = Inputs(tuple(map(int, found.columns)), pairs, found.clip)
            used = {*inputs.columns, *(column for pair in pairs for column in pair)}
            if not used or not used <= {*range(state_size)}:
                raise PluginError(f"{one.recipe}.inputs must use columns 0 to {state_size - 1}.")
        return inputs

    def networks(self, algorithm: DDPG, shapes: Shapes) -> nn.ModuleDict:
        """All that is trained."""
        networks = algorithm.networks(self.actor(algorithm, shapes), partial(self.critic, shapes))
        claims = []
        for one in self.having["networks"]:
            further = one.mapping("networks", one.call("networks", shapes), "modules")
            for name, module in further.items():
                if name in networks or hasattr(nn.ModuleDict(), name) or not name.isidentifier():
                    raise PluginError(f"{one.recipe}.networks cannot name a network {name!r}.")
                _check_module(one, "networks", module)
            claims.append((one, further))
        trained = nn.ModuleDict(networks | merged(claims, "network"))
        if len([*trained.parameters()]) < len([*trained.named_parameters(remove_duplicate=False)]):
            raise PluginError(
                f"The networks of {', '.join(str(one.recipe) for one in self.all)} share weights. "
                "Build a new module in each call, and make a shared part a network of its own."
            )
        return trained

    def actor(self, algorithm: DDPG, shapes: Shapes) -> nn.Module:
        if (one := self.answering("actor")) is None:
            return algorithm.stock_actor(shapes)
        actor = _check_module(one, "actor", one.call("actor", shapes))
        inputs, shape = _trial_rows(shapes.inputs), (_TRIAL_ROWS, shapes.actions)
        with one.blamed("actor"), torch.no_grad():
            # Far beyond the normaliser's limit, so that a missing tanh shows.
            answers = [_repeatably(actor, 1000 * inputs)]
            answers.append(algorithm.act(actor, inputs, [*np.zeros(shape)]))
        for actions in answers:
            if not isinstance(actions, Tensor) or actions.shape != shape:
                raise one.wrong("actor", f"give a module whose actions are {shape}", actions)
            if actions.abs().max() > 1:
                raise PluginError(f"{one.recipe}.actor must keep actions in [-1, 1], as tanh does.")
        return actor

    def losses(self, algorithm: DDPG, networks: Collection[str]) -> dict[str, Loss]:
        """The algorithm's, where no plugin has one of the same name, and then the others."""
        claims = [(one, losses_of(one.plugin)) for one in self.all]
        for one, losses in claims:
            for name, loss in losses.items():
                if name not in losses_of(algorithm) and not one.recipe.is_built_in:
                    one.require_free_column(name, name)
                if unknown := [network for network in loss.trains if network not in networks]:
                    raise PluginError(
                        f"{one.recipe}.{name} trains {unknown[0]!r}, but the networks are "
                        f"{', '.join(networks)}.{did_you_mean(unknown[0], networks)}"
                    )
                losses[name] = Loss(partial(_checked_loss, one, name), loss.trains)
        return losses_of(algorithm) | merged(claims, "loss")

    def critic(self, shapes: Shapes) -> nn.Module:
        if (one := self.answering("critic")) is None:
            return Critic(shapes.inputs, shapes.actions, shapes.hidden_sizes, shapes.layer_norm)
        critic = _check_module(one, "critic", one.call("critic", shapes))
        with one.blamed("critic"), torch.no_grad():
            values = _repeatably(critic, _trial_rows(shapes.inputs), _trial_rows(shapes.actions))
        is_tensor = isinstance(values, Tensor)
        if not (is_tensor and values.ndim in (1, 2) and values.shape[-1] == _TRIAL_ROWS):
            expected = f"({_TRIAL_ROWS},) or (heads, {_TRIAL_ROWS}) for {_TRIAL_ROWS} rows"
            raise one.wrong("critic", f"give a module whose values are {expected}", values)
        return critic


def _trial_rows(size: int) -> Tensor:
    return torch.arange(_TRIAL_ROWS * size).sin().reshape(_TRIAL_ROWS, size)


def _repeatably(module: nn.Module, *arguments: Tensor) -> Any:
    before, result = torch.get_rng_state(), module(*arguments)
    if not torch.equal(before, torch.get_rng_state()):
        raise InputError("its module draws random numbers, as dropout does, so ranks would differ.")
    return result


def _check_module(one: Instance, hook: str, module: Any) -> nn.Module:
    if not isinstance(module, nn.Module) or not [*module.parameters()]:
        raise one.wrong(hook, "give a torch module with parameters", module)
    for part in module.modules():
        if isinstance(part, _UNEQUAL_ON_RANKS):
            raise PluginError(
                f"{one.recipe}.{hook} has a {type(part).__name__}, with which each rank would "
                "compute another function. LayerNorm is fine."
            )
    if any(weight.dtype != torch.float32 for weight in module.parameters()):
        raise PluginError(f"{one.recipe}.{hook} must keep its parameters in float32.")
    return module


def _checked_loss(one: Instance, name: str, networks: Networks, batch: Batch) -> Tensor:
    value = one.call(name, networks, batch)
    if not isinstance(value, Tensor) or value.ndim:
        raise one.wrong(name, "return its mean over the batch, as a tensor with no axes", value)
    return value.float()
