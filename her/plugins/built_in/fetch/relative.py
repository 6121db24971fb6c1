"""Inputs that say where things are relative to each other, and not where they are on the table."""

from dataclasses import dataclass

from her.agent.inputs import Inputs
from her.plugins.built_in.fetch.columns import columns_of
from her.plugins.plugin import Plugin


@dataclass
class RelativeInputs(Plugin):
    task: str

    def inputs(self, inputs: Inputs) -> Inputs:
        """Leaves out absolute x and y, and the object's rotation and spin. Heights stay."""
        at, thing = columns_of(self.run.layout)
        columns = [at.gripper + 2, *_span(at.gripper_speed, 3)]
        if thing:
            columns += [thing.position + 2, *_span(thing.offset, 3), *_span(thing.speed, 3)]
        if self.task == "PickAndPlace":  # elsewhere the fingers and the goal's z are fixed
            columns += [*_span(at.fingers, 2), *_span(at.finger_speeds, 2), at.desired + 2]
        if self.task == "Slide":  # the arm's reach limits a strike
            columns += _span(at.gripper, 2)
        # From the object itself, since --coast puts another point in place of the achieved goal.
        moved = thing.position if thing else at.gripper
        to_goal = zip(_span(at.desired, 3), _span(moved, 3), strict=True)
        return Inputs(tuple(columns), tuple(to_goal), inputs.clip)


def _span(first: int, count: int) -> range:
    return range(first, first + count)
