"""Turns the policy's actions into the noisy ones of training episodes."""

import math
from collections.abc import Sequence

import numpy as np

from her.base.arrays import Array, clipped
from her.envs.task import Task
from her.plugins.worker_hooks import WorkerHooks

# A worker's plugins and random stream, and a number of its episodes.
Explorer = tuple[WorkerHooks, np.random.Generator, int]


class Exploration:
    """Adds noise to episodes in lock-step. It is sampled ahead, so their course cannot shift it."""

    def __init__(
        self,
        task: Task,
        noise_eps: float,
        random_eps: float,
        explorers: Sequence[Explorer],
        correlation: float = 0.0,
    ) -> None:
        draws, self._steers = [], []
        for hooks, rng, count in explorers:
            shape = (task.horizon, count, task.layout.action_size)
            draws.append(
                (rng.standard_normal(shape), rng.uniform(-1, 1, shape), rng.random(shape[:2]))
            )
            self._steers += [
                hooks.steer(rng) if hooks.having["steer"] else [] for _ in range(count)
            ]
        normal, self._uniform, chances = (
            np.concatenate(x, axis=1) for x in zip(*draws, strict=True)
        )
        for t in range(1, len(normal)) if correlation else ():  # each stays standard normal
            normal[t] = correlation * normal[t - 1] + math.sqrt(1 - correlation**2) * normal[t]
        self.normal, self._noise = normal.astype(np.float32), normal * noise_eps
        self._is_random, self._is_steered = (chances < random_eps)[..., None], any(self._steers)
        self._explorers, self._desired = explorers, task.layout.desired
        self.goals: dict[int, Array] = {}  # by episode, in place of the task's own

    def aim(self, t: int, running: Array, states: Array) -> None:
        """Put the goals that the episodes pursue into their states."""
        if t == 0 and self._explorers[0][0].having["choose_goal"]:
            owners = ((hooks, rng) for hooks, rng, count in self._explorers for _ in range(count))
            goals = (
                hooks.choose_goal(x, rng) for (hooks, rng), x in zip(owners, states, strict=True)
            )
            self.goals = {index: goal for index, goal in enumerate(goals) if goal is not None}
        for state, index in zip(states, running if self.goals else (), strict=False):
            state[self._desired] = self.goals.get(index, state[self._desired])

    def __call__(self, t: int, running: Array, states: Array, actions: Array) -> Array:
        if self._is_steered:
            actions = actions.astype(np.float64)
            for row, index in enumerate(running):
                for steer in self._steers[index]:
                    actions[row] = steer(t, states[row], actions[row])
        noisy = clipped(actions + self._noise[t].take(running, axis=0), 1)
        is_random, uniform = (x[t].take(running, axis=0) for x in (self._is_random, self._uniform))
        return np.where(is_random, uniform, noisy)
