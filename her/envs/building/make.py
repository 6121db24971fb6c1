"""Builds an environment from its name: a registered id, a class or a function."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit

from her.base.errors import InputError, did_you_mean, notice
from her.base.ids import NO_TASK, current_id
from her.base.imports import GIVEN, Reference, find, import_user_module, is_environment, target_of
from her.base.json_arrays import with_arrays
from her.envs.building.failures import failures_explained, refuse_a_broken_normaliser
from her.envs.building.fetch_stepping import speed_up_fetch
from her.envs.building.layers import KINDS, layers_of, refuse_a_batch_in_disguise
from her.envs.building.library import NEEDED_KWARGS, load_robotics, mend_pen
from her.envs.building.old_gym import is_old, old_ids, old_registration, through_shimmy
from her.envs.building.rendering import mend_offscreen_rendering

Env = gymnasium.Env[Any, Any]
VectorEnv = gymnasium.vector.VectorEnv[Any, Any, Any]


def make_env(name: Any = None, /, *, env_wrappers: Iterable[Any] = (), **env_kwargs: Any) -> Any:
    """Build any task that `--env-name` takes, with its arguments and wrappers.

    Use it in place of `gymnasium.make`, under which the robotics tasks fail on MuJoCo 3.12 and
    later.
    """
    if not name:
        example = env_kwargs.get("env_name", "FetchPush-v4")
        raise InputError(
            "make_env takes the task as its first argument, with no keyword: "
            f"her.make_env({example!r}, ...). A keyword such as env_name goes to the task."
        )
    env = make_task(name, env_kwargs)
    return _under_wrappers(env, env_wrappers)


def is_batch(env: Any) -> bool:
    """Some batches, as envpool's, are a `gymnasium.Env` too."""
    return isinstance(env, gymnasium.vector.VectorEnv)


def is_live(name: str) -> bool:
    """Whether the task was given as an environment. It is the user's, and has no second."""
    return is_environment(target_of(name))


def wrapped(env: Any, wrappers: Iterable[Any]) -> Any:
    """Each wrapper is a class or function that takes the environment, or its module:name."""
    env = _under_wrappers(env, wrappers)
    refuse_a_batch_in_disguise(env)
    refuse_a_broken_normaliser(env)
    return env


def _under_wrappers(env: Any, wrappers: Iterable[Any]) -> Any:
    for wrapper in wrappers:
        wrap = find(wrapper) if isinstance(wrapper, str) else wrapper
        try:
            with failures_explained(f"the wrapper {wrapper}"):
                env = wrap(env)
        except (TypeError, AssertionError) as error:
            given = "a VectorEnv" if is_batch(env) else "the environment"
            message = f"The wrapper {wrapper} failed with {given} as its one argument: {error!r}."
            raise InputError(message) from error
        if not isinstance(env, KINDS):
            raise InputError(f"The wrapper {wrapper} must return an environment, not {env!r}.")
    return env


def make_task(
    name: Any, kwargs: dict[str, Any], num_envs: int | None = None, **options_of_make: Any
) -> Any:
    """An environment, or a `VectorEnv`. `num_envs` goes to a task that takes it."""
    load_robotics()
    mend_offscreen_rendering()
    if not isinstance(name, str):
        name = Reference.to(name)
    name = announce_current_id(name)
    kwargs = with_arrays(kwargs)
    if is_live(name):
        return _live(name, kwargs)
    if name == NO_TASK:
        logged = find("her.store.logs.logged_task:LoggedTask")(**kwargs)
        return TimeLimit(logged, logged.max_episode_steps)

    module_name, _, env_id = name.rpartition(":")
    target = find(name) if module_name == GIVEN else target_of(name)
    module = None
    if module_name and not target:
        module = import_user_module(module_name)
    with _blaming_the_arguments(name, kwargs):
        spec = gymnasium.registry.get(env_id)
        if spec and not target:
            with failures_explained(name):
                return _registered(spec, kwargs, num_envs or 1, options_of_make)
        if target or hasattr(module, env_id.partition(".")[0]):
            maker = find(name)
            if num_envs and "num_envs" in inspect.signature(maker).parameters:
                return _call(maker, name, {"num_envs": num_envs, **kwargs})
            return _call(maker, name, kwargs)
        if env_id in old_ids():
            maker, registered_kwargs = old_registration(env_id)
            return _call(maker, name, registered_kwargs | kwargs)

    known = [current_id(registered_id) for registered_id in gymnasium.registry] + dir(module)
    raise InputError(
        f"There is no task {env_id!r}.{did_you_mean(env_id, known)} Name a task from a package or "
        "your own file as module:Id, or a class or function that builds it as module:Name."
    )


