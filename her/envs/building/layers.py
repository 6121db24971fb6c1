"""The layers of a task, from its outermost wrapper to its simulator, and what they declare."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import gymnasium

from her.base.errors import InputError

KINDS = gymnasium.Env, gymnasium.vector.VectorEnv


def layers_of(env: Any) -> Iterator[Any]:
    yield env
    if isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        yield from layers_of(env.env)
    elif env.unwrapped is not env:
        yield from _layers_held_by(env)


def _layers_held_by(wrapper: Any) -> list[Any]:
    """The layers beneath a wrapper that is of no wrapper class, and may give its task any name.

    It may hold several of those layers, so the longest chain is the whole one.
    """
    chains = []
    for held in vars(wrapper).values():
        if isinstance(held, KINDS) and held is not wrapper and held.unwrapped is wrapper.unwrapped:
            chains.append(list(layers_of(held)))
    return max(chains, key=len, default=[])


def limits_kept_by(layer: Any) -> Iterator[int]:
    """Gymnasium's `TimeLimit` has the private name, and simulators' own versions copy it."""
    for name in ("max_episode_steps", "_max_episode_steps"):
        limit = getattr(layer, name, None)
        if isinstance(limit, Integral) and int(limit) > 0:
            yield int(limit)


def refuse_a_batch_in_disguise(env: Any) -> None:
    """Some simulators step many rows, yet are a plain `gymnasium.Env`."""
    rows = getattr(env.unwrapped, "num_envs", 1)
    single_space = getattr(env.unwrapped, "single_action_space", None)
    if single_space is None or rows == 1 or isinstance(env, gymnasium.vector.VectorEnv):
        return
    single_shape = single_space.shape or ()
    if env.action_space.shape == (rows, *single_shape):
        raise InputError(
            f"{type(env.unwrapped).__name__} steps {rows} environments at once, but is no "
            "gymnasium VectorEnv. Put the simulator's own vector wrapper around it, and give it "
            "goals with her.VectorGoalWrapper if it has none."
        )
