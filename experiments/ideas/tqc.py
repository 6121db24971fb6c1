"""TQC as a plugin. It is `--algorithm tqc` with no action penalty and no layer norm.

her train --plugins experiments/ideas/tqc.py:Tqc

It shows that a plugin can borrow an algorithm's parts.
"""

from torch import Tensor, nn

import her


class Tqc(her.Plugin):
    __init__ = her.TQC.__init__
    critic_loss = her.TQC.critic_loss
    actor_loss = her.TQC.actor_loss
    actor_values = her.TQC.actor_values

    def settings(self, env: her.Env) -> dict[str, str]:
        return {"algorithm": "tqc"}

    def critic(self, shapes: her.Shapes) -> nn.Module:
        return her.TQC.critic(self, shapes._replace(layer_norm=False))  # type: ignore[arg-type]

    def action_penalty(self, actions: Tensor) -> float:
        return 0.0
