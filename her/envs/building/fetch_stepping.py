"""Steps the stock Fetch tasks with every index looked up once, where the library does it by name.

The model, the physics calls, the reset and the reward are the library's own.
"""

import math
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.wrappers import TimeLimit

from her.base.arrays import Array
from her.base.ids import fetch_task
from her.envs.building.make import Env

_METRES_PER_ACTION = 0.05
_GRIPPER_ROTATION = np.array([1.0, 0.0, 1.0, 0.0])
_GIMBAL_LOCK = 4 * np.finfo(np.float64).eps


def stepped_directly(env: Env) -> Env:
    """The same task, faster, if it is a stock Fetch task. Any other comes back as it is."""
    spec = env.spec
    if spec is None or not fetch_task(spec.id) or spec.max_episode_steps is None:
        return env
    is_stock = type(env.unwrapped).__module__.startswith("gymnasium_robotics.")
    if not is_stock or spec.additional_wrappers or env.render_mode is not None:
        return env
    direct = TimeLimit(DirectFetch(env.unwrapped), spec.max_episode_steps)
    direct._cached_spec = spec
    return direct


class DirectFetch(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._fetch = env
        model, data = self._model, self._data = env.model, env.data
        self._dt = env.dt

        # Views into the simulator's memory, which stay valid across resets.
        wrist = data.body("robot0:gripper_link")
        self._wrist_position, self._wrist_rotation = wrist.xpos, wrist.xquat
        self._mocap_position, self._mocap_rotation = data.mocap_pos[0], data.mocap_quat[0]
        right = model.joint("robot0:r_gripper_finger_joint")  # the left one follows it
        self._fingers = data.qpos[right.qposadr[0] :][:2]
        self._finger_speeds = data.qvel[right.dofadr[0] :][:2]
        self._controls, self._qvel = data.ctrl, data.qvel
        self._grip = data.site("robot0:grip")
        self._object = data.site("object0") if env.has_object else None
        self._jacobians = np.zeros((3, 3, model.nv))  # gripper; object; object's spin

    def step(self, action: Array) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        fetch, model, data = self._fetch, self._model, self._data
        action = np.minimum(np.maximum(action, -1), 1)
        np.add(self._wrist_position, action[:3] * _METRES_PER_ACTION, out=self._mocap_position)
        np.add(self._wrist_rotation, _GRIPPER_ROTATION, out=self._mocap_rotation)
        if len(self._controls):
            # The actuators are left then right: the other way round from the joints.
            self._controls[:] = self._fingers[::-1] + (0.0 if fetch.block_gripper else action[3])
        mujoco.mj_step(model, data, fetch.n_substeps)
        if fetch.block_gripper:
            self._fingers[:] = 0.0
            # Of the library's mj_forward, only these two have results that anything reads.
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)

        observation = self._observe()
        achieved = observation[3:6] if self._object else observation[:3]
        distance = math.dist(achieved.tolist(), fetch.goal.tolist())
        limit = fetch.distance_threshold
        reward = -float(distance > limit) if fetch.reward_type == "sparse" else -distance
        entries = {
            "observation": observation,
            "achieved_goal": achieved.copy(),
            "desired_goal": fetch.goal.copy(),
        }
        return entries, reward, False, False, {"is_success": float(distance < limit)}

    def compute_reward(self, achieved: Array, desired: Array, info: Any) -> Any:
        return self._fetch.compute_reward(achieved, desired, info)

    def _observe(self) -> Array:
        model, data, jacobians, dt = self._model, self._data, self._jacobians, self._dt
        grip, fingers, finger_speeds = self._grip.xpos, self._fingers, self._finger_speeds * dt
        mujoco.mj_jacSite(model, data, jacobians[0], None, self._grip.id)
        if self._object is None:
            return np.concatenate([grip, fingers, jacobians[0] @ self._qvel * dt, finger_speeds])
        mujoco.mj_jacSite(model, data, jacobians[1], jacobians[2], self._object.id)
        grip_speed, speed, spin = jacobians @ self._qvel * dt
        position, angles = self._object.xpos, _euler_angles(self._object.xmat.tolist())
        return np.concatenate(
            [
                *(grip, position, position - grip, fingers, angles),
                *(speed - grip_speed, spin, grip_speed, finger_speeds),
            ]
        )


def _euler_angles(matrix: list[float]) -> tuple[float, float, float]:
    """Angles about x, y and z in the library's convention, from a rotation matrix by rows."""
    xx, xy, xz, yx, yy, yz, _, _, zz = matrix
    cosine = math.sqrt(zz * zz + yz * yz)
    about_y = math.atan2(xz, cosine)
    if cosine > _GIMBAL_LOCK:
        return -math.atan2(yz, zz), about_y, -math.atan2(xy, xx)
    return 0.0, about_y, math.atan2(yx, yy)
