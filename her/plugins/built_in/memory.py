"""The addition that reads the history with a recurrent network."""

from torch import nn

from her.agent.history import Gru
from her.agent.networks import Shapes
from her.base.errors import InputError
from her.config.settings import LONGEST_MEMORY, Config
from her.plugins.built_in.addition import Addition


class GruMemory(Addition):
    """Its size does not grow with the history, and what it learns of one step holds for all."""

    flag = "memory"

    @classmethod
    def is_on(cls, config: Config) -> bool:
        return config.memory == "gru"

    @classmethod
    def check(cls, config: Config) -> None:
        if cls.is_on(config) and (config.history or 0) > LONGEST_MEMORY:
            raise InputError(
                f"--memory gru reads at most {LONGEST_MEMORY} observations, not --history "
                f"{config.history}. Lower it, or give a plugin with a `memory` of its own."
            )

    def memory(self, shapes: Shapes) -> nn.Module:
        return Gru(*shapes.window)
