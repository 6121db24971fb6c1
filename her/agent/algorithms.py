"""The algorithms that come with her, by the names that `--algorithm` takes."""

from her.agent.algorithm import Algorithm
from her.agent.ddpg import DDPG
from her.agent.dqn import DQN
from her.agent.iql import IQL
from her.agent.sac import SAC
from her.agent.td3 import TD3
from her.agent.tqc import TQC

STOCK_ALGORITHMS: dict[str, type[Algorithm]] = {
    kind.__name__.lower(): kind for kind in (DDPG, TD3, SAC, TQC, DQN, IQL)
}
