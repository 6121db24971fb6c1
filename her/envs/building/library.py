"""Gymnasium-Robotics, imported quietly and patched where it needs it."""

import contextlib
import functools
import io
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

from her.base.arrays import Array

# By default the kitchen forgets each goal that it has rewarded, so hindsight could not ask it.
NEEDED_KWARGS = {"FrankaKitchen-v1": {"remove_task_when_completed": False}}
_FIRST_TYPE_WITH_ONE_AXIS = int(mujoco.mjtJoint.mjJNT_SLIDE)  # free and ball joints come before
_IGNORES_Z = "ignore_z_target_rotation"
_ONE_HINGE = """
<mujoco><worldbody><body><joint name="hinge"/><geom size="1"/></body></worldbody></mujoco>
"""


@functools.cache
def load_robotics() -> None:
    """Register the library's tasks, and make them work on the installed MuJoCo."""
    # The import prints a notice about Adroit's rewards on every rank, whatever the task.
    with contextlib.redirect_stderr(io.StringIO()):
        from gymnasium_robotics.utils import mujoco_utils

    if not joint_helpers_work():
        # From MuJoCo 3.12 on, its enums are unequal to NumPy integers, which the helpers compare
        # them with. So that one module gets plain integers. An IntEnum would halve a step's speed.
        members = {name: int(value) for name, value in mujoco.mjtJoint.__members__.items()}
        joint_types = SimpleNamespace(**members)
        mujoco_utils.mujoco = SimpleNamespace(**{**vars(mujoco), "mjtJoint": joint_types})
    mujoco_utils.robot_get_obs = _with_kept_indices(mujoco_utils.robot_get_obs)


def _with_kept_indices(read_joints: Callable[..., Any]) -> Callable[..., Any]:
    """The library looks up each joint by name twice a step, which is a fifth of a hand's step."""
    known: dict[tuple[bytes, tuple[str, ...]], Array] = {}

    @functools.wraps(read_joints)
    def read_at_once(model: Any, data: Any, joint_names: Sequence[str]) -> Any:
        key = (model.names, tuple(joint_names))
        ids = known.get(key)
        if ids is None:
            robot_joints = [name for name in joint_names if name.startswith("robot")]
            ids = np.array([model.joint(name).id for name in robot_joints])
            known[key] = ids
        if len(ids) < 2 or model.jnt_type[ids].min() < _FIRST_TYPE_WITH_ONE_AXIS:
            return read_joints(model, data, joint_names)
        return data.qpos[model.jnt_qposadr[ids]], data.qvel[model.jnt_dofadr[ids]]

    return read_at_once


def mend_pen(task: Any) -> None:
    """Let the pen's reward take a batch, which is a hundred times faster than a row at a time.

    To ignore the rotation about z, the library copies the third angle. In a batch, that is a row.
    """
    from gymnasium_robotics.utils import rotations

    def distances(achieved: Array, desired: Array) -> Any:
        angles = rotations.quat2euler(achieved[..., 3:])
        angles[..., 2] = rotations.quat2euler(desired[..., 3:])[..., 2]
        turned = np.concatenate([achieved[..., :3], rotations.euler2quat(angles)], axis=-1)
        return type(task)._goal_distance(task, turned, desired)

    if type(task).__module__.startswith("gymnasium_robotics.") and vars(task).get(_IGNORES_Z):
        vars(task).update({_IGNORES_Z: False, "_goal_distance": distances})


def joint_helpers_work() -> bool:
    from gymnasium_robotics.utils import mujoco_utils

    model = mujoco.MjModel.from_xml_string(_ONE_HINGE)
    try:
        mujoco_utils.get_joint_qpos(model, mujoco.MjData(model), "hinge")
    except AssertionError:
        return False
    return True


def default_view(task: Any) -> dict[str, Any]:
    """For a camera: Fetch's table from the front, or else what the task itself shows."""
    if type(task).__module__.startswith("gymnasium_robotics.envs.fetch"):
        return {"lookat": (1.34, 0.75, 0.53), "distance": 0.8, "azimuth": 160, "elevation": -35}
    renderer = getattr(task, "mujoco_renderer", None)
    return getattr(renderer, "default_cam_config", None) or {}


def library_goal_setter(env: Any) -> Callable[[Any], None] | None:
    """What stands for `set_goal` in the library's arms, hands and mazes, which have none."""
    from gymnasium_robotics.envs.maze.maze_v4 import MazeEnv
    from gymnasium_robotics.envs.robot_env import BaseRobotEnv

    task = env.unwrapped
    if not isinstance(task, BaseRobotEnv | MazeEnv):
        return None

    def set_goal(goal: Any) -> None:
        task.goal = goal
        if isinstance(task, MazeEnv):
            task.update_target_site_pos()

    return set_goal