@contextmanager
def _blaming_the_arguments(name: str, kwargs: dict[str, Any]) -> Iterator[None]:
    """Point to --env-kwargs, unless the fault can only be in the task's own code."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError, AssertionError, gymnasium.error.Error) as error:
        if not kwargs and not isinstance(error, TypeError | gymnasium.error.Error):
            raise
        cause = str(error).partition(" was raised from")[0]
        raise InputError(f"Cannot build {name}; check --env-kwargs: {cause}") from error


def announce_current_id(env_name: str) -> str:
    """The id to run, with a notice if that is another version than the one asked for."""
    env_id = current_id(env_name)
    if not env_name.endswith(env_id):
        notice(f"{env_name} runs as {env_id}: older versions need mujoco-py or reset wrongly.")
    return env_id


def _live(name: str, kwargs: dict[str, Any]) -> Any:
    """The environment itself. Of its options, only a time limit can still be given."""
    env = target_of(name)
    options = dict(kwargs)
    if options.get("render_mode") == getattr(env, "render_mode", None):
        options.pop("render_mode", None)
    too_late = sorted(options.keys() - {"max_episode_steps"})
    if too_late:
        raise InputError(
            f"{name} is built already, so it cannot be given {too_late[0]}. Build it with that "
            "option, or pass its class or a function that builds it."
        )
    return _call(lambda: env, name, options)


def _registered(
    spec: EnvSpec, kwargs: dict[str, Any], num_envs: int, options_of_make: dict[str, Any]
) -> Any:
    wants_a_batch = spec.vector_entry_point and (num_envs > 1 or not spec.entry_point)
    if wants_a_batch:
        envs = _registered_batch(spec, kwargs, num_envs)
        if envs is not None:
            return envs
    arguments = options_of_make | NEEDED_KWARGS.get(spec.id, {}) | kwargs
    env = gymnasium.make(spec.id, **arguments)
    speed_up_fetch(env.unwrapped)
    mend_pen(env.unwrapped)
    return env


def _registered_batch(spec: EnvSpec, kwargs: dict[str, Any], num_envs: int) -> VectorEnv | None:
    """None if the batch lacks a wrapper that belongs to the id, so that plain copies must do."""
    # Gymnasium refuses any id with wrappers, though its vector entry point may apply them itself.
    bare_spec = replace(spec, additional_wrappers=())
    arguments: Any = {"num_envs": num_envs, "vectorization_mode": "vector_entry_point", **kwargs}
    try:
        envs = gymnasium.make_vec(bare_spec, **arguments)
    except RuntimeError as error:  # as from a simulator that has batches only on a GPU
        if not spec.entry_point:
            raise
        cause = " ".join(str(error).split())
        raise InputError(
            f"{spec.id} cannot build a batch of {num_envs}: {cause!r}. "
            "To step plain copies instead, name a function that builds one and takes no num_envs."
        ) from error
    applied = {type(layer) for layer in layers_of(envs)}
    wrappers = spec.additional_wrappers
    missing = [wrapper.name for wrapper in wrappers if find(wrapper.entry_point) not in applied]
    if not missing:
        return envs
    envs.close()
    if not spec.entry_point:
        raise InputError(
            f"{spec.id} is registered with the wrapper {missing[0]}, which its batch lacks. "
            "Let its vector_entry_point apply the wrapper."
        )
    return None


def _call(maker: Callable[..., Any], name: str, kwargs: dict[str, Any]) -> Any:
    """Call a class or a function, and give what it builds the time limit in `kwargs`."""
    kwargs = dict(kwargs)
    limit = kwargs.get("max_episode_steps")
    takes_the_limit = limit and "max_episode_steps" in inspect.signature(maker).parameters
    if not takes_the_limit:
        kwargs.pop("max_episode_steps", None)
    with failures_explained(name):
        env: Any = maker(**kwargs)
    if is_old(env):
        env = through_shimmy(env, name)
    if not isinstance(env, KINDS):
        kind = type(env).__name__
        raise InputError(
            f"{name} must give a gymnasium.Env or a gymnasium VectorEnv, not a {kind}."
        )
    if limit and not is_batch(env):
        return TimeLimit(cast(Env, env), limit)
    return env
