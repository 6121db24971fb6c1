"""Policies as safetensors files. The manual describes the format."""

import dataclasses
import hashlib
import json
import warnings
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import torch

from her.agent.algorithms.dqn import QNetwork
from her.agent.encoder import stock_encoder
from her.agent.history import Gru, History
from her.agent.inputs import Inputs, Normalizer
from her.agent.networks import Actor, Shapes
from her.agent.policy import Policy
from her.agent.restricted import Restricted
from her.agent.waypoints import Waypoints
from her.base.arrays import Array
from her.base.errors import InputError
from her.base.versions import FORMAT, require_known_format, simulator_mismatch, simulator_versions
from her.envs.spaces.layout import Layout
from her.store.folder import LATEST_POLICY
from her.store.migrations import upgraded_policy

_METADATA_KEY = "her"
_OF_INPUTS = ("columns", "differences", "clip", "images", "features")
_TORCH_SUFFIXES = (".pt", ".pth")
# From a network's name and what the file says of the user's code for it, to a module that can
# take its weights.
Build = Callable[[str, dict[str, Any], Layout, Inputs], torch.nn.Module]


def policy_bytes(policy: Policy) -> bytes:
    """The content of a policy file."""
    weights = {name: tensor.numpy() for name, tensor in policy.actor.state_dict().items()}
    architecture = policy.own_actor
    if not architecture:
        architecture = {"hidden_sizes": [len(bias) for bias in list(weights.values())[1:-1:2]]}
        if hasattr(policy.actor, "duelling"):
            architecture["duelling"] = {"layer_norm": policy.actor.duelling.layer_norm}  # type: ignore[union-attr]
        else:  # of SAC's actor, only the means are kept
            for name in list(weights)[-2:]:
                weights[name] = weights[name][: policy.layout.action_size]
    wider = {
        "discrete_actions": policy.layout.discrete_actions,
        "keys": policy.keys,
        "encoder": policy.inputs.images and (policy.own_encoder or "stock"),
        "memory": policy.inputs.has_memory and (policy.own_memory or "stock"),
        "history": policy.inputs.history and dataclasses.asdict(policy.inputs.history),
    }
    architecture = architecture | {name: value for name, value in wider.items() if value}
    readers = torch.nn.ModuleDict({name: getattr(policy, name) for name in policy.inputs.readers})
    waypoints = policy.waypoints.arrays() if policy.waypoints else {}
    arrays = {
        "input_mean": policy.normalizer.mean,
        "input_std": policy.normalizer.std,
        "action_low": np.array(policy.layout.action_ends[0]),
        "action_high": np.array(policy.layout.action_ends[1]),
        "action_bounds": np.array([policy.layout.action_low, policy.layout.action_high]),
        **{_prefix_for(architecture) + name: array for name, array in weights.items()},
        **{name: tensor.numpy() for name, tensor in readers.state_dict().items()},
        **{f"waypoints.{name}": array for name, array in waypoints.items()},
    }
    # The writer scrambles arrays that are not contiguous.
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    description = {
        "format": FORMAT,
        "architecture": architecture,
        "network_format": policy.network_format,
        "inputs": {
            "observation_size": policy.layout.observation_size,
            "goal_size": policy.layout.goal_size,
            "entries": list(policy.layout.forms.items()),
            **{name: getattr(policy.inputs, name) for name in _OF_INPUTS},
            "clip_normalized": policy.normalizer.clip,
        },
        "env_name": policy.env_name,
        "env_kwargs": policy.env_kwargs,
        "env_wrappers": policy.env_wrappers,
        "facts": policy.facts,
        "versions": simulator_versions(),
    }
    description["checksum"] = _checksum(description, arrays)
    return safetensors.numpy.save(arrays, metadata={_METADATA_KEY: json.dumps(description)})


def read_policy(
    file: Path,
    env_name: str | None = None,
    env_kwargs: dict[str, Any] | None = None,
    build: Build | None = None,
) -> Policy:
    """Read a policy file or a run folder. With no `build`, a user's networks are left out."""
    if file.is_dir():
        file /= LATEST_POLICY
    if file.suffix.lower() in _TORCH_SUFFIXES and file.is_file():
        if env_name is None:
            raise InputError(f"{file} does not say which task it is for. Give --env-name.")
        from her.store.model_pt import load_model_pt

        return load_model_pt(file, env_name, env_kwargs or {})
    description, arrays = _read(file)
    try:
        policy = _assemble(*upgraded_policy(description, arrays), build)
        mismatch = simulator_mismatch(description["versions"], file)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(f"{file} is not a policy that her can build: {error!r}.") from error
    if mismatch:
        warnings.warn(mismatch, stacklevel=3)
    return policy


