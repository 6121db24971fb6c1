"""An arm of two links in MJX, which steps all copies in one call of JAX. It needs mujoco-mjx."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from mujoco import mjx

import her

_LINK, _SUBSTEPS = 0.1, 4
_MODEL = mjx.put_model(
    mujoco.MjModel.from_xml_string(f"""
<mujoco>
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <joint axis="0 0 1" damping="1" armature="0.1"/>
    <geom type="capsule" size="0.01" fromto="0 0 0 {_LINK} 0 0" contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <body><joint name="shoulder"/><geom/>
      <body pos="{_LINK} 0 0"><joint name="elbow"/><geom/></body>
    </body>
  </worldbody>
  <actuator><motor joint="shoulder" gear="4"/><motor joint="elbow" gear="4"/></actuator>
</mujoco>""")
)


def _tip(joints: Any) -> Any:
    angles = joints.cumsum(axis=-1)
    return _LINK * jnp.stack([jnp.cos(angles).sum(axis=-1), jnp.sin(angles).sum(axis=-1)], axis=-1)


def _advance_one(joints: Any, speeds: Any, action: Any) -> Any:
    data = mjx.make_data(_MODEL).replace(qpos=joints, qvel=speeds, ctrl=action)
    data = jax.lax.fori_loop(0, _SUBSTEPS, lambda _, one: mjx.step(_MODEL, one), data)
    return data.qpos, data.qvel


def _observation_of(joints: Any, speeds: Any, goals: Any) -> Any:
    return jnp.hstack([jnp.cos(joints), jnp.sin(joints), speeds, _tip(joints), goals])


_advance, _observe = jax.jit(jax.vmap(_advance_one)), jax.jit(_observation_of)


class Arms(VectorEnv[Any, Any, Any]):
    """It has flat observations, no reward and no endings. The last two entries are a target."""

    max_episode_steps = 50

    def __init__(self, num_envs: int) -> None:
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.DISABLED}
        self.single_observation_space = spaces.Box(-np.inf, np.inf, (10,))
        self.single_action_space = spaces.Box(-1, 1, (2,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._joints, at_goal = jnp.asarray(self.np_random.uniform(-2, 2, (2, self.num_envs, 2)))
        self._speeds, self._goals = jnp.zeros_like(self._joints), _tip(at_goal)
        return _observe(self._joints, self._speeds, self._goals), {}

    def step(self, actions: Any) -> Any:
        self._joints, self._speeds = _advance(self._joints, self._speeds, actions)
        never = jnp.zeros(self.num_envs, bool)
        return _observe(self._joints, self._speeds, self._goals), 0.0 * never, never, never, {}


def make(num_envs: int = 16) -> Any:
    return her.VectorGoalWrapper(Arms(num_envs), achieved=[6, 7], desired=[8, 9], tolerance=0.02)
