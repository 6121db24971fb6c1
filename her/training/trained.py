"""The policy and the critic of an earlier run. Neither needs MPI or a simulator."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from her.agent.algorithms import algorithm_for
from her.agent.inputs import Inputs
from her.agent.losses import over_heads
from her.agent.networks import Critic, Shapes
from her.agent.policy import Policy
from her.base.arrays import Array, State
from her.base.errors import InputError
from her.base.files import PathLike, user_path
from her.base.imports import Reference, name_in, require_consent_to_import
from her.config.settings import Config
from her.envs.scales import Scales
from her.envs.spaces.layout import Layout
from her.plugins.loading import recipe_for
from her.plugins.network_hooks import NetworkHooks
from her.plugins.views import RunView
from her.store.policy_file import read_policy
from her.store.stored_networks import read_networks


def load_policy(
    path: PathLike,
    env_name: str | None = None,
    env_kwargs: dict[str, Any] | None = None,
    *,
    allow_import: bool = False,
    plugins: Iterable[Any] = (),
) -> Policy:
    """Load a policy file, or the latest policy of a run folder. No code in it is run.

    `env_name` and `env_kwargs` are read only for a model.pt, which does not name its task. An
    actor that a plugin supplied needs `allow_import`, or that plugin among `plugins`.
    """
    build = partial(_rebuilt, "actor", allow_import=allow_import, plugins=plugins)
    return read_policy(user_path(path), env_name, env_kwargs, build)


@dataclass(frozen=True, eq=False)
class StoredCritic:
    """Call it with an observation dict, single or batched, and actions in the task's units."""

    _policy: Policy
    _network: nn.Module
    _returns: Callable[[Array], Array]

    def __call__(self, observation: Mapping[str, Any], action: Any) -> Array:
        layout, states = self._policy.layout, self._policy.states_of(observation)
        if np.shape(action) != (shape := (*states.shape[:-1], layout.action_size)):
            raise InputError(f"The action needs the shape {shape}, not {np.shape(action)}.")
        inputs = self._policy.tensor_of(states.reshape(-1, layout.state_size))
        actions = layout.from_env_units(np.reshape(action, (-1, layout.action_size)))
        with torch.no_grad():
            values: Array = over_heads(self._network(inputs, inputs.new_tensor(actions))).numpy()
        return self._returns(values).reshape(states.shape[:-1])


def load_critic(
    path: PathLike, *, allow_import: bool = False, plugins: Iterable[Any] = ()
) -> StoredCritic:
    """The critic in a run folder's checkpoint. Of twins, it is the first."""
    stored = read_networks(user_path(path))
    config, policy = stored.config, stored.policy
    network: nn.Module
    if stored.own_critic:
        recipe = (stored.own_critic, policy.layout, policy.inputs)
        network = _rebuilt("critic", *recipe, allow_import=allow_import, plugins=plugins)
    else:
        sizes = (len(policy.inputs), policy.layout.action_size, config.hidden_sizes)
        with torch.random.fork_rng(devices=[]):
            network = Critic(*sizes, config.layer_norm)
    prefix = "critic." if config.algorithm == "ddpg" else "critic.twins.0."
    weights = {name: torch.tensor(one) for name, one in stored.weights.items()}
    try:
        network.load_state_dict({name: weights[prefix + name] for name in network.state_dict()})
    except (KeyError, RuntimeError) as error:
        raise InputError(f"The critic of {path} no longer fits its plugin: {error}") from error
    policy.normalizer.load_state_dict(stored.normalizer)
    return StoredCritic(
        policy, network, partial(stored.scales.returns, ends_at_goal=stored.ends_at_goal)
    )


def _rebuilt(
    network: str,
    recipe: State,
    layout: Layout,
    inputs: Inputs,
    *,
    allow_import: bool,
    plugins: Iterable[Any],
) -> nn.Module:
    config, stored = Config(**recipe["settings"]), recipe["plugin"]
    named = [one for one in map(Reference.to, plugins) if name_in(one) == name_in(stored)]
    require_consent_to_import("--plugins", [stored], allow_import or bool(named))
    plugin = recipe_for(named[0] if named else stored, config.plugin_kwargs)
    hooks = NetworkHooks(
        [plugin], RunView(config, layout, recipe["horizon"], Scales(**recipe["scales"]))
    )
    shapes = Shapes.of(inputs, layout, config.hidden_sizes, config.layer_norm)
    with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random stream
        if network == "critic":
            return hooks.critic(shapes)
        return hooks.actor(algorithm_for(config), shapes)
