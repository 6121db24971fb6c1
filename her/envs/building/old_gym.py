"""Tasks of the old `gym`, whose versions had several conventions for `reset` and `step`."""

import functools
import inspect
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from gymnasium.utils.step_api_compatibility import convert_to_terminated_truncated_step_api
from gymnasium.wrappers import TimeLimit

from her.base.errors import notice
from her.base.imports import find, require_extra

_notice_once = functools.cache(notice)


def is_old(env: Any) -> bool:
    return "gym" in sys.modules and isinstance(env, sys.modules["gym"].Env)


def old_ids() -> list[str]:
    envs = getattr(sys.modules.get("gym"), "envs", None)
    registry = getattr(envs, "registry", {})
    return list(getattr(registry, "env_specs", registry))


def old_registration(env_id: str) -> tuple[Any, dict[str, Any]]:
    """The maker and its arguments. `gym.make` would add wrappers that insist on one convention."""
    spec = sys.modules["gym"].spec(env_id)
    maker = spec.entry_point if callable(spec.entry_point) else find(spec.entry_point)
    kwargs = spec.kwargs if hasattr(spec, "kwargs") else spec._kwargs  # private up to gym 0.21
    return maker, {"max_episode_steps": spec.max_episode_steps, **kwargs}


def through_shimmy(env: Any, name: str) -> Any:
    require_extra("shimmy", "gym", f"{name} is a task of the old gym, which")
    import shimmy

    _notice_once(f"{name} is a task of the old gym, so it runs through Shimmy.")
    converted = shimmy.GymV26CompatibilityV0(env=_InLatestConventions(env))
    limits = [vars(layer).get("_max_episode_steps") for layer in _layers(env)]
    limits.append(getattr(env.spec, "max_episode_steps", None))
    limit = min(filter(None, limits), default=None)
    return TimeLimit(converted, limit) if limit else converted


class _InLatestConventions:
    """Shimmy knows the conventions of gym 0.21 and of 0.26, but many tasks mix them."""

    spec = None  # Gymnasium's wrappers cannot extend an old one

    def __init__(self, env: Any) -> None:
        self._env = env
        self.render_mode = getattr(env, "render_mode", None)
        self._parameters_of_reset = _parameters_of_reset(env)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, seed: int | None, options: Any) -> Any:
        if seed is not None and "seed" not in self._parameters_of_reset and _has_seed(self._env):
            self._env.seed(seed)
        offered = {"seed": seed, "options": options, "return_info": True}
        taken = {name: offered[name] for name in self._parameters_of_reset & offered.keys()}
        result = self._env.reset(**taken)
        if _has_info(result, self._env.observation_space):
            return result
        return result, {}

    def step(self, action: Any) -> Any:
        return convert_to_terminated_truncated_step_api(self._env.step(action))


def _layers(env: Any) -> Iterator[Any]:
    yield env
    if isinstance(env, sys.modules["gym"].Wrapper):
        yield from _layers(env.env)


def _parameters_of_reset(env: Any) -> set[str]:
    """A wrapper that takes any keyword hands it on, so the layers beneath it decide."""
    names = set[str]()
    for layer in _layers(env):
        parameters = inspect.signature(layer.reset).parameters.values()
        takes_any_keyword = False
        for parameter in parameters:
            if parameter.kind is parameter.VAR_KEYWORD:
                takes_any_keyword = True
            else:
                names.add(parameter.name)
        if not takes_any_keyword:
            return names
    if not _has_seed(env):
        names.add("seed")
    return names


def _has_seed(env: Any) -> bool:
    """Whether a layer has a method `seed` of its own, beyond the stubs that it inherits."""
    methods = (getattr(type(layer), "seed", None) for layer in _layers(env))
    return any(method and method.__module__ != "gym.core" for method in methods)


def _has_info(result: Any, space: Any) -> bool:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
        return False
    # An observation may itself be a pair that ends in a dict.
    spaces = sys.modules["gym"].spaces
    if isinstance(space, spaces.Tuple) and isinstance(space.spaces[-1], spaces.Dict):
        observed_keys = set(space.spaces[-1].spaces)
        return set(result[1]) != observed_keys
    return True
