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
        simulator = _simulator_of(env)
        self._model: Any = getattr(simulator, "model", None)
        self._data: Any = getattr(simulator, "data", None)
        entries = dict(getattr(env.observation_space, "spaces", {}))
        has_goals = all(key in entries for key in GOALS)
        if not (isinstance(self._model, mujoco.MjModel) and has_goals):
            raise InputError("CameraWrapper needs a goal task with a MuJoCo `model` and `data`.")
        self._pose = pose
        self._size = size
        self._hidden_geoms = _markers(self._model, "geom", hide)
        self._hidden_sites = _markers(self._model, "site", hide)
        self._camera = _camera_of(self._model, camera or default_view(simulator))
        self._scene = _plain_scene(self._model)
        self._context: Any = None  # OpenGL is first needed when a picture is taken

        picture = spaces.Box(0, 255, (size, size, 3), np.uint8)
        others = [key for key in entries if key not in GOALS]
        self.her_camera_keys: tuple[str, ...]
        if pose:
            self.actor_keys = ("image", "desired_goal.image")
            self.critic_keys = (*others, "achieved_goal.position", "desired_goal.position")
            self.her_camera_keys = ("image", "achieved_goal.image", "desired_goal.image")
            for key in GOALS:
                entries[key] = spaces.Dict({"image": picture, "position": entries[key]})
        else:
            self.actor_keys = ("image", "desired_goal")
            self.critic_keys = (*others, "achieved_goal", "desired_goal")
            self.her_camera_keys = ("image",)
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
        renderer = getattr(self.unwrapped, "mujoco_renderer", None)
        viewer = getattr(renderer, "viewer", None)
        if viewer:
            viewer.make_context_current()
        frame = self.env.render()
        if not isinstance(frame, np.ndarray):
            return frame
        # The images are scaled to the frame's height by taking the nearest pixel.
        nearest = np.arange(len(frame)) * self._size // len(frame)
        scaled = [image[nearest][:, nearest] for image in self._shown]
        return np.hstack([frame, *scaled])

    def close(self) -> None:
        if self._context:
            _opengl().make_current()
            self._context.free()
        super().close()

    def _ask(self, name: str, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        """Call a function of the inner task, which knows a goal only by its position."""
        if not self.env.has_wrapper_attr(name):
            raise NotImplementedError
        if self._pose:
            achieved_goal = achieved_goal["position"]
            desired_goal = desired_goal["position"]
        return self.env.get_wrapper_attr(name)(achieved_goal, desired_goal, info)

    def _with_images(self, observation: dict[str, Any]) -> dict[str, Any]:
        image = self._photograph(self._data)
        self._shown = [image]
        if self._pose is None:
            return {**observation, "image": image}
        goal = observation["desired_goal"]
        if not np.array_equal(goal, self._goal["position"]):
            posed = copy.copy(self._data)
            self._pose(self._model, posed, goal)
            self._goal = {"image": self._photograph(posed), "position": goal.copy()}
        self._shown.append(self._goal["image"])
        achieved = {"image": image, "position": observation["achieved_goal"]}
        return observation | {"image": image, "achieved_goal": achieved, "desired_goal": self._goal}

    def _photograph(self, data: Any) -> Array:
        _opengl().make_current()
        if not self._context:
            self._context = _offscreen_context(self._model, self._size)
        self._update_scene(data)
        pixels = np.empty((self._size, self._size, 3), np.uint8)
        view = mujoco.MjrRect(0, 0, self._size, self._size)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        mujoco.mjr_render(view, self._scene, self._context)
        mujoco.mjr_readPixels(pixels, None, view, self._context)
        return pixels[::-1].copy()  # OpenGL gives the bottom row first

    def _update_scene(self, data: Any) -> None:
        """The markers are hidden only meanwhile, so that the task's own picture still has them."""
        model = self._model
        geom_groups = model.geom_group.copy()
        site_groups = model.site_group.copy()
        model.geom_group[self._hidden_geoms] = _UNSEEN
        model.site_group[self._hidden_sites] = _UNSEEN
        options = mujoco.MjvOption()
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, options, None, self._camera, everything, self._scene)
        model.geom_group = geom_groups
        model.site_group = site_groups


def _simulator_of(env: Env) -> Any:
    """A maze has its model in the point or the ant that it holds."""
    task: Any = env.unwrapped
    for name in ("point_env", "ant_env"):
        if hasattr(task, name):
            return getattr(task, name).unwrapped
    return task


def _plain_scene(model: Any) -> Any:
    scene = mujoco.MjvScene(model, _MOST_GEOMS)
    for effect in _SLOW_EFFECTS:
        flag = getattr(mujoco.mjtRndFlag, effect)
        scene.flags[int(flag)] = 0
    return scene


@functools.cache
def _opengl() -> Any:
    os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa's threads only slow small frames down
    return importlib.import_module(f"mujoco.{offscreen_backend()}").GLContext(1, 1)


def _offscreen_context(model: Any, size: int) -> Any:
    """It has no multisampling and no shadows, which take most of the time on a CPU."""
    model = copy.copy(model)
    model.vis.global_.offwidth = size
    model.vis.global_.offheight = size
    model.vis.quality.offsamples = 0
    model.vis.quality.shadowsize = 0
    return mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)


def _markers(model: Any, kind: str, names: tuple[str, ...]) -> list[int]:
    """The ids of the parts to hide, of the kind "geom" or "site"."""
    count = getattr(model, f"n{kind}")
    part_at = getattr(model, kind)
    markers = []
    for index in range(count):
        part = part_at(index)
        body = model.body(part.bodyid[0])
        if part.name.startswith(names) or body.name.startswith(names) or _is_ghost(part, body):
            markers.append(part.id)
    return markers


def _is_ghost(part: Any, body: Any) -> bool:
    """Whether it belongs to a mocap body, and touches nothing."""
    return bool(body.mocapid[0] >= 0 and not getattr(part, "contype", [0])[0])


def _camera_of(model: Any, view: str | Mapping[str, Any]) -> Any:
    camera = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    try:
        if isinstance(view, str):
            view = {"type": mujoco.mjtCamera.mjCAMERA_FIXED, "fixedcamid": model.camera(view).id}
        for name, value in view.items():
            setattr(camera, name, value)
    except (KeyError, AttributeError) as error:
        raise InputError(f"CameraWrapper cannot use the camera {view!r}: {error}") from error
    return camera
