"""The algorithm that a config names, with the values that it uses."""

import dataclasses

from her.agent.ddpg import DDPG
from her.agent.sac import SAC
from her.agent.td3 import TD3
from her.config.settings import Config
from her.config.units import per_reward_unit

_ALGORITHMS: dict[str, type[DDPG]] = {"ddpg": DDPG, "td3": TD3, "sac": SAC}


def algorithm_for(config: Config, reward_unit: float = 1.0) -> DDPG:
    kind = _ALGORITHMS[config.algorithm]
    values = vars(config) | {
        name: per_reward_unit(config, name, reward_unit)
        for name in ("action_l2", "initial_temperature")
    }
    return kind(**{field.name: values[field.name] for field in dataclasses.fields(kind)})
