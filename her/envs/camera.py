"""Adds a camera to a MuJoCo goal task."""

import copy
import functools
import importlib
import os
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.building.library import default_view
from her.envs.building.make import Env
from her.envs.playback.opengl import offscreen_backend
from her.envs.spaces.layout import GOALS

_MOST_GEOMS = 10_000
_UNSEEN = 5  # a group that MuJoCo does not draw by default
_SLOW_EFFECTS = ("mjRND_SHADOW", "mjRND_REFLECTION", "mjRND_SKYBOX")


class CameraWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Adds `image`, of the shape (size, size, 3), to the observations.

    `camera` is a camera's name in the model, or a dict of `lookat`, `distance`, `azimuth` and
    `elevation`. Sites, geoms and bodies whose names begin with one of `hide` are not drawn: a
    marker would show the real goal under every hindsight goal. With `pose(model, data, goal)`,
    which arranges a copy of the scene at a goal, each goal is an `image` beside its `position`.

    By default the actor sees the camera and the goal, and the critic sees the state.
    """

    def __init__(
        self,
        env: Env,
        size: int = 64,
        camera: str | Mapping[str, Any] | None = None,
        hide: tuple[str, ...] = ("target", "goal"),
        pose: Callable[[Any, Any, Array], None] | None = None,
    ) -> None:
        super().__init__(env)
        inner: Any = getattr(env.unwrapped, "point_env", getattr(env.unwrapped, "ant_env", env))
        self._model: Any = getattr(inner.unwrapped, "model", None)
        self._data: Any = getattr(inner.unwrapped, "data", None)
        entries = dict(getattr(env.observation_space, "spaces", {}))
        if not (isinstance(self._model, mujoco.MjModel) and {*GOALS} <= {*entries}):
            raise InputError("CameraWrapper needs a goal task with a MuJoCo `model` and `data`.")
        self._pose, self._size = pose, size
        self._hidden = {kind: _markers(self._model, kind, hide) for kind in ("geom", "site")}
        self._camera = _camera_of(self._model, camera or default_view(inner.unwrapped))
        self._scene, self._context = mujoco.MjvScene(self._model, _MOST_GEOMS), None
        self._scene.flags[[int(getattr(mujoco.mjtRndFlag, one)) for one in _SLOW_EFFECTS]] = 0

        picture = spaces.Box(0, 255, (size, size, 3), np.uint8)
        others = [key for key in entries if key not in GOALS]
        self.actor_keys = ("image", "desired_goal.image" if pose else "desired_goal")
        self.critic_keys = (*others, *(f"{key}.position" if pose else key for key in GOALS))
        for key in GOALS if pose else ():
            entries[key] = spaces.Dict({"image": picture, "position": entries[key]})
        self.her_camera_keys = ("image", *(f"{key}.image" for key in GOALS if pose))
        self.observation_space = spaces.Dict({**entries, "image": picture})

    def reset(self, **options: Any) -> Any:
        observation, info = self.env.reset(**options)
        self._goal: dict[str, Any] = {"position": None}
        return self._with_images(observation), info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        return self._with_images(observation), *rest

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return self._ask("compute_reward", achieved_goal, desired_goal, info)

    def compute_terminated(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return self._ask("compute_terminated", achieved_goal, desired_goal, info)

    def render(self) -> Any:
        """The task's own picture, and beside it what the camera sees."""
        if viewer := getattr(getattr(self.unwrapped, "mujoco_renderer", None), "viewer", None):
            viewer.make_context_current()
        if not isinstance(frame := self.env.render(), np.ndarray):
            return frame
        pixels = np.arange(len(frame)) * self._size // len(frame)
        return np.hstack([frame, *(one[pixels][:, pixels] for one in self._shown)])

    def close(self) -> None:
        if self._context:
            _opengl().make_current()
            self._context.free()
        super().close()

    def _ask(self, name: str, *arguments: Any) -> Any:
        *goals, info = arguments
        if not self.env.has_wrapper_attr(name):
            raise NotImplementedError
        goals = [goal["position"] if self._pose else goal for goal in goals]
        return self.env.get_wrapper_attr(name)(*goals, info)

    def _with_images(self, observation: dict[str, Any]) -> dict[str, Any]:
        self._shown = [image := self._photograph(self._data)]
        if self._pose is None:
            return {**observation, "image": image}
        if not np.array_equal(goal := observation["desired_goal"], self._goal["position"]):
            self._pose(self._model, data := copy.copy(self._data), goal)
            self._goal = {"image": self._photograph(data), "position": goal.copy()}
        self._shown.append(self._goal["image"])
        achieved = {"image": image, "position": observation["achieved_goal"]}
        return observation | {"image": image, "achieved_goal": achieved, "desired_goal": self._goal}

    def _photograph(self, data: Any) -> Array:
        _opengl().make_current()
        model, scene, size = self._model, self._scene, self._size
        self._context = self._context or _offscreen_context(model, size)
        groups = model.geom_group.copy(), model.site_group.copy()
        model.geom_group[self._hidden["geom"]] = model.site_group[self._hidden["site"]] = _UNSEEN
        options, everything = mujoco.MjvOption(), mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, options, None, self._camera, everything, scene)
        model.geom_group, model.site_group = groups
        pixels, view = np.empty((size, size, 3), np.uint8), mujoco.MjrRect(0, 0, size, size)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        mujoco.mjr_render(view, scene, self._context)
        mujoco.mjr_readPixels(pixels, None, view, self._context)
        return pixels[::-1].copy()


@functools.cache
def _opengl() -> Any:
    os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa's threads only slow small frames down
    return importlib.import_module(f"mujoco.{offscreen_backend()}").GLContext(1, 1)


def _offscreen_context(model: Any, size: int) -> Any:
    """With no multisampling and no shadows, which take most of the time on a CPU."""
    model = copy.copy(model)
    model.vis.global_.offwidth = model.vis.global_.offheight = size
    model.vis.quality.offsamples = model.vis.quality.shadowsize = 0
    return mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)


def _markers(model: Any, kind: str, names: tuple[str, ...]) -> list[int]:
    parts = map(getattr(model, kind), range(getattr(model, f"n{kind}")))
    return [
        one.id
        for one, body in ((one, model.body(one.bodyid[0])) for one in parts)
        if one.name.startswith(names) or body.name.startswith(names) or _is_ghost(one, body)
    ]


def _is_ghost(part: Any, body: Any) -> bool:
    """Whether it belongs to a mocap body, and touches nothing."""
    return bool(body.mocapid[0] >= 0 and not getattr(part, "contype", [0])[0])


def _camera_of(model: Any, view: str | Mapping[str, Any]) -> Any:
    mujoco.mjv_defaultFreeCamera(model, camera := mujoco.MjvCamera())
    try:
        if isinstance(view, str):
            view = {"type": mujoco.mjtCamera.mjCAMERA_FIXED, "fixedcamid": model.camera(view).id}
        for name, value in view.items():
            setattr(camera, name, value)
    except (KeyError, AttributeError) as error:
        raise InputError(f"CameraWrapper cannot use the camera {view!r}: {error}") from error
    return camera
