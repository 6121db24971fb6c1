"""The algorithms that come with her, by the names that `--algorithm` takes."""

from her.agent.algorithm import Algorithm
from her.agent.algorithms.ddpg import DDPG
from her.agent.algorithms.dqn import DQN
from her.agent.algorithms.iql import IQL
from her.agent.algorithms.sac import SAC
from her.agent.algorithms.td3 import TD3
from her.agent.algorithms.tqc import TQC

STOCK_ALGORITHMS: dict[str, type[Algorithm]] = {
    kind.__name__.lower(): kind for kind in (DDPG, TD3, SAC, TQC, DQN, IQL)
}
