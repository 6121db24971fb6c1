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
    elif env.unwrapped is not env:  # a wrapper in all but its class, with any name for its task
        held = (one for one in vars(env).values() if isinstance(one, KINDS) and one is not env)
        inner = (layers_of(one) for one in held if one.unwrapped is env.unwrapped)
        yield from max(map(list, inner), key=len, default=[])


def limits_kept_by(layer: Any) -> Iterator[int]:
    """Gymnasium's `TimeLimit` has the private name, and simulators' own versions copy it."""
    for name in ("max_episode_steps", "_max_episode_steps"):
        if isinstance(limit := getattr(layer, name, None), Integral) and int(limit) > 0:
            yield int(limit)


def refuse_a_batch_in_disguise(env: Any) -> None:
    """Some simulators step many rows, yet are a plain `gymnasium.Env`."""
    rows = getattr(env.unwrapped, "num_envs", 1)
    single = getattr(env.unwrapped, "single_action_space", None)
    if single is None or rows == 1 or isinstance(env, gymnasium.vector.VectorEnv):
        return
    if env.action_space.shape == (rows, *(single.shape or ())):
        raise InputError(
            f"{type(env.unwrapped).__name__} steps {rows} environments at once, but is no "
            "gymnasium VectorEnv. Put the simulator's own vector wrapper around it, and give it "
            "goals with her.VectorGoalWrapper if it has none."
        )
