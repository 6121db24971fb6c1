"""Stable-Baselines3 on the camera task and on bit flipping, at the budgets of her's studies.

    python experiments/wider/peers.py camera|bits30|bits50 SEED > log.csv

It has the same batch, updates a step, discount, share of hindsight goals and hidden layers as
her's runs. Its image encoder is its own default. It needs the `benchmark` extra.
"""

import sys
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN, SAC, HerReplayBuffer

import her

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tasks import bit_flipping, fetch_camera

_EVALUATION_EPISODES, _EVALUATIONS = 50, 5


class _WithoutState(gymnasium.ObservationWrapper[Any, Any, Any]):
    """The replay buffer needs the achieved goal, so the extractor below hides that."""

    def __init__(self, env: her.Env) -> None:
        super().__init__(env)
        entries: Any = env.observation_space
        self.observation_space = gymnasium.spaces.Dict(self.observation(entries))

    def observation(self, observation: Any) -> Any:
        return {key: one for key, one in observation.items() if key != "observation"}


def _blind_extractor(space: Any) -> Any:
    from stable_baselines3.common.torch_layers import CombinedExtractor

    seen = {key: one for key, one in space.items() if key != "achieved_goal"}
    return CombinedExtractor(gymnasium.spaces.Dict(seen))


def build(name: str, seed: int) -> tuple[Any, her.Env, int]:
    """The model, an environment to evaluate it in, and the budget of steps."""
    shared = {
        "replay_buffer_class": HerReplayBuffer,
        "replay_buffer_kwargs": {"n_sampled_goal": 6},
        "batch_size": 128,
        "learning_rate": 0.001,
        "learning_starts": 200,
        "seed": seed,
        "device": "cpu",
    }
    if name == "camera":
        train, test = (_WithoutState(fetch_camera.reach()) for _ in range(2))
        networks = {"net_arch": [128] * 3, "features_extractor_class": _blind_extractor}
        networks |= {"share_features_extractor": True}
        options = {"gamma": 0.93, "train_freq": 2, "buffer_size": 10_050, **shared}
        return SAC("MultiInputPolicy", train, policy_kwargs=networks, **options), test, 10_000
    bits = int(name.removeprefix("bits"))
    options = {"gamma": 0.9, "train_freq": 4, "target_update_interval": 300, **shared}
    options |= {"exploration_final_eps": 0.3, "policy_kwargs": {"net_arch": [256]}}
    model = DQN("MultiInputPolicy", bit_flipping.make(bits), **options)
    return model, bit_flipping.make(bits), {30: 60_000, 50: 120_000}[bits]


def succeeds(model: Any, env: her.Env, seed: int) -> bool:
    seen, is_over = env.reset(seed=seed)[0], False
    while not is_over:
        seen, _, terminated, truncated, info = env.step(model.predict(seen, deterministic=True)[0])
        is_over = terminated or truncated
    return bool(info["is_success"])


def main(name: str, seed: int) -> None:
    torch.set_num_threads(1)
    (model, env, budget), started = build(name, seed), time.monotonic()
    every = budget // _EVALUATIONS

    def evaluate(*_: Any) -> bool:
        if (steps := model.num_timesteps) % every == 0:
            rate = np.mean([succeeds(model, env, steps + n) for n in range(_EVALUATION_EPISODES)])
            print(f"{steps},{rate},{time.monotonic() - started:.1f}", flush=True)
        return True

    print("env_steps,success_rate,wall_time")
    model.learn(budget, callback=evaluate)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
