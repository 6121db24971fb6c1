"""Reads the model.pt of the PyTorch MPI implementation of HER, without running code from it."""

import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from her.agent.inputs import Inputs, Normalizer
from her.agent.networks import Actor
from her.agent.policy import Policy
from her.base.errors import InputError
from her.envs.building.make import announce_current_id
from her.envs.spaces.reading import layout_of
from her.envs.task import shared_env

_LAYERS = ("fc1", "fc2", "fc3", "action_out")
# The file does not hold the clips, so these are that implementation's defaults.
_CLIP_RAW = 200.0
_CLIP_NORMALIZED = 5.0


def load_model_pt(file: Path, env_name: str, env_kwargs: dict[str, Any]) -> Policy:
    """The file has neither the task nor its action bounds, so the task is built to find them."""
    env_name = announce_current_id(env_name)
    with shared_env(env_name, env_kwargs) as env:
        layout = layout_of(env, env_name, ["observation"])
    means, deviations, weights = _read(file)
    observation_mean, goal_mean = means
    sizes = (len(observation_mean), len(goal_mean), len(weights["body.layers.3.bias"]))
    needed = (layout.observation_size, layout.goal_size, layout.action_size)
    if sizes != needed:
        raise InputError(
            f"{file} has an observation, a goal and an action of the sizes {sizes}, "
            f"but {env_name} has {needed}."
        )
    bound = layout.action_high[0]
    if set(layout.action_high) != {bound} or set(layout.action_low) != {-bound}:
        raise InputError(f"{file} acts between -x and x in every dimension. {env_name} does not.")

    inputs = Inputs.plain(layout, _CLIP_RAW, with_achieved=False)
    normalizer = Normalizer(
        np.zeros(len(inputs), np.float32), np.ones(len(inputs)), _CLIP_NORMALIZED
    )
    hidden_sizes = [len(weights[f"body.layers.{depth}.bias"]) for depth in range(3)]
    with torch.random.fork_rng(devices=[]):
        actor = Actor(len(inputs), layout.action_size, hidden_sizes)
    try:
        normalizer.mean[:] = np.concatenate(means)
        normalizer.std[:] = np.concatenate(deviations)
        actor.load_state_dict(weights)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"The parts of {file} do not fit each other.") from error
    return Policy(env_name, env_kwargs, layout, inputs, normalizer, actor)


def _read(file: Path) -> tuple[list[Any], list[Any], dict[str, torch.Tensor]]:
    """The means and the deviations, each of the observation and the goal, and the weights."""
    try:
        observation_mean, observation_std, goal_mean, goal_std, state = _load_arrays(file)
        weights = {}
        for depth, layer in enumerate(_LAYERS):
            weights[f"body.layers.{depth}.weight"] = state[f"{layer}.weight"]
            weights[f"body.layers.{depth}.bias"] = state[f"{layer}.bias"]
        for statistic in (observation_mean, observation_std, goal_mean, goal_std):
            if not isinstance(statistic, np.ndarray) or statistic.ndim != 1:
                raise ValueError("a statistic is no vector")
        if len(state) != len(weights):
            raise ValueError(f"it has other layers than {', '.join(_LAYERS)}")
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{file} is damaged, or holds more than arrays. It was not run."
        ) from error
    except (LookupError, TypeError, ValueError, RuntimeError, EOFError, OSError) as error:
        raise InputError(
            f"{file} is not a list of four statistics and an actor's weights: {error}."
        ) from error
    return [observation_mean, goal_mean], [observation_std, goal_std], weights


def _load_arrays(file: Path) -> Any:
    """Unpickle tensors and NumPy's arrays of floats, and nothing that could run code."""
    reconstruct = np.empty(0).__reduce__()[0]
    allowed: list[Any] = [
        # NumPy 2 moved the function, and a file has the name that it had when it was written.
        (reconstruct, "numpy.core.multiarray._reconstruct"),
        (reconstruct, "numpy._core.multiarray._reconstruct"),
        np.ndarray,
        np.dtype,
        np.dtypes.Float32DType,
        np.dtypes.Float64DType,
    ]
    with torch.serialization.safe_globals(allowed), warnings.catch_warnings(action="ignore"):
        return torch.load(file, map_location="cpu", weights_only=True)
