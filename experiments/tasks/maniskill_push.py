"""ManiSkill's PushCube on its CPU backend, with no renderer. Needs `pip install mani_skill`."""

from contextlib import ExitStack
from typing import Any
from unittest import mock

import gymnasium
import mani_skill.envs  # noqa: F401 (it registers the tasks)
import numpy as np
from mani_skill.utils.wrappers import CPUGymWrapper

import her

_VISUAL_PARTS = (
    "sapien.render.RenderMaterial",
    "sapien.pysapien.render.RenderMaterial",
    "sapien.wrapper.urdf_loader.RenderMaterial",
    "sapien.wrapper.urdf_loader.RenderTexture2D",
)


class _Unseen:
    """ManiSkill makes materials even with no renderer, and a real one needs a Vulkan device."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass


def make() -> her.Env:
    with ExitStack() as stubs:
        for part in _VISUAL_PARTS:
            stubs.enter_context(mock.patch(part, _Unseen))
        task = gymnasium.make(
            "PushCube-v1",
            obs_mode="state_dict",
            reward_mode="none",
            control_mode="pd_ee_delta_pos",
            sim_backend="physx_cpu",
            render_backend="none",
        )
    # Its own success would end the episode, though under a hindsight goal it is no success.
    return her.GoalWrapper(
        CPUGymWrapper(task, ignore_terminations=True),
        achieved=lambda seen, info: seen["extra"]["obj_pose"][:2],
        desired=lambda seen, info: seen["extra"]["goal_pos"][:2],
        tolerance=task.get_wrapper_attr("goal_radius"),
        observation=_arm_and_cube,
    )


def _arm_and_cube(seen: Any, info: Any) -> her.Array:
    hand, cube = seen["extra"]["tcp_pose"], seen["extra"]["obj_pose"]
    return np.hstack(
        [seen["agent"]["qpos"], seen["agent"]["qvel"], hand, cube, cube[:3] - hand[:3]]
    )
