"""Replay the episodes in which work was done on the object (Zhao and Tresp 2018).

her train --plugins experiments/ideas/energy.py:EnergyPriority --env-name FetchPush-v4
"""

from dataclasses import dataclass

import numpy as np

import her

GRAVITY = 9.81


@dataclass
class EnergyPriority(her.Plugin):
    """The achieved goal is read as a position in metres, with the height third."""

    seconds_per_step: float = 0.04
    most_per_step: float = 0.5  # joules a kilogram, so that one blow does not outweigh all else
    least: float = 0.01  # keeps the episodes in which nothing moves from vanishing

    def store(self, episode: her.Episode, rng: np.random.Generator) -> dict[str, her.Array]:
        positions = episode.states[:, self.run.layout.achieved]
        velocities = np.diff(positions, axis=0, prepend=positions[:1]) / self.seconds_per_step
        energies = (velocities**2).sum(axis=1) / 2
        if positions.shape[1] > 2:
            energies += GRAVITY * positions[:, 2]
        gained = np.diff(energies).clip(0, self.most_per_step).sum()
        return {"energy": np.full(len(episode), self.least + gained)}

    def draw(self, buffer: her.ReplayBuffer, count: int, rng: np.random.Generator) -> her.Steps:
        return buffer.draw(count, rng, by="energy")
