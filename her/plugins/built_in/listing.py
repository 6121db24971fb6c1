"""The additions, in the order in which they apply.

A new one takes a subclass of `Addition`, a line here, and a field in `config/settings.py`.
"""

import pkgutil

from her.config.fields import flag_name
from her.config.settings import Config
from her.plugins.built_in.addition import Addition
from her.plugins.instances import refuse_rivals
from her.plugins.loading import PluginSpec, user_specs
from her.replay.buffer import ReplayBuffer

_IN_ORDER = (
    "goals:Strategy",
    "losses:Demonstrations",
    "memory:GruMemory",
    "goals:GoalOffset",
    "rewards:DistanceReward",
    "rewards:MoveBonus",
    "rewards:NearMiss",
    "endings:TruncationCost",
    "endings:CutAtGoal",
    "draws:WantedShare",
    "goals:DesiredGoals",
    "goals:GoalNoise",
    "losses:StatePrediction",
    "patience:Patience",
    "nudge:Nudge",
    "draws:MovingShare",
    "fetch:RelativeInputs",
    "fetch:Symmetry",
    "fetch:Leash",
    "fetch:Coast",
    "fetch:KeepsMeaning",
)
ADDITIONS: tuple[type[Addition], ...] = tuple(
    pkgutil.resolve_name(f"{__package__}.{name}") for name in _IN_ORDER
)


def specs_for(config: Config, demos: ReplayBuffer | None = None) -> list[PluginSpec]:
    """All plugins of a run: the additions that are on, and then the user's."""
    specs = []
    for addition in ADDITIONS:
        addition.check(config)
        if addition.is_on(config):
            options = {"buffer": demos} if addition.flag == "demos" else {}
            specs.append(PluginSpec(addition, options, flag_name(addition.flag)))
    specs += user_specs(config)
    refuse_rivals(specs)
    return specs
