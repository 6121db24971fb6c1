"""Where a rank's learner computes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from her.base.errors import InputError
from her.config.settings import Config
from mpi_utils.world import World

CPU = torch.device("cpu")


def device_for(config: Config, world: World) -> torch.device:
    """The ranks of a host take its GPUs in turn, and share them if they are more."""
    if config.device == "cpu":
        return CPU
    host = world.hosts[world.rank]
    if not torch.cuda.is_available():
        fix = "Check the driver and CUDA_VISIBLE_DEVICES"
        if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
            fix = "This torch is built for the CPU only: install its CUDA build"
        raise InputError(f"--device cuda finds no GPU on {host}. {fix}, or use --device cpu.")
    place = world.hosts[: world.rank].count(host)
    return torch.device("cuda", place % torch.cuda.device_count())


@contextmanager
def seeded_torch(seed: int, device: torch.device = CPU) -> Iterator[Callable[[], object]]:
    """Seed torch's generators for a while. It yields a function that seeds them alike again."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        torch.cuda.init()  # type: ignore[no-untyped-call]
        generators.append(torch.cuda.default_generators[device.index])
    states = [one.get_state() for one in generators]

    def reseed() -> object:
        return [one.manual_seed(seed) for one in generators]

    try:
        reseed()
        yield reseed
    finally:
        for one, state in zip(generators, states, strict=True):
            one.set_state(state)
