"""What turns the policy's actions into those of a training episode."""

import numpy as np

from her.base.arrays import Array, clipped
from her.envs.task import Task
from her.plugins.worker_hooks import WorkerHooks


class Exploration:
    """Of one episode. The noise is drawn ahead, so that the episode's course cannot shift it."""

    def __init__(
        self,
        task: Task,
        noise_eps: float,
        random_eps: float,
        hooks: WorkerHooks,
        rng: np.random.Generator,
    ) -> None:
        shape = (task.horizon, task.layout.action_size)
        self.normal = rng.standard_normal(shape)
        self._noise = self.normal * noise_eps
        self._random_actions = rng.uniform(-1, 1, shape)
        self._is_random = rng.random(task.horizon) < random_eps
        self._steers = hooks.steer(rng)
        self._hooks, self._rng, self._desired = hooks, rng, task.layout.desired
        self.goal: Array | None = None  # in place of the task's own

    def aim(self, t: int, state: Array) -> None:
        """Put the goal that the episode pursues into the state."""
        if t == 0:
            self.goal = self._hooks.choose_goal(state, self._rng)
        if self.goal is not None:
            state[self._desired] = self.goal

    def __call__(self, t: int, state: Array, action: Array) -> Array:
        for steer in self._steers:
            action = steer(t, state, action)
        noisy: Array = (
            self._random_actions[t] if self._is_random[t] else clipped(action + self._noise[t], 1)
        )
        return noisy
