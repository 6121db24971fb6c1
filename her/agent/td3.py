"""TD3 (Fujimoto et al. 2018): DDPG with twin critics, a smoothed target and a slower actor."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from her.agent.ddpg import DDPG
from her.agent.losses import Batch, Networks
from her.agent.networks import TwinCritic


@dataclass(frozen=True)
class TD3(DDPG):
    policy_delay: int
    target_noise: float
    target_noise_clip: float

    needs_noise = True

    def networks(self, actor: nn.Module, critic: Callable[[], nn.Module]) -> dict[str, nn.Module]:
        return {"actor": actor, "critic": TwinCritic(critic(), critic())}

    def is_due(self, network: str, update: int) -> bool:
        return network != "actor" or update % self.policy_delay == 0

    def next_values(self, networks: Networks, batch: Batch) -> Tensor:
        """The lower of two values, of an action that noise has smoothed."""
        limit = self.target_noise_clip
        noise = (self.target_noise * batch.next_noise).clamp(-limit, limit)
        actions = (networks.target.actor(batch.next_inputs) + noise).clamp(-1, 1)
        values: Tensor = networks.target.critic(batch.next_inputs, actions)
        return values.amin(0)
