"""DDPG with Hindsight Experience Replay, under MPI or without it.

The names in `__all__` are the public interface. Each is imported on first use, so that loading a
policy needs no simulator, and reading logs needs no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from her.agent.algorithm import Algorithm as Algorithm
    from her.agent.ddpg import DDPG as DDPG
    from her.agent.dqn import DQN as DQN
    from her.agent.inputs import Inputs as Inputs
    from her.agent.iql import IQL as IQL
    from her.agent.losses import Batch as Batch
    from her.agent.losses import Networks as Networks
    from her.agent.losses import loss as loss
    from her.agent.networks import Mlp as Mlp
    from her.agent.networks import Shapes as Shapes
    from her.agent.sac import SAC as SAC
    from her.agent.td3 import TD3 as TD3
    from her.agent.tqc import TQC as TQC
    from her.analysis.loading import load_runs as load_runs
    from her.analysis.plotting import plot_runs as plot_runs
    from her.base.arrays import Array as Array
    from her.base.errors import InputError as InputError
    from her.config.settings import Config as Config
    from her.envs.building.make import Env as Env
    from her.envs.building.make import make_env as make_env
    from her.envs.camera import CameraWrapper as CameraWrapper
    from her.envs.episodes import Episode as Episode
    from her.envs.goal_wrapper import GoalWrapper as GoalWrapper
    from her.envs.goal_wrapper import VectorGoalWrapper as VectorGoalWrapper
    from her.job.launch import resume as resume
    from her.job.launch import train as train
    from her.plugins.plugin import Demos as Demos
    from her.plugins.plugin import Plugin as Plugin
    from her.plugins.views import Controls as Controls
    from her.replay.buffer import ReplayBuffer as ReplayBuffer
    from her.replay.buffer import Steps as Steps
    from her.replay.relabel import Transitions as Transitions
    from her.training.trained import load_critic as load_critic
    from her.training.trained import load_policy as load_policy

_NAMES_BY_HOME = {
    "agent.algorithm": ["Algorithm"],
    "agent.ddpg": ["DDPG"],
    "agent.dqn": ["DQN"],
    "agent.iql": ["IQL"],
    "agent.sac": ["SAC"],
    "agent.td3": ["TD3"],
    "agent.tqc": ["TQC"],
    "agent.inputs": ["Inputs"],
    "agent.losses": ["Batch", "Networks", "loss"],
    "agent.networks": ["Mlp", "Shapes"],
    "analysis.loading": ["load_runs"],
    "analysis.plotting": ["plot_runs"],
    "base.arrays": ["Array"],
    "base.errors": ["InputError"],
    "config.settings": ["Config"],
    "envs.episodes": ["Episode"],
    "envs.goal_wrapper": ["GoalWrapper", "VectorGoalWrapper"],
    "envs.camera": ["CameraWrapper"],
    "envs.building.make": ["Env", "make_env"],
    "job.launch": ["resume", "train"],
    "plugins.plugin": ["Demos", "Plugin"],
    "plugins.views": ["Controls"],
    "replay.buffer": ["ReplayBuffer", "Steps"],
    "replay.relabel": ["Transitions"],
    "training.trained": ["load_critic", "load_policy"],
}
_HOMES = {name: f"her.{home}" for home, names in _NAMES_BY_HOME.items() for name in names}
if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'her' has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
