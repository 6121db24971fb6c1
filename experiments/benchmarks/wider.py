"""What a large batch costs to collect from, and what images cost to keep."""

import gc
import resource
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import torch
from tasks.point_batch import Points

import her
from benchmarks.timing import heading, interleave, report
from her.envs.spaces.reading import layout_of
from her.job.planning import make_plan
from her.store.archive import save_state
from her.training.cycle import Trainer
from mpi_utils.world import World

_FRAMES, _EPISODE, _SHAPE = 100_000, 50, (64, 64, 3)


def collection(rounds: int) -> None:
    heading("A round of 1,024 points: rolling out, storing and the normaliser")
    for preset in ("reference", "tuned"):
        config = her.Config.from_preset(preset, env_name=Points, num_workers=1)
        plan = make_plan(config, None, 1, bf16_is_native=False)
        trainer, points = plan.trainer(World()), Points()

        def collect(trainer: Trainer = trainer) -> None:
            trainer.rollout.store(trainer.rollout.run(env_steps=0))

        def alone(trainer: Trainer = trainer, points: Points = points) -> None:
            policy = trainer.replica.policy
            inputs, _ = torch.ones(points.num_envs, len(policy.inputs)), points.reset(seed=0)
            for _ in range(points.max_episode_steps):
                with torch.inference_mode():
                    points.step(policy.actor(inputs).numpy())

        seconds = interleave({"her": collect, "alone": alone}, rounds)
        report(f"{preset}: a round", 1000 * seconds["her"], "ms")
        report("  times the actor and the task alone", seconds["her"] / seconds["alone"])


def frames(_rounds: int) -> None:
    """Each is the observation and the achieved goal of its step, and all differ."""
    env, rng = gymnasium.Env[object, object](), np.random.default_rng(0)
    image, keys = gymnasium.spaces.Box(0, 255, _SHAPE, np.uint8), ("observation", "achieved_goal")
    env.observation_space = gymnasium.spaces.Dict(dict.fromkeys((*keys, "desired_goal"), image))
    env.action_space = gymnasium.spaces.Box(-1, 1, (4,))
    layout = layout_of(env, "frames")
    gc.collect()
    before, buffer = psutil.Process().memory_info().rss, her.ReplayBuffer(layout, 10**6, _EPISODE)
    for _ in range(_FRAMES // _EPISODE):
        shown = rng.integers(256, size=(_EPISODE, *_SHAPE), dtype=np.uint8)
        seen = dict.fromkeys(keys, shown) | {"desired_goal": shown[[-1] * _EPISODE]}
        states = layout.state_of(seen, _held := list[her.Array]())
        buffer.add(states, np.zeros((_EPISODE - 1, 4)))
    pixels, kept = _FRAMES * np.prod(_SHAPE), psutil.Process().memory_info().rss - before
    with tempfile.TemporaryDirectory() as folder:
        save_state(Path(folder, "buffer.npz"), buffer.state_dict())
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    heading(f"Resident memory for {_FRAMES:,} frames of 64x64x3, over their bytes")
    print(f"  in the buffer {kept / pixels:.2f}; at the peak of a checkpoint {peak / pixels:.2f}")
