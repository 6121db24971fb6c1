"""Builds an environment from its name: a registered id, a class or a function."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from her.base.errors import InputError, did_you_mean
from her.base.ids import current_id
from her.base.imports import Reference, find, import_user_module, require_extra
from her.base.notices import notice
from her.envs.building.library import NEEDED_KWARGS, load_robotics

Env = gymnasium.Env[Any, Any]
_notice_once = functools.cache(notice)


def make_env(name: Any = None, /, *, env_wrappers: Iterable[Any] = (), **env_kwargs: Any) -> Env:
    """Build any task that `--env-name` takes. The robotics tasks work on any MuJoCo."""
    # Some tasks have an argument of this name, so it names the task only if nothing else does.
    return wrapped(make_task(name or env_kwargs.pop("env_name"), env_kwargs), env_wrappers)


def wrapped(env: Env, wrappers: Iterable[Any]) -> Env:
    """Each wrapper is a class or function that takes the environment, or its module:name."""
    for wrapper in wrappers:
        wrap = find(wrapper) if isinstance(wrapper, str) else wrapper
        try:
            env = wrap(env)
        except TypeError as error:
            raise InputError(f"The wrapper {wrapper} must take just the task: {error}.") from error
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"The wrapper {wrapper} must return an environment, not {env!r}.")
    return env


def make_task(name: Any, kwargs: dict[str, Any], **options_of_make: Any) -> Env:
    load_robotics()
    name = announce_current_id(name if isinstance(name, str) else Reference.to(name))
    module, _, env_id = name.rpartition(":")
    target = getattr(name, "target", None)
    holder = import_user_module(module) if module and not target else None
    old_registry = getattr(getattr(sys.modules.get("gym"), "envs", None), "registry", {})
    try:
        if env_id in gymnasium.registry and not target:
            return gymnasium.make(
                env_id, **options_of_make | NEEDED_KWARGS.get(env_id, {}) | kwargs
            )
        if target or hasattr(holder, env_id.partition(".")[0]):
            return _call(find(name), name, kwargs)
        if env_id in getattr(old_registry, "env_specs", old_registry):
            spec = sys.modules["gym"].spec(env_id)
            maker = spec.entry_point if callable(spec.entry_point) else find(spec.entry_point)
            stated = {"max_episode_steps": spec.max_episode_steps, **spec.kwargs}
            return _call(maker, name, stated | kwargs)
    except (TypeError, ValueError, AssertionError, gymnasium.error.Error) as error:
        is_the_tasks_own = not kwargs and not isinstance(error, TypeError | gymnasium.error.Error)
        if is_the_tasks_own or isinstance(error, InputError):
            raise
        cause = str(error).partition(" was raised from")[0]
        raise InputError(f"Cannot build {name}; check --env-kwargs: {cause}") from error
    known = [*map(current_id, gymnasium.registry), *dir(holder)]
    raise InputError(
        f"There is no task {env_id!r}.{did_you_mean(env_id, known)} Name a task from a package or "
        "your own file as module:Id, or a class or function that builds it as module:Name."
    )


def announce_current_id(env_name: str) -> str:
    """The id to run, with a notice if that is another version than the one asked for."""
    env_id = current_id(env_name)
    if not env_name.endswith(env_id):
        notice(f"{env_name} runs as {env_id}: older versions need mujoco-py or reset wrongly.")
    return env_id


def _call(maker: Callable[..., Any], name: str, kwargs: dict[str, Any]) -> Env:
    kwargs, limit = dict(kwargs), kwargs.get("max_episode_steps")
    if not (limit and "max_episode_steps" in inspect.signature(maker).parameters):
        kwargs.pop("max_episode_steps", None)
    env = maker(**kwargs)
    if "gym" in sys.modules and isinstance(env, sys.modules["gym"].Env):
        env = _through_shimmy(env, name)
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"{name} must give a gymnasium.Env, not a {type(env).__name__}.")
    return TimeLimit(env, limit) if limit else env


def _through_shimmy(env: Any, name: str) -> Any:
    require_extra("shimmy", "gym", f"{name} is a task of the old gym, which")
    import shimmy

    _notice_once(f"{name} is a task of the old gym, so it runs through Shimmy.")
    takes_a_seed = "seed" in inspect.signature(env.unwrapped.reset).parameters
    return (shimmy.GymV26CompatibilityV0 if takes_a_seed else shimmy.GymV21CompatibilityV0)(env=env)
