"""Fetch through a 64x64 camera. The actor sees the image and the goal, and never the state."""

from typing import Any

import mujoco

import her

_STEPS_TO_SETTLE = 200


def reach(**options: Any) -> her.Env:
    return her.CameraWrapper(her.make_env("FetchReach-v4", **options))


def reach_to_an_image(**options: Any) -> her.Env:
    """The goal is a picture of the arm at the goal."""
    return her.CameraWrapper(her.make_env("FetchReach-v4", **options), pose=_move_the_arm)


def push(**options: Any) -> her.Env:
    return her.CameraWrapper(her.make_env("FetchPush-v4", **options))


def _move_the_arm(model: Any, data: Any, goal: her.Array) -> None:
    """The wrist is welded to a mocap body, and follows it."""
    wrist = data.body("robot0:gripper_link").xpos
    data.mocap_pos[0] = wrist + goal - data.site("robot0:grip").xpos
    data.mocap_quat[0] = data.body("robot0:gripper_link").xquat
    mujoco.mj_step(model, data, _STEPS_TO_SETTLE)
