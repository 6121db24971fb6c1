"""The plugins that the flags switch on, in the order in which they apply."""

from her.config.fields import flag_name
from her.config.settings import Config
from her.config.units import per_reward_unit
from her.plugins.built_in.demonstrations import Demonstrations
from her.plugins.built_in.desired_goals import DesiredGoals
from her.plugins.built_in.distance_reward import DistanceReward
from her.plugins.built_in.fetch.by_flag import fetch_specs
from her.plugins.built_in.goal_offset import GoalOffset
from her.plugins.built_in.move_bonus import MoveBonus
from her.plugins.built_in.near_miss import NearMiss
from her.plugins.built_in.patience import Patience
from her.plugins.built_in.state_prediction import StatePrediction
from her.plugins.built_in.strategy import Strategy, find_strategy
from her.plugins.built_in.truncation_cost import TruncationCost
from her.plugins.built_in.wanted_share import WantedShare
from her.plugins.instances import refuse_rivals
from her.plugins.loading import PluginSpec, user_specs
from her.plugins.plugin import Plugin
from her.replay.buffer import ReplayBuffer

# Those that a number switches on, each with the option that takes it.
_BY_SETTING: dict[str, tuple[type[Plugin], str]] = {
    "reward_radius": (DistanceReward, "radius"),
    "move_bonus": (MoveBonus, "share"),
    "near_miss": (NearMiss, "share"),
    "truncation_cost": (TruncationCost, "cost"),
    "wanted_share": (WantedShare, "share"),
    "desired_share": (DesiredGoals, "share"),
    "state_prediction": (StatePrediction, "weight"),
    "patience": (Patience, "steps"),
}


def specs_for(
    config: Config, demos: ReplayBuffer | None = None, reward_unit: float = 1.0
) -> list[PluginSpec]:
    """All plugins of a run: the built-in ones, and then the user's."""
    specs = []
    if config.replay_strategy != "future" or config.strategy_kwargs:
        found = find_strategy(config.replay_strategy, config.strategy_kwargs)
        options = {"found": found, "options": config.strategy_kwargs}
        specs.append(PluginSpec(Strategy, options, "--replay-strategy"))
    if demos:
        options = {"per_batch": config.demo_batch_size, "q_filter": config.q_filter}
        options |= {"buffer": demos, "weight": per_reward_unit(config, "bc_weight", reward_unit)}
        specs.append(PluginSpec(Demonstrations, options, "--demos"))
    if config.goal_offset:
        specs.append(PluginSpec(GoalOffset, {"is_alone": config.offset_only}, "--goal-offset"))
    for name, (kind, option) in _BY_SETTING.items():
        if (value := getattr(config, name)) and value != "auto":
            specs.append(PluginSpec(kind, {option: value}, flag_name(name)))
    if config.moving_share:
        options = {"share": config.moving_share, "is_weighted": False}
        specs.append(PluginSpec(WantedShare, options, "--moving-share"))
    specs += fetch_specs(config) + user_specs(config)
    refuse_rivals(specs)
    return specs
