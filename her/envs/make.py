"""Builds an environment from its name."""

from collections.abc import Iterable
from typing import Any

import gymnasium

from her.base.errors import InputError, did_you_mean
from her.base.ids import current_id
from her.base.imports import find, import_user_module
from her.base.notices import notice
from her.envs.library import load_robotics

Env = gymnasium.Env[Any, Any]


def make_env(env_name: str, *, env_wrappers: Iterable[Any] = (), **env_kwargs: Any) -> Env:
    """`gymnasium.make`, with the robotics tasks registered and working on any MuJoCo."""
    return wrapped(_make(env_name, env_kwargs), env_wrappers)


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


def _make(env_name: str, env_kwargs: dict[str, Any]) -> Env:
    env_id = registered_id(announce_current_id(env_name))
    try:
        return gymnasium.make(env_id, **env_kwargs)
    except (TypeError, ValueError, AssertionError, gymnasium.error.Error) as error:
        if not env_kwargs and not isinstance(error, TypeError | gymnasium.error.Error):
            raise
        cause = str(error).partition(" was raised from")[0]
        raise InputError(f"Cannot build {env_name}; check --env-kwargs: {cause}") from error


def announce_current_id(env_name: str) -> str:
    """The id to run, with a notice if that is another version than the one asked for."""
    env_id = current_id(env_name)
    if not env_name.endswith(env_id):
        notice(f"{env_name} runs as {env_id}: older versions need mujoco-py or reset wrongly.")
    return env_id


def registered_id(env_name: str) -> str:
    """The id in Gymnasium's registry, after importing the module that the name gives."""
    load_robotics()
    module, colon, env_id = env_name.rpartition(":")
    if colon:
        import_user_module(module)
    if env_id not in gymnasium.registry:
        hint = did_you_mean(env_id, map(current_id, gymnasium.registry))
        if not colon:
            hint += " A task from another package or your own file is named as module:Id."
        raise InputError(f"There is no task {env_id!r}.{hint}")
    return env_id
