"""Faster methods for the stock Fetch tasks, which look up each index by name in every step.

The library's `step` still calls them, so wrappers and overridden methods work as they do there.
"""

import math
from operator import sub
from typing import Any

import mujoco
import numpy as np

from her.base.arrays import Array

_METRES_PER_ACTION = 0.05
_GRIPPER_ROTATION = np.array([1.0, 0.0, 1.0, 0.0])
_GIMBAL_LOCK = 4 * np.finfo(np.float64).eps


def speed_up_fetch(task: Any) -> None:
    """Give a stock Fetch task the faster methods. Any other task stays as it is."""
    if type(task).__module__.startswith("gymnasium_robotics.envs.fetch."):
        fast = FastFetch(task)
        task._set_action = fast.set_action
        task._step_callback = fast.block_fingers
        task._get_obs = fast.observe
        task._is_success = fast.is_success


class FastFetch:
    """It keeps only indices, and no arrays, since a wrapper may load the simulator anew."""

    def __init__(self, task: Any) -> None:
        model = task.model
        self._task = task
        self._wrist = model.body("robot0:gripper_link").id
        self._grip = model.site("robot0:grip").id
        self._object = model.site("object0").id if task.has_object else None

        # The left finger's joint comes directly after the right one's.
        right_finger = model.joint("robot0:r_gripper_finger_joint")
        first_position = right_finger.qposadr[0]
        first_speed = right_finger.dofadr[0]
        self._fingers = slice(first_position, first_position + 2)
        self._finger_speeds = slice(first_speed, first_speed + 2)

        # The three Jacobians share an array, so that one product gives all three speeds.
        self._jacobians = np.zeros((3, 3, model.nv))
        self._grip_jacobian, self._object_jacobian, self._spin_jacobian = self._jacobians

    def set_action(self, action: Array) -> None:
        data = self._task.data
        opening = 0.0 if self._task.block_gripper else action[3]
        np.add(data.xpos[self._wrist], action[:3] * _METRES_PER_ACTION, out=data.mocap_pos[0])
        np.add(data.xquat[self._wrist], _GRIPPER_ROTATION, out=data.mocap_quat[0])
        if len(data.ctrl):
            # The actuators are left then right: the other way round from the joints.
            data.ctrl[:] = data.qpos[self._fingers][::-1] + opening

    def block_fingers(self) -> None:
        if self._task.block_gripper:
            self._task.data.qpos[self._fingers] = 0.0
            mujoco.mj_forward(self._task.model, self._task.data)

    def observe(self) -> dict[str, Array]:
        """The entries are joined as lists, since NumPy takes longer over so few numbers."""
        task = self._task
        model = task.model
        data = task.data
        dt = task.dt
        grip_position = data.site_xpos[self._grip].tolist()
        fingers = data.qpos[self._fingers].tolist()
        finger_speeds = [dt * speed for speed in data.qvel[self._finger_speeds].tolist()]
        mujoco.mj_jacSite(model, data, self._grip_jacobian, None, self._grip)
        if self._object is None:
            achieved = data.site_xpos[self._grip]
            grip_speed = (self._grip_jacobian @ data.qvel * dt).tolist()
            entries = grip_position + fingers + grip_speed + finger_speeds
        else:
            achieved = data.site_xpos[self._object]
            position = achieved.tolist()
            mujoco.mj_jacSite(model, data, self._object_jacobian, self._spin_jacobian, self._object)
            grip_speed, speed, spin = (self._jacobians @ data.qvel * dt).tolist()
            entries = [
                *grip_position,
                *position,
                *map(sub, position, grip_position),
                *fingers,
                *_euler_angles(data.site_xmat[self._object].tolist()),
                *map(sub, speed, grip_speed),
                *spin,
                *grip_speed,
                *finger_speeds,
            ]
        return {
            "observation": np.array(entries),
            "achieved_goal": achieved.copy(),
            "desired_goal": task.goal.copy(),
        }

    def is_success(self, achieved: Array, desired: Array) -> Any:
        if achieved.ndim > 1:
            return type(self._task)._is_success(self._task, achieved, desired)
        distance = math.dist(achieved.tolist(), desired.tolist())
        return np.float32(distance < self._task.distance_threshold)


def _euler_angles(matrix: list[float]) -> tuple[float, float, float]:
    """Angles about x, y and z in the library's convention, from a rotation matrix by rows."""
    xx, xy, xz, yx, yy, yz, _, _, zz = matrix
    cosine = math.sqrt(zz * zz + yz * yz)
    about_y = math.atan2(xz, cosine)
    if cosine > _GIMBAL_LOCK:
        return -math.atan2(yz, zz), about_y, -math.atan2(xy, xx)
    return 0.0, about_y, math.atan2(yx, yy)
