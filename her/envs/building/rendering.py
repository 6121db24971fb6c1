"""Lets Gymnasium's MuJoCo tasks draw frames with no display, as `AddRenderObservation` asks."""

import functools
import os
from typing import Any

from her.envs.playback.opengl import offscreen_backend


@functools.cache
def mend_offscreen_rendering() -> None:
    """Nothing happens until a task draws a frame, so that other tasks need no OpenGL."""
    from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

    render = MujocoRenderer.render

    @functools.wraps(render)
    def render_anywhere(renderer: Any, render_mode: str | None) -> Any:
        if render_mode in (None, "human"):
            return render(renderer, render_mode)
        if renderer.viewer is not None:
            # Gymnasium draws in the current context, which may be that of another instance.
            renderer.viewer.make_context_current()
        else:
            # Left alone, it takes GLFW even where there is no display.
            os.environ["MUJOCO_GL"] = _working_backend(os.environ.get("MUJOCO_GL"))
        return render(renderer, render_mode)

    MujocoRenderer.render = render_anywhere  # type: ignore[method-assign, assignment]


@functools.cache
def _working_backend(_users_choice: str | None) -> str:
    """Each trial starts a process, so its result is kept for as long as the choice stands."""
    return offscreen_backend()
