"""Finds an OpenGL that works here. MuJoCo reads the choice once, when it is imported."""

import os
import sys

from her.base.errors import InputError
from her.base.subprocesses import failure_of

_RENDER_A_FRAME = """
import mujoco
with mujoco.Renderer(mujoco.MjModel.from_xml_string("<mujoco/>"), 8, 8) as renderer:
    renderer.render()
"""
_OFFSCREEN_FIX = (
    "Install libosmesa6, or libegl1 and libgl1-mesa-dri, and leave MUJOCO_GL unset for her to pick."
)


def offscreen_backend() -> str:
    chosen = os.environ.get("MUJOCO_GL")
    if chosen:
        if not _works(chosen):
            raise InputError(f"MUJOCO_GL={chosen} cannot render. {_OFFSCREEN_FIX}")
        return chosen
    usual = ["glfw"] if sys.platform == "darwin" else ["egl", "osmesa", "glfw"]
    for backend in usual:
        if _works(backend):
            return backend
    raise InputError(f"No OpenGL was found. {_OFFSCREEN_FIX}")


def window_backend() -> str:
    if not _works("glfw"):
        raise InputError(
            "--render found no display with OpenGL. --video FILE.gif needs no display."
        )
    return "glfw"


def _works(backend: str) -> bool:
    return not failure_of([sys.executable, "-c", _RENDER_A_FRAME], {"MUJOCO_GL": backend})
