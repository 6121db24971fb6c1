"""Trains Slide on where the puck will stop, which is known as soon as it leaves the gripper.

A strike is then rewarded at once, and the episode ends without waiting for the puck.
"""

from typing import Any

import gymnasium
import numpy as np

from her.base.arrays import Array
from her.envs.building.make import Env
from her.plugins.built_in.fetch.columns import WITH_OBJECT, ObjectColumns, plane
from her.plugins.plugin import Plugin
from her.replay.relabel import Transitions

_SECONDS_PER_STEP = 0.04  # the observation gives speeds in metres a step
_DECELERATION = 0.1 * 9.81  # the friction between puck and table, times gravity
_OUT_OF_REACH = 0.08  # metres from the gripper, which is too slow to catch a struck puck
_SHORTEST_SLIDE = 0.02
_PUCK = ObjectColumns()


class Coasting(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Slide, with the puck's resting point as the achieved goal. It is for training only."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._fetch: Any = env.unwrapped

    def step(self, action: Array) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        entries, _, terminated, truncated, info = self.env.step(action)
        observation, achieved = entries["observation"], entries["achieved_goal"]
        achieved[:2] += slide_left(observation)
        goals = (achieved, entries["desired_goal"])
        info["is_success"] = self._fetch._is_success(*goals)
        reward = self._fetch.compute_reward(*goals, info)
        return entries, reward, terminated, truncated or bool(has_left(observation)), info


class Coast(Plugin):
    def wrap(self, env: Env) -> Env:
        return Coasting(env)

    def reshape(self, step: Transitions) -> None:
        """Once the puck has left, nothing changes the reward: it counts for ever, as one sum."""
        left = has_left(step.next_states)
        step.rewards[left] /= 1 - float(self.run.config.gamma)
        step.discounts[left] = 0


def slide_left(states: Array) -> Array:
    """How much further the puck will slide, in x and y.

    MuJoCo's friction cone is a pyramid: the faster axis brakes alone until it is as slow as the
    other, and then each brakes half as hard.
    """
    per_step = states[..., plane(_PUCK.speed)] + states[..., plane(WITH_OBJECT.gripper_speed)]
    velocity = per_step / _SECONDS_PER_STEP
    speeds = np.abs(velocity)
    other = speeds[..., ::-1]
    products = np.where(speeds >= other, (speeds**2 + other**2) / 2, speeds * other)
    distances: Array = np.sign(velocity) * products / _DECELERATION
    return distances


def has_left(states: Array) -> Array:
    """Whether the puck is out of reach and sliding away from the gripper."""
    offset, slide = states[..., plane(_PUCK.offset)], slide_left(states)
    left: Array = (
        (_dot(offset, offset) > _OUT_OF_REACH**2)
        & (_dot(slide, slide) > _SHORTEST_SLIDE**2)
        & (_dot(offset, slide) > 0)
    )
    return left


def _dot(left: Array, right: Array) -> Array:
    product: Array = np.vecdot(left, right)
    return product
