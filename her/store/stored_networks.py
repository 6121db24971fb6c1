"""The networks in a run's checkpoint, by name, read without building the run or its plugins."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from her.agent.policy import Policy
from her.base.arrays import Array, State
from her.base.errors import InputError
from her.base.files import read_bytes
from her.config.settings import Config
from her.envs.scales import Endings, Scales
from her.store.checkpoint import has_checkpoint, read_part
from her.store.folder import LATEST_POLICY
from her.store.manifest import read_manifest
from her.store.policy_file import read_policy


class StoredNetworks(NamedTuple):
    config: Config
    policy: Policy  # for its layout and inputs
    weights: dict[str, Array]
    targets: dict[str, Array]
    normalizer: State
    scales: Scales
    horizon: int
    ends_at_goal: bool
    own_critic: State | None  # how to build it again, if a user's code supplied it


def read_networks(folder: Path) -> StoredNetworks:
    config, facts = read_manifest(folder)
    if not has_checkpoint(folder):
        raise InputError(f"{folder} has no checkpoint, and only that holds the critic.")
    policy = read_policy(folder)
    replica = read_part(folder, "shared")["replica"]
    learner = replica["learner"]
    shapes = learner["shapes"]
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])

    def named(vector: Array) -> dict[str, Array]:
        parts = zip(shapes.items(), np.split(vector, ends[:-1]), strict=True)
        buffers = {name: np.asarray(buffer) for name, buffer in learner["buffers"].items()}
        return {name: part.reshape(shape) for (name, shape), part in parts} | buffers

    return StoredNetworks(
        config,
        policy,
        named(learner["weights"]),
        named(learner["target_weights"]),
        replica["normalizer"],
        Scales(**replica["scales"]),
        facts["task"].get("horizon", 0),
        Endings(**replica["endings"]).ends_at_goal,
        replica["own_critic"],
    )


def current_networks(path: Path) -> StoredNetworks | None:
    """The networks of a run folder, unless it has no checkpoint, or one older than its policy."""
    if not has_checkpoint(path):
        return None
    saved = read_part(path, "shared")["log"]["policies"].get(LATEST_POLICY)
    is_current = saved is not None and saved.tobytes() == read_bytes(path / LATEST_POLICY)
    return read_networks(path) if is_current else None
