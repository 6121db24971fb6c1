"""Shows the networks how far the goal is, so that they need not learn to subtract."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from her.agent.inputs import Inputs
from her.envs.scales import IGNORED, UNNOTICED
from her.plugins.plugin import Plugin
from her.replay.relabel import Transitions


@dataclass
class GoalOffset(Plugin):
    is_alone: bool  # without the desired goal, what is learnt in one place carries over to others

    def inputs(self, inputs: Inputs) -> Inputs:
        layout = self.run.layout
        state = range(layout.state_size)
        offsets = list(zip(state[layout.desired], state[layout.achieved], strict=True))
        hidden = state[layout.desired] if self.is_alone else ()
        if self.is_alone and (tolerances := self.run.scales.tolerances):
            offsets = list(compress(offsets, (width < IGNORED for width in tolerances)))
        columns = tuple(column for column in inputs.columns if column not in hidden)
        return replace(inputs, columns=columns, differences=(*inputs.differences, *offsets))

    def transform(self, batch: Transitions, rng: np.random.Generator) -> None:
        """Hindsight fills an entry that the reward ignores, such as a parked car's speed, with
        values that no real goal has. It gets the real goal's back wherever the reward allows."""
        is_unnoticed = np.array(self.run.scales.tolerances) == UNNOTICED
        if not (self.is_alone and is_unnoticed.any()):
            return
        desired, steps = self.run.layout.desired, batch.steps
        goals = batch.states[:, desired]
        mended = np.where(is_unnoticed, steps.desired_at(steps.t), goals)
        before, after = (self.worker.rewards(goals, one, steps.infos) for one in (goals, mended))
        for states in batch.all_states:
            states[before == after, desired] = mended[before == after]