def _read(file: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    if not file.is_file():
        raise InputError(f"There is no policy at {file}.")
    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(file) as archive:
        if {"data", "policy.pth"} <= {*archive.namelist()}:
            raise InputError(
                f"{file} is a model of Stable-Baselines3, which her does not read. "
                "Load it with that library, or train the task again with `her train`."
            )
    try:
        with safetensors.safe_open(file, framework="numpy") as opened:
            text = (opened.metadata() or {}).get(_METADATA_KEY)
            arrays = {name: opened.get_tensor(name) for name in opened.keys()} if text else {}  # noqa: SIM118
        description = json.loads(text or "null")
    except (safetensors.SafetensorError, OSError, ValueError, TypeError) as error:
        raise InputError(f"{file} is damaged, or is not a safetensors file: {error}.") from error
    require_known_format(description, file)
    if description.pop("checksum", None) != _checksum(description, arrays):
        raise InputError(f"{file} is damaged: its checksum does not match.")
    return description, arrays


def _assemble(description: dict[str, Any], arrays: dict[str, Array], build: Build | None) -> Policy:
    about = description["inputs"]
    architecture = dict(description["architecture"])
    prefix = _prefix_for(architecture)
    discrete = architecture.pop("discrete_actions", None)
    keys = architecture.pop("keys", None)
    history = _history_from(architecture.pop("history", None))
    own_encoder, own_memory = (
        None if spec == "stock" else spec
        for spec in (architecture.pop("encoder", None), architecture.pop("memory", None))
    )
    own_actor = architecture if "plugin" in architecture else None
    ends = [arrays[name].tolist() for name in ("action_low", "action_high")]
    low, high = map(tuple, arrays["action_bounds"].tolist())
    sizes = about["observation_size"], about["goal_size"]
    layout = Layout(*sizes, low, high, dict(about["entries"]), discrete).acting_between(ends)
    columns = tuple(about["columns"])
    images = tuple(about.get("images", ()))
    differences = tuple(map(tuple, about["differences"]))
    inputs = Inputs(columns, differences, about["clip"], images, about.get("features", 0), history)
    n_statistics = len(inputs) + len(inputs.recalled)
    mean, std = (arrays[name].reshape(n_statistics) for name in ("input_mean", "input_std"))

    def loaded(network: str, spec: dict[str, Any] | None, prefix: str) -> torch.nn.Module:
        if spec and not build:
            return torch.nn.Module()
        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random stream
            module = build(network, spec, layout, inputs) if spec and build else stock(network)
        weights = _under(prefix, arrays)
        module.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        return module.eval()

    def stock(network: str) -> torch.nn.Module:
        duelling = architecture.get("duelling", {})
        widths = architecture.get("hidden_sizes", ())
        layer_norm = duelling.get("layer_norm", False)
        shapes = Shapes.of(inputs, layout, widths, layer_norm, keys, description["network_format"])
        if network == "encoder":
            return stock_encoder(shapes)
        if network == "memory":
            return Gru(*shapes.window)
        actor = QNetwork(shapes) if duelling else Actor(*shapes[:3])
        return Restricted.to_keys(actor, inputs, layout, keys)

    waypoints = _under("waypoints.", arrays)
    return Policy(
        env_name=str(description["env_name"]),
        env_kwargs=dict(description["env_kwargs"]),
        env_wrappers=tuple(map(str, description["env_wrappers"])),
        layout=layout,
        inputs=inputs,
        normalizer=Normalizer(mean, std, about["clip_normalized"]),
        actor=loaded("actor", own_actor, prefix),
        own_actor=own_actor,
        facts=description["facts"],
        keys=keys and tuple(keys),
        encoder=loaded("encoder", own_encoder, "encoder.") if inputs.images else None,
        own_encoder=own_encoder,
        memory=loaded("memory", own_memory, "memory.") if inputs.has_memory else None,
        own_memory=own_memory,
        network_format=description["network_format"],
        waypoints=Waypoints.from_arrays(**waypoints) if waypoints else None,
    )


def _history_from(stored: dict[str, Any] | None) -> History | None:
    if stored is None:
        return None
    lists = {name: tuple(value) for name, value in stored.items() if isinstance(value, list)}
    fields: dict[str, Any] = stored | lists
    return History(**fields)


def _under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    names = (name for name in arrays if name.startswith(prefix))
    return {name.removeprefix(prefix): arrays[name] for name in names}


def _prefix_for(architecture: Mapping[str, Any]) -> str:
    """Other names for other layers, so that a reader of the stock actor cannot misread them."""
    if "plugin" in architecture:
        return "plugin_actor."
    return "head." if architecture.keys() & {"discrete_actions", "encoder", "history"} else "actor."


def _checksum(description: Mapping[str, Any], arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()
