"""Says why a library failed while a task was built. A fault of the user's keeps its traceback."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from types import FrameType
from typing import Any

import gymnasium
import mujoco
from gymnasium.wrappers import NormalizeObservation, vector

from her.base.errors import InputError
from her.envs.building.layers import layers_of
from her.envs.building.old_gym import is_old
from her.envs.playback.opengl import offscreen_backend

_WRAPPERS = gymnasium.Wrapper, gymnasium.vector.VectorWrapper
_LIBRARIES = ("gymnasium.", "numpy.")
NORMALISERS = NormalizeObservation, vector.NormalizeObservation
_DROP_NORMALISER = (
    "NormalizeObservation cannot wrap this task, and its changing units would spoil the stored "
    "goals. Drop it: her normalises the observations itself."
)


@contextmanager
def failures_explained(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        explanation = _lack_of_opengl(error) or _unfit_wrapper(error)
        if explanation:
            raise InputError(f"Cannot build {name}: {explanation}") from error
        raise


def refuse_a_broken_normaliser(env: Any) -> None:
    """Refuse `NormalizeObservation` over a space with no shape, where it fails only at a reset."""
    for layer in layers_of(env):
        if isinstance(layer, NORMALISERS) and layer.env.observation_space.shape is None:
            raise InputError(_DROP_NORMALISER)


def _lack_of_opengl(error: Exception) -> str | None:
    is_about_opengl = any(word in str(error) for word in ("OpenGL", "gladLoadGL"))
    if not (isinstance(error, mujoco.FatalError) and is_about_opengl):
        return None
    return (
        "it draws with MuJoCo, which has no OpenGL context. Set the environment variable "
        f"MUJOCO_GL={offscreen_backend()}, which works here, before Python starts."
    )


def _unfit_wrapper(error: Exception) -> str | None:
    frames = _wrappers_frames_at_the_end_of(error)
    if any(isinstance(frame.f_locals["self"], NORMALISERS) for frame in frames):
        return _DROP_NORMALISER
    constructors = [frame for frame in frames if frame.f_code.co_name == "__init__"]
    if not constructors:
        return None
    instance = constructors[0].f_locals["self"]
    env = constructors[0].f_locals.get("env")
    wrapper = type(instance).__name__
    if is_old(env):
        return f"{wrapper} was given a task of the old gym. Build that task with her.make_env."
    if isinstance(env, gymnasium.vector.VectorEnv) and isinstance(instance, gymnasium.Wrapper):
        return (
            f"{wrapper} failed with a VectorEnv, since it wraps one environment. Take a wrapper "
            "from gymnasium.wrappers.vector."
        )
    if wrapper == "AddRenderObservation" and getattr(env, "render_mode", "") in (None, "human"):
        return (
            "AddRenderObservation needs a task that returns its frames. Build the task with "
            """render_mode="rgb_array", as --env-kwargs '{"render_mode": "rgb_array"}' does."""
        )
    return f"{wrapper} cannot wrap this task ({error!r}). Change its arguments, or drop it."


def _wrappers_frames_at_the_end_of(error: Exception) -> list[FrameType]:
    """The frames of wrappers beneath which only libraries ran, from the outermost."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    in_libraries = list(takewhile(_is_in_a_library, reversed(frames)))
    in_libraries.reverse()
    return [frame for frame in in_libraries if isinstance(frame.f_locals.get("self"), _WRAPPERS)]


def _is_in_a_library(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_LIBRARIES)
