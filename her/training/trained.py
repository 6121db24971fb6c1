"""The policy and the critic of an earlier run. Neither needs MPI or a simulator."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from her.agent.algorithm import over_heads
from her.agent.inputs import Inputs
from her.agent.policy import Policy
from her.base.arrays import Array, State
from her.base.consent import require_consent_to_import
from her.base.errors import InputError
from her.base.files import PathLike, user_path
from her.base.imports import Reference, name_in
from her.base.seeding import seeded_torch
from her.config.settings import Config
from her.config.values import Settings, Units
from her.envs.scales import Scales
from her.envs.spaces.layout import Layout
from her.plugins.instances import Instance
from her.plugins.loading import algorithm_spec, spec_for
from her.plugins.network_checks import build_network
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
    waypoints: bool = True,
) -> Policy:
    """Load a policy file, or the latest policy of a run folder. No code in it is run.

    `env_name` and `env_kwargs` are read only for a model.pt, which does not name its task. An
    actor that a user's plugin or algorithm built needs `allow_import`, or that class in `plugins`.
    With `waypoints=False`, the actor gets each goal itself, even if the policy has waypoints.
    """
    build = partial(_rebuilt, allow_import=allow_import, plugins=plugins)
    policy = read_policy(user_path(path), env_name, env_kwargs, build)
    return policy if waypoints else replace(policy, waypoints=None)


def as_a_policy(given: Policy | PathLike, *, waypoints: bool = True, **loading: Any) -> Policy:
    """The policy itself, or the one at a path."""
    if isinstance(given, Policy):
        return given if waypoints else replace(given, waypoints=None)
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            f"A policy, a policy file or a run folder is needed, not {given!r}. An agent has its "
            "policy in agent.policy."
        )
    return load_policy(given, waypoints=waypoints, **loading)


@dataclass(frozen=True, eq=False)
class StoredCritic:
    """Call it with an observation dict, single or batched, and actions in the task's units.

    Under a history, each call is the next step of an episode, and `reset` starts one.
    """

    _policy: Policy
    _network: Callable[..., torch.Tensor]
    _returns: Callable[[Array], Array]
    _sequence: tuple[int, ...] = ()  # (n,) if it values n actions in a row

    def __call__(self, observation: Mapping[str, Any], action: Any) -> Array:
        policy = self._policy
        layout = policy.layout
        held: list[Array] = []
        given = policy.states_of(observation, held)
        shape = (*given.shape[:-1], *self._sequence, *layout.action_shape)
        if np.shape(action) != shape:
            raise InputError(f"The action needs the shape {shape}, not {np.shape(action)}.")
        states = given.reshape(-1, layout.state_size)
        actions = layout.from_env_units(np.reshape(action, (-1, *layout.action_shape)))
        actions = actions.reshape(len(states), -1)
        past = None
        if policy.inputs.history:
            state = policy.users_episodes.state_for(len(states), held)
            rows = np.arange(len(states))
            past = state.past_of(rows, states)
            state.add_step(rows, states, actions[:, : layout.action_size])
        inputs = policy.tensor_of(states, past)
        with torch.no_grad(), seeded_torch(0):
            values: Array = over_heads(self._network(inputs, inputs.new_tensor(actions))).numpy()
        return self._returns(values).reshape(given.shape[:-1])

    def reset(self, rows: Any = None) -> None:
        self._policy.reset(rows)


def load_critic(
    path: PathLike, *, allow_import: bool = False, plugins: Iterable[Any] = ()
) -> StoredCritic:
    """Load the critic in a run folder's checkpoint, or the first of twin critics.

    Call it with an observation dict and actions in the task's units, to get values in the task's
    rewards.
    """
    build = partial(_rebuilt, allow_import=allow_import, plugins=plugins)
    stored = read_networks(user_path(path))
    config = stored.config
    policy = stored.policy
    weights = {name: torch.tensor(array) for name, array in stored.weights.items()}
    per_row = (policy.own_actor or {}).get("actions_per_row", 1)
    stock = {
        "plugin": config.algorithm,
        "settings": vars(config),
        "horizon": stored.horizon,
        "scales": vars(stored.scales),
        "actions_per_row": per_row,
    }

    def loaded(network: str, spec: State | None, prefix: str) -> Any:
        if network in policy.inputs.readers and not spec:
            module = getattr(policy, network)  # with the file's weights, which may be the averaged
        else:
            module = build(network, spec or stock, policy.layout, policy.inputs)
        try:
            module.load_state_dict({name: weights[prefix + name] for name in module.state_dict()})
        except (KeyError, RuntimeError) as error:
            raise InputError(f"The {network} of {path} no longer fits its code: {error}") from error
        return module

    if any(name.startswith("critic.") for name in weights):
        has_twins = any(name.startswith("critic.twins.0.") for name in weights)
        network = loaded("critic", stored.own_critic, "critic.twins.0." if has_twins else "critic.")
    elif any(".duelling." in name for name in weights):
        network = loaded("actor", policy.own_actor, "actor.").value
    else:
        raise InputError(f"The algorithm of {path} has no critic.")
    readers = {
        name: loaded(name, getattr(policy, f"own_{name}"), f"{name}.")
        for name in policy.inputs.readers
    }
    policy = replace(policy, keys=config.critic_keys, **readers)
    policy.normalizer.load_state_dict(stored.normalizer)
    returns = partial(stored.scales.returns, ends_at_goal=stored.ends_at_goal)
    return StoredCritic(policy, network, returns, (per_row,) if per_row > 1 else ())


def _rebuilt(
    network: str,
    spec: State,
    layout: Layout,
    inputs: Inputs,
    *,
    allow_import: bool,
    plugins: Iterable[Any],
) -> nn.Module:
    config = Config(**spec["settings"])
    stored = spec["plugin"]
    named = [given for given in map(Reference.to, plugins) if name_in(given) == name_in(stored)]
    require_consent_to_import("--plugins", [stored], allow_import or bool(named))
    source = named[0] if named else stored
    builder = (
        algorithm_spec(replace(config, algorithm=source))
        if stored == config.algorithm
        else spec_for(source, config.plugin_kwargs)
    )
    scales = Scales(**spec["scales"])
    units = Units(scales.reward, scales.floors, scales.min_move, layout.action_size)
    settings = Settings.of(config, units)
    per_row = spec.get("actions_per_row", 1)
    run = RunView(settings, layout, spec["horizon"], scales, actions_per_row=per_row)
    with seeded_torch(0):  # loading must not move the caller's random stream
        return build_network(network, Instance(builder, run), inputs)
