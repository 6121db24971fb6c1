"""Where a rank's learner computes."""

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
