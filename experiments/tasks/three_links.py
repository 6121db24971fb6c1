"""A planar arm of three links. Its reward is 0, or 1 at the goal, which ends the episode."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import her

_LINK, _RADIANS_A_STEP, _TOLERANCE = 1 / 3, 0.15, 0.07


class ThreeLinks(gymnasium.Env[Any, Any]):
    def __init__(self) -> None:
        sizes = {"observation": 6, "achieved_goal": 2, "desired_goal": 2}
        self.observation_space = spaces.Dict(
            {key: spaces.Box(-1, 1, (size,), np.float64) for key, size in sizes.items()}
        )
        self.action_space = spaces.Box(-1, 1, (3,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._joints, at_goal = self.np_random.uniform(-1.5, 1.5, (2, 3))
        self._goal = _links(at_goal).sum(axis=1)
        return self._observe(), {}

    def step(self, action: her.Array) -> Any:
        self._joints = (self._joints + _RADIANS_A_STEP * action).clip(-2, 2)
        seen = self._observe()
        reward = float(self.compute_reward(seen["achieved_goal"], self._goal, {}))
        return seen, reward, reward == 1, False, {"is_success": reward == 1}

    def compute_reward(self, achieved_goal: her.Array, desired_goal: her.Array, info: Any) -> Any:
        return 1.0 * (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < _TOLERANCE)

    def _observe(self) -> dict[str, her.Array]:
        links = _links(self._joints)
        goals = {"achieved_goal": links.sum(axis=1), "desired_goal": self._goal}
        return {"observation": links.ravel() / _LINK, **goals}


def make() -> her.Env:
    return gymnasium.wrappers.TimeLimit(ThreeLinks(), 50)


def expert(seen: dict[str, her.Array]) -> her.Array:
    """Damped least squares on the arm's Jacobian."""
    x, y = (_LINK * seen["observation"].reshape(2, 3))[:, ::-1].cumsum(axis=1)[:, ::-1]
    jacobian, miss = np.array([-y, x]), seen["desired_goal"] - seen["achieved_goal"]
    turns = jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + 0.02 * np.eye(2), miss)
    return np.asarray(turns / max(_RADIANS_A_STEP, abs(turns).max()))


def _links(joints: her.Array) -> her.Array:
    angles = joints.cumsum()
    return np.array([_LINK * np.cos(angles), _LINK * np.sin(angles)])
