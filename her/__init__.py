"""DDPG with Hindsight Experience Replay, under MPI or without it.

The names in `__all__` are the public interface. Each is imported on first use, so that loading a
policy needs no simulator, and reading logs needs no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from her.analysis.loading import load_runs
    from her.analysis.plotting import plot_runs
    from her.base.errors import InputError
    from her.config.settings import Config
    from her.envs.make import make_env
    from her.job.launch import resume, train
    from her.store.policy_file import load_policy

__all__ = [
    "Config",
    "InputError",
    "load_policy",
    "load_runs",
    "make_env",
    "plot_runs",
    "resume",
    "train",
]

_HOMES = {
    "Config": "her.config.settings",
    "InputError": "her.base.errors",
    "load_policy": "her.store.policy_file",
    "load_runs": "her.analysis.loading",
    "make_env": "her.envs.make",
    "plot_runs": "her.analysis.plotting",
    "resume": "her.job.launch",
    "train": "her.job.launch",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'her' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
