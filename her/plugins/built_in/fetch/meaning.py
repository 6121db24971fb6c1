"""Refuses wrappers after which a Fetch state no longer holds what the Fetch plugins read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from her.base.errors import InputError
from her.envs.building.make import Env
from her.plugins.plugin import Plugin

_STEPS = 30
_MOST_METRES_OFF = 0.05  # in the median, so that noise and short delays pass


@dataclass
class KeepsMeaning(Plugin):
    flags: tuple[str, ...]

    def settings(self, env: Env) -> None:
        fetch: Any = env.unwrapped
        rng, offsets = np.random.default_rng(0), []
        for seed in range(_STEPS):
            env.reset(seed=seed)
            seen = env.step(rng.uniform(-1, 1, env.action_space.shape).astype(np.float32))[0]
            true = fetch._get_obs()
            if any(np.shape(seen[entry]) != true[entry].shape for entry in true):
                self._refuse("change the sizes of the observations")
            offsets.append([*(seen["observation"] - true["observation"])])
            offsets[-1] += [*(seen["achieved_goal"] - true["achieved_goal"])]
        if np.median(np.abs(offsets), axis=0).max() > _MOST_METRES_OFF:
            self._refuse("rescale, shift or reorder the observations")

    def _refuse(self, change: str) -> None:
        raise InputError(
            f"The wrappers {change}, whose meaning {', '.join(self.flags)} must know. "
            "--preset tuned needs no knowledge of the task."
        )
