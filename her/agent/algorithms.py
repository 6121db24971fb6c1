"""The algorithm that a config names, with the values that it uses."""

import dataclasses

from her.agent.ddpg import DDPG
from her.agent.sac import SAC
from her.agent.td3 import TD3
from her.config.settings import Config

_ALGORITHMS: dict[str, type[DDPG]] = {"ddpg": DDPG, "td3": TD3, "sac": SAC}


def algorithm_for(config: Config) -> DDPG:
    kind = _ALGORITHMS[config.algorithm]
    return kind(**{field.name: getattr(config, field.name) for field in dataclasses.fields(kind)})
