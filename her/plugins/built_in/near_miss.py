"""Makes a miss cost less the nearer it is, so that a rough skill shows the way to a fine one."""

from dataclasses import dataclass

import numpy as np

from her.plugins.built_in.move_bonus import waive
from her.plugins.plugin import Plugin
from her.replay.relabel import Transitions

# Near enough that the straight way to the goal is likely to be open.
_RADIUS_IN_TOLERANCES = 4


@dataclass
class NearMiss(Plugin):
    share: float

    def reshape(self, step: Transitions) -> None:
        after, layout = step.next_states, self.run.layout
        miss = self.run.scales.tolerances_apart(after[:, layout.achieved], after[:, layout.desired])
        waive(step, self.share * np.maximum(1 - miss / _RADIUS_IN_TOLERANCES, 0), self.run)
