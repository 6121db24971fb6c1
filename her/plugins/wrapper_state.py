"""What users' wrappers remember from one episode to the next, such as a curriculum's level."""

from collections.abc import Iterator
from contextlib import suppress

import gymnasium

from her.base.arrays import State
from her.envs.building.make import Env
from her.plugins.plugin import Plugin
from her.plugins.state import UnsavableError, decode, encode, restore_attributes


def saved_wrappers(env: Env) -> list[State]:
    """Their plain attributes. The rest, such as a simulator, is made again when a run resumes."""
    states: list[State] = []
    for wrapper in _users_wrappers(env):
        states.append({})
        for name, value in vars(wrapper).items():
            if not (isinstance(value, Plugin) or name == "_cached_spec"):
                with suppress(UnsavableError):
                    states[-1] |= encode({name: value})
    return states


def restore_wrappers(env: Env, states: list[State]) -> None:
    for wrapper, state in zip(_users_wrappers(env), states, strict=True):
        restore_attributes(wrapper, decode(state))


def _users_wrappers(env: Env) -> Iterator[Env]:
    while isinstance(env, gymnasium.Wrapper):
        if not type(env).__module__.startswith(("gymnasium.", "her.")):
            yield env
        env = env.env
