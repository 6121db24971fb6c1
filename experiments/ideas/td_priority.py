"""Replay the steps that the critic gets most wrong, with importance weights (Schaul et al. 2016).

her train --plugins experiments/ideas/td_priority.py:TdPriority
"""

import numpy as np

import her


class TdPriority(her.Plugin):
    def __init__(self, alpha: float = 0.6, beta: float = 0.4, anneal_steps: int = 200_000) -> None:
        self.alpha, self.first_beta, self.anneal_steps = alpha, beta, anneal_steps
        self.highest = 1.0  # each worker has its own, and her saves it

    def store(self, episode: her.Episode, rng: np.random.Generator) -> dict[str, her.Array]:
        """New steps get the highest priority, so that each is soon tried."""
        return {"priority": np.full(len(episode), self.highest)}

    def draw(self, buffer: her.ReplayBuffer, count: int, rng: np.random.Generator) -> her.Steps:
        steps = buffer.draw(count, rng, by="priority")
        weights = steps.read("priority") ** -self.beta()
        return steps.weighted(weights / weights.max())

    def see_errors(self, steps: her.Steps, td_errors: her.Array) -> None:
        priorities = (np.abs(td_errors) + 0.001) ** self.alpha
        steps.write("priority", priorities)
        self.highest = max(self.highest, float(priorities.max()))

    def columns(self) -> dict[str, float]:
        return {"highest_priority": self.highest}

    def beta(self) -> float:
        """It rises to 1, where the weights undo the bias of the draw in full."""
        share = min(1.0, self.run.env_steps / self.anneal_steps)
        return self.first_beta + share * (1 - self.first_beta)
