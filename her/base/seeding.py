"""Every random stream of a run. None depends on the rank that happens to draw from it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np
import torch

CPU = torch.device("cpu")


class Purpose(IntEnum):
    """What a stream is for. The numbers are part of what a seed means: never reuse one."""

    NETWORKS = 0
    RESETS = 1
    EXPLORATION = 2
    REPLAY = 3
    EVALUATION = 4
    SCORING = 5
    TASK_CHECK = 6
    PLUGINS = 7


def stream(seed: int, purpose: Purpose, index: int = 0, *more: int) -> np.random.Generator:
    """The generator of one worker (or, in evaluation, one epoch) for one purpose."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, index, *more)))


def draw_seeds(rng: np.random.Generator, count: int) -> list[int]:
    """Seeds for resets. They have 32 bits, since some tasks pass them to older generators."""
    return [int(seed) for seed in rng.integers(2**32, size=count)]


@contextmanager
def seeded_torch(seed: int, device: torch.device = CPU) -> Iterator[Callable[[], None]]:
    """Seed torch's generators for a while. It yields a function that seeds them alike again."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        torch.cuda.init()  # type: ignore[no-untyped-call]
        generators.append(torch.cuda.default_generators[device.index])
    states = [generator.get_state() for generator in generators]

    def reseed() -> None:
        for generator in generators:
            generator.manual_seed(seed)

    try:
        reseed()
        yield reseed
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
