"""Makes the entries of a goal task from logged observations that have none."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.building.layers import layers_of
from her.envs.building.make import Env
from her.envs.building.nests import row_of
from her.envs.building.vector import batched_in
from her.envs.goal_wrapper import Sources
from her.envs.spaces.inner_entries import InnerEntries

Split = Callable[[Any], dict[str, Any]]  # of rows of observations
_CHANGE_OBSERVATIONS = gymnasium.ObservationWrapper, gymnasium.vector.VectorObservationWrapper
_SIGNS_OF_A_MISFIT = (LookupError, TypeError, ValueError)


def split_at(goal_entries: Sequence[int], observations: Any) -> dict[str, Any]:
    entries = observations if isinstance(observations, Mapping) else {"observation": observations}
    rows: Any = entries.get("observation", ())
    if np.ndim(rows) != 2 or max(goal_entries) >= rows.shape[1]:
        raise InputError(
            f"--goal-entries names the entry {max(goal_entries)}, and the logged observations have "
            f"the shape {np.shape(rows)[1:]}. Entries count from 0, in a flat observation."
        )
    return {**entries, "achieved_goal": rows[:, goal_entries]}


def split_of(env: Env, tried: list[Any], log: str) -> Split | None:
    """How the task's GoalWrapper splits, if it has one. `tried` has some rows of some episodes."""
    sources = _sources_in(env, log)
    if not sources:
        return None
    for name in [*sources.functions]:
        if _follows_from_the_log(env, sources, name, tried):
            continue
        if name != "desired_goal":
            raise InputError(
                f"GoalWrapper's function for {name!r} reads more than an observation, and {log} "
                f"has only those. Give it indices, or add {name!r} to the log."
            )
        del sources.functions[name]  # Hindsight gives the goals.
    return partial(_split, sources, log)


def _sources_in(env: Env, log: str) -> Sources | None:
    batched = batched_in(env)
    layers = [*layers_of(env), *(layers_of(batched.envs) if batched else ())]
    if isinstance(layers[-1], gymnasium.vector.SyncVectorEnv):
        layers += layers_of(layers[-1].envs[0])
    for depth, layer in enumerate(layers):
        if hasattr(type(layer), "her_sources"):
            for outer in layers[:depth]:
                if isinstance(outer, _CHANGE_OBSERVATIONS):
                    raise InputError(
                        f"{type(outer).__name__} changes the observations of GoalWrapper, so her "
                        f"cannot split those of {log}. Log the entries of the whole task."
                    )
            return layer.her_sources()  # type: ignore[no-any-return]
    return None


def _follows_from_the_log(env: Env, sources: Sources, name: str, tried: list[Any]) -> bool:
    """A function may read `info`, or the simulator, and then says nothing of a logged step."""
    answers = []
    for seed in (0, 1):
        env.reset(seed=seed)
        try:
            answers.append(np.concatenate([_apply(sources, name, rows) for rows in tried]))
        except _SIGNS_OF_A_MISFIT:
            return False
    first, second = answers
    return np.array_equal(first, second) and bool((first != first[0]).any())


def _split(sources: Sources, log: str, observations: Any) -> dict[str, Any]:
    try:
        entries = {name: _apply(sources, name, observations) for name in sources.functions}
        if sources.indices:
            inner = _inner(sources, observations)
            flat = InnerEntries(sources.space, (_count_of(inner),)).flat(inner)
            entries |= {name: flat[:, indices] for name, indices in sources.indices.items()}
    except _SIGNS_OF_A_MISFIT as error:
        raise InputError(
            f"The observations of {log} are not those of the task beneath GoalWrapper: {error}."
        ) from error
    return entries


def _apply(sources: Sources, name: str, observations: Any) -> Array:
    function = sources.functions[name]
    inner = _inner(sources, observations)
    count = _count_of(inner)
    if sources.takes_batches:
        values = np.array(function(inner, {}))
    else:
        values = np.array([function(row_of(inner, row), {}) for row in range(count)])
    return values if name in sources.images else values.reshape(count, -1)


def _inner(sources: Sources, observations: Any) -> Any:
    """her's own format has a name even for the one array."""
    is_named = isinstance(observations, Mapping) and not isinstance(sources.space, spaces.Dict)
    return observations["observation"] if is_named else observations


def _count_of(nest: Any) -> int:
    if isinstance(nest, Mapping):
        nest = tuple(nest.values())
    return _count_of(nest[0]) if isinstance(nest, tuple) else len(nest)
