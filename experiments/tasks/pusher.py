"""An arm with two links and position servos pushes a box across a table.

    her train --preset tuned --env-name experiments/tasks/pusher.py:make

An action is the offset of each joint's target from its angle, in radians.
"""

from collections import deque
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces

import her

LARGEST_OFFSET = 0.15
TOLERANCE = 0.035
CENTRE = np.array([0.38, 0.0])  # where the fingertip begins
ANGLES_AT_CENTRE = (-0.825, 1.65)
MASS_IN_THE_MODEL = 0.2
Range = float | tuple[float, float]  # one value, or the lowest and the highest


class Pusher(gymnasium.Env[Any, Any]):
    def __init__(
        self,
        mass: Range = 0.2,
        friction: Range = 0.5,
        delay: Range = 0,
        velocities: bool = True,
        smooth: float = 0.0,
        privileged: bool = False,
    ) -> None:
        """Each episode draws the box's mass and friction, and the steps that actions come late.

        `smooth` is the cost of changing an action by half its range. `privileged` adds an entry
        `physics`, with what only a simulator knows.
        """
        self._ranges = {"mass": mass, "friction": friction, "delay": delay}
        self._shows_velocities = velocities
        self._smooth = smooth
        self._is_privileged = privileged
        self._model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_suffix(".xml")))
        self._data = mujoco.MjData(self._model)
        self._inertia_per_mass = self._model.body("box").inertia / MASS_IN_THE_MODEL
        self.action_space = spaces.Box(-LARGEST_OFFSET, LARGEST_OFFSET, (2,), np.float32)
        first, _ = self.reset(seed=0)
        self.observation_space = spaces.Dict(
            {key: spaces.Box(-np.inf, np.inf, first[key].shape, np.float64) for key in first}
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        rng = self.np_random
        self._draw_physics()
        mujoco.mj_resetData(self._model, self._data)
        self._data.qpos[:2] = self._data.ctrl[:] = ANGLES_AT_CENTRE
        angle = rng.uniform(0, 2 * np.pi)
        box = CENTRE + rng.uniform(0.06, 0.075) * np.array([np.cos(angle), np.sin(angle)])
        self._data.qpos[2:4] = box
        self._goal = box
        while np.linalg.norm(self._goal - box) <= 0.04:
            self._goal = CENTRE + rng.uniform(-0.08, 0.08, 2)
        self._last_action = np.zeros(2)
        mujoco.mj_forward(self._model, self._data)
        return self._observation(), dict(self._physics)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action = np.clip(action, -LARGEST_OFFSET, LARGEST_OFFSET).astype(float)
        jerk = float(np.mean(((action - self._last_action) / LARGEST_OFFSET) ** 2))
        self._last_action = action
        self._pending.append(action)
        self._data.ctrl[:] = self._data.qpos[:2] + self._pending.popleft()
        mujoco.mj_step(self._model, self._data, 10)
        mujoco.mj_forward(self._model, self._data)
        observation = self._observation()
        reward = float(self.compute_reward(observation["achieved_goal"], self._goal, {}))
        info = {"is_success": reward == 0, "jerk": jerk}
        return observation, reward - self._smooth * jerk, False, False, info

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return -(np.linalg.norm(achieved_goal - desired_goal, axis=-1) > TOLERANCE).astype(float)

    def _draw_physics(self) -> None:
        rng = self.np_random
        mass, friction, delay = (np.resize(ends, 2) for ends in self._ranges.values())
        self._physics = {
            "mass": rng.uniform(*mass),
            "friction": rng.uniform(*friction),
            "delay": int(rng.integers(delay[0], delay[1] + 1)),
        }
        box = self._model.body("box")
        box.mass = self._physics["mass"]
        box.inertia = self._inertia_per_mass * box.mass
        self._model.geom("box").friction[0] = self._physics["friction"]
        mujoco.mj_setConst(self._model, self._data)
        self._pending = deque([np.zeros(2)] * int(self._physics["delay"]))

    def _observation(self) -> dict[str, Any]:
        positions = self._data.qpos
        velocities = self._data.qvel[[0, 1, 2, 3, 7]]  # of the joints and the box, and its spin
        tip = self._data.site("tip").xpos[:2]
        box = positions[2:4]
        yaw = 2 * np.arctan2(positions[8], positions[5])
        turn = [np.sin(4 * yaw), np.cos(4 * yaw)]  # a quarter turn leaves the box as it was
        shown = velocities if self._shows_velocities else []
        entries = {
            "observation": np.concatenate([positions[:2], tip, box - tip, turn, shown]),
            "achieved_goal": box.copy(),
            "desired_goal": self._goal.copy(),
        }
        if self._is_privileged:
            entries["physics"] = np.append(velocities, [*self._physics.values()])
        return entries


def make(**options: Any) -> her.Env:
    return gymnasium.wrappers.TimeLimit(Pusher(**options), 50)
