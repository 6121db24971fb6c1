"""The noise that turns the policy's actions into those of a training episode."""

import numpy as np

from her.agent.algorithms import algorithm_of
from her.base.arrays import Array
from her.config.settings import Config
from her.envs.task import Task
from her.plugins.fetch.leash import Leash


class Exploration:
    """The noise of one episode. It is drawn ahead, so that the episode's course cannot shift it."""

    def __init__(self, config: Config, task: Task, rng: np.random.Generator) -> None:
        shape = (task.horizon, task.layout.action_size)
        self.normal = rng.standard_normal(shape)
        # A soft actor scales the normal numbers itself.
        self._noise = self.normal * (0 if algorithm_of(config).is_soft else config.noise_eps)
        self._random_actions = rng.uniform(-1, 1, shape)
        self._is_random = rng.random(task.horizon) < config.random_eps
        self._leash = Leash.draw(config, rng)

    def __call__(self, t: int, state: Array, action: Array) -> Array:
        if self._leash:
            action = self._leash(state, action)
        noisy: Array = (
            self._random_actions[t] if self._is_random[t] else (action + self._noise[t]).clip(-1, 1)
        )
        return noisy
