"""A batch of walkers, as a simulator's author might write one."""

import numpy as np
from gymnasium import vector

from ledger.observations import stacked
from ledger.walker import GoalFunctions, Walker


class Walkers(vector.VectorEnv):
    def __init__(self, kind, num_envs):
        self.kind = kind
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": vector.AutoresetMode(kind.autoreset)}
        self.rows = [Walker(kind) for _ in range(num_envs)]
        self.single_observation_space = self.rows[0].observation_space
        self.single_action_space = self.rows[0].action_space
        self.observation_space = vector.utils.batch_space(self.single_observation_space, num_envs)
        self.action_space = vector.utils.batch_space(self.single_action_space, num_envs)
        self.shown = [None] * num_envs
        self.infos = [None] * num_envs

    def reset(self, *, seed=None, options=None):
        mask = (options or {}).get("reset_mask")
        if mask is None or self.kind.batch == "ignores the mask":
            mask = np.ones(self.num_envs, bool)
        for index in np.flatnonzero(mask).tolist():
            self._restart(index, None if seed is None else seed + index)
        return stacked(self.shown), stacked(self.infos)

    def step(self, actions):
        rewards = np.zeros(self.num_envs)
        terminated = np.zeros(self.num_envs, bool)
        truncated = np.zeros(self.num_envs, bool)
        for index, row in enumerate(self.rows):
            if row.episode.is_over and self.kind.autoreset == "NextStep":
                self._restart(index)
                continue
            result = row.step(actions[index])
            self.shown[index], rewards[index], terminated[index], truncated[index] = result[:4]
            self.infos[index] = result[4]

        final = {}
        ended = terminated | truncated
        if ended.any() and self.kind.autoreset == "SameStep":
            final = {"final_obs": stacked(self.shown), "final_info": stacked(self.infos)}
            for index in np.flatnonzero(ended):
                self._restart(index)
        return stacked(self.shown), rewards, terminated, truncated, stacked(self.infos) | final

    def _restart(self, index, seed=None):
        self.shown[index], self.infos[index] = self.rows[index].reset(seed=seed)


class GoalWalkers(GoalFunctions, Walkers):
    pass
