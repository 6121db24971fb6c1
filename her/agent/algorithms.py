"""What sets DDPG, TD3 and SAC apart: their networks and their losses. The learner is the same."""

from collections.abc import Callable
from typing import NamedTuple

from torch import nn

from her.agent import losses, sac, td3
from her.agent.losses import Loss
from her.agent.networks import Actor, Critic, GaussianActor, Temperature, TwinCritic
from her.config.settings import Config
from her.plugins.demonstrations import cloning_loss


class Algorithm(NamedTuple):
    actor: Callable[..., nn.Module]
    critic: Callable[..., nn.Module]
    losses: tuple[Loss, ...]  # each name is also a column of progress.csv
    needs_noise: bool = False  # in its batches
    delays_actor: bool = False  # by `policy_delay`
    is_soft: bool = False  # its actor draws its actions, and a temperature weighs their entropy


_ALGORITHMS = {
    "ddpg": Algorithm(Actor, Critic, (losses.critic_loss, losses.actor_loss)),
    "td3": Algorithm(
        Actor, TwinCritic, (td3.critic_loss, losses.actor_loss), needs_noise=True, delays_actor=True
    ),
    "sac": Algorithm(
        GaussianActor,
        TwinCritic,
        (sac.critic_loss, sac.actor_loss, sac.temperature_loss),
        needs_noise=True,
        is_soft=True,
    ),
}


def algorithm_of(config: Config) -> Algorithm:
    return _ALGORITHMS[config.algorithm]


def networks_for(config: Config, input_size: int, action_size: int) -> nn.ModuleDict:
    """All that is trained."""
    algorithm, shape = algorithm_of(config), (input_size, action_size, config.hidden_sizes)
    networks = nn.ModuleDict()
    networks["actor"] = algorithm.actor(*shape)
    networks["critic"] = algorithm.critic(*shape, config.layer_norm)
    if algorithm.is_soft:
        networks["temperature"] = Temperature(config.initial_temperature)
    return networks


def losses_for(config: Config) -> dict[str, Loss]:
    chosen = (*algorithm_of(config).losses, *([cloning_loss] if config.demos else []))
    return {loss.__name__: loss for loss in chosen}
