"""Mirrors and turns sampled transitions about the vertical line through the gripper's start.

Distances do not change, so rewards hold. The physics is only nearly symmetric: the arm has a base,
and the fingers open along y. Mirroring is from Lin et al. 2020 (Invariant Transform Experience
Replay).
"""

from typing import Any

import numpy as np

from her.base.arrays import Array
from her.plugins.built_in.fetch.columns import columns_of
from her.plugins.plugin import Plugin
from her.replay.relabel import Transitions


class Symmetry(Plugin):
    def __init__(self, mirror: bool, rotations: int) -> None:
        self._mirrored_share, self._rotations = 0.5 * mirror, rotations
        self._at, self._thing = at, thing = columns_of(self.run.layout)
        self._points = (at.gripper, at.achieved, at.desired, *([thing.position] if thing else []))
        self._vectors = (at.gripper_speed, *([thing.offset, thing.speed] if thing else []))

    def transform(self, batch: Transitions, rng: np.random.Generator) -> None:
        """Give each transition a transformation of its own, in place."""
        count = len(batch.actions)
        signs = np.where(rng.random(count) < self._mirrored_share, -1, 1).astype(np.float32)
        angles = (2 * np.pi / self._rotations * rng.integers(self._rotations, size=count)).astype(
            np.float32
        )
        self.apply(batch, signs, angles)

    def apply(self, batch: Transitions, signs: Array, angles: Array) -> None:
        """Multiply y by the signs, then turn anticlockwise by the angles."""
        fetch: Any = self.worker.env.unwrapped
        start = fetch.initial_gripper_xpos[:2].astype(np.float32)
        cosines, sines = np.cos(angles), np.sin(angles)

        def move(values: Array, column: int, centre: Any = (0, 0), flip: Any = signs) -> None:
            x, y = values[:, column] - centre[0], (values[:, column + 1] - centre[1]) * flip
            values[:, column] = cosines * x - sines * y + centre[0]
            values[:, column + 1] = sines * x + cosines * y + centre[1]

        move(batch.actions, 0)
        for states in batch.all_states:
            for column in self._points:
                move(states, column, start)
            for column in self._vectors:
                move(states, column)
            for right in (self._at.fingers, self._at.finger_speeds):
                pair = states[:, right : right + 2]
                pair[:] = np.where(signs[:, None] < 0, pair[:, ::-1], pair)
            if self._thing:
                # In a mirror, rotations about x and z reverse, and those about y do not.
                for column in (self._thing.angles, self._thing.spin):
                    states[:, column] *= signs
                    states[:, column + 2] *= signs
                move(states, self._thing.spin, flip=1)
                yaw = states[:, self._thing.angles + 2]  # exact for an object that lies flat
                yaw[:] = (yaw + angles + np.pi) % (2 * np.pi) - np.pi
