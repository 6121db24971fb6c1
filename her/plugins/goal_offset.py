"""Shows the networks how far the goal is, so that they need not learn to subtract."""

from dataclasses import replace

from her.agent.inputs import Inputs
from her.plugins.plugin import Plugin


class GoalOffset(Plugin):
    def inputs(self, inputs: Inputs) -> Inputs:
        layout = self.run.layout
        state = range(layout.state_size)
        offsets = zip(state[layout.desired], state[layout.achieved], strict=True)
        return replace(inputs, differences=(*inputs.differences, *offsets))
