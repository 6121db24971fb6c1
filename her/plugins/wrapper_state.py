"""What users' wrappers remember from one episode to the next, such as a curriculum's level."""

from collections.abc import Iterator
from typing import Any

import gymnasium

from her.base.arrays import State
from her.envs.building.make import Env
from her.envs.building.vector import Batched
from her.plugins.plugin import Plugin
from her.plugins.state import decode, encode_what_can_be, restore_attributes


def saved_wrappers(env: Env) -> list[State]:
    """Their plain attributes. The rest, such as a simulator, is made again when a run resumes."""
    return [encode_what_can_be(_attributes_of(wrapper)) for wrapper in _users_wrappers(env)]


def restore_wrappers(env: Env, states: list[State]) -> None:
    for wrapper, state in zip(_users_wrappers(env), states, strict=True):
        restore_attributes(wrapper, decode(state))


def _attributes_of(wrapper: Any) -> State:
    """A plugin that the wrapper holds is saved elsewhere, and `_cached_spec` is Gymnasium's."""
    attributes = {}
    for name, value in vars(wrapper).items():
        if name != "_cached_spec" and not isinstance(value, Plugin):
            attributes[name] = value
    return attributes


def _users_wrappers(env: Any) -> Iterator[Any]:
    while isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper | Batched):
        if not type(env).__module__.startswith(("gymnasium.", "her.")):
            yield env
        env = env.envs if isinstance(env, Batched) else env.env
