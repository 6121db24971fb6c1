"""TD3 (Fujimoto et al. 2018): DDPG with twin critics, a smoothed target and a slower actor."""

from torch import Tensor

from her.agent.algorithm import Batch, Networks
from her.agent.algorithms.ddpg import DDPG
from her.config.settings import SAC_SETTINGS


class TD3(DDPG):
    """DDPG with twin critics, a smoothed target and a delayed actor."""

    n_critics = 2
    needs_noise = True
    has_policy_delay = True
    ignored_settings = SAC_SETTINGS | {"actor_interval"}

    def next_values(self, networks: Networks, batch: Batch) -> Tensor:
        """Return the lower of the two critics' values, for an action with smoothing noise."""
        limit = self.run.config.target_noise_clip
        noise = (self.run.config.target_noise * batch.next_noise).clamp(-limit, limit)
        actions = (networks.target.actor(batch.next_inputs) + noise).clamp(-1, 1)
        values: Tensor = networks.target.critic(batch.next_inputs, actions)
        return values.amin(0)
