"""Where a rank's learner computes, and what its CPU can do."""

import torch

from her.base.errors import InputError
from her.base.seeding import CPU
from her.config.values import Settings
from mpi_utils.world import World


def device_for(settings: Settings, world: World) -> torch.device:
    """The ranks of a host take its GPUs in turn, and share them if they are more."""
    if settings.device == "cpu":
        return CPU
    host = world.hosts[world.rank]
    if not torch.cuda.is_available():
        fix = "Check the driver and CUDA_VISIBLE_DEVICES"
        if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
            fix = "This torch is built for the CPU only: install its CUDA build"
        raise InputError(f"--device cuda finds no GPU on {host}. {fix}, or use --device cpu.")
    place = world.hosts[: world.rank].count(host)
    return torch.device("cuda", place % torch.cuda.device_count())


def has_native_bf16() -> bool:
    features = torch.cpu.get_capabilities()
    has_instructions = features.get("avx512_bf16") or features.get("amx_bf16")
    return bool(has_instructions and torch.backends.mkldnn.is_available())  # type: ignore[no-untyped-call]
