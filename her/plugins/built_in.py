"""Which changes to the rewards a config asks for, in the order in which they apply."""

from her.config.settings import Config
from her.envs.layout import Layout
from her.envs.reward_range import RewardRange
from her.plugins.distance_reward import DistanceReward
from her.plugins.fetch.coasting import LastingReward
from her.plugins.move_bonus import MoveBonus
from her.replay.relabel import Shaping


def shapings_for(config: Config, layout: Layout, reward_range: RewardRange) -> list[Shaping]:
    shapings: list[Shaping] = []
    if config.reward_radius:
        shapings.append(DistanceReward(layout, reward_range, config.reward_radius))
    if config.move_bonus:
        shapings.append(MoveBonus(layout, config.move_bonus))
    if config.coast:
        shapings.append(LastingReward(config.gamma))
    return shapings
