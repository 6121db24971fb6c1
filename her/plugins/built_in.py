"""The plugins that the flags switch on, in the order in which they apply."""

from her.config.settings import Config
from her.config.units import per_reward_unit
from her.plugins.demonstrations import Demonstrations
from her.plugins.distance_reward import DistanceReward
from her.plugins.fetch.recipes import fetch_recipes
from her.plugins.goal_offset import GoalOffset
from her.plugins.instances import refuse_rivals
from her.plugins.loading import Recipe, user_recipes
from her.plugins.move_bonus import MoveBonus
from her.plugins.moving_share import MovingShare
from her.plugins.strategy import Strategy, find_strategy
from her.replay.buffer import ReplayBuffer


def recipes_for(
    config: Config, demos: ReplayBuffer | None = None, reward_unit: float = 1.0
) -> list[Recipe]:
    """All plugins of a run: the built-in ones, and then the user's."""
    recipes = []
    if config.replay_strategy != "future" or config.strategy_kwargs:
        found = find_strategy(config.replay_strategy, config.strategy_kwargs)
        options = {"found": found, "options": config.strategy_kwargs}
        recipes.append(Recipe(Strategy, options, "--replay-strategy"))
    if demos:
        options = {"per_batch": config.demo_batch_size, "q_filter": config.q_filter}
        options |= {"buffer": demos, "weight": per_reward_unit(config, "bc_weight", reward_unit)}
        recipes.append(Recipe(Demonstrations, options, "--demos"))
    if config.goal_offset:
        recipes.append(Recipe(GoalOffset, {}, "--goal-offset"))
    if config.moving_share:
        recipes.append(Recipe(MovingShare, {"share": config.moving_share}, "--moving-share"))
    if config.reward_radius:
        recipes.append(Recipe(DistanceReward, {"radius": config.reward_radius}, "--reward-radius"))
    if config.move_bonus:
        recipes.append(Recipe(MoveBonus, {"share": config.move_bonus}, "--move-bonus"))
    recipes += fetch_recipes(config) + user_recipes(config)
    refuse_rivals(recipes)
    return recipes
