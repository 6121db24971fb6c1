"""A plugin's attributes as data that a checkpoint can hold, and back again with their types."""

import collections
import dataclasses
import functools
import inspect
import pickle
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

from her.agent.networks import Shapes
from her.base.arrays import State
from her.base.seeding import CPU

_GIVEN_BY_HER = ("run", "_worker", "_constants", "_assigned")
_SCALARS = (type(None), bool, int, float, str)
_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS: dict[str, Any] = {
    kind.__name__: kind for kind in (dict, collections.OrderedDict, collections.Counter)
}
_FACTORIES: dict[str, Any] = {kind.__name__: kind for kind in (int, float, list, set, dict)}


class UnsavableError(TypeError):
    pass


def mark_constants(owner: object) -> None:
    """Mark the immutable attributes that building set. A resume sets them again."""
    constants = {name: value for name, value in vars(owner).items() if _is_fixed(value)}
    vars(owner)["_constants"] = constants


def saved_attributes(owner: object) -> State:
    constants = vars(owner).get("_constants", {})
    saved = {}
    for name, value in vars(owner).items():
        is_still_constant = name in constants and constants[name] is value
        if name not in _GIVEN_BY_HER and not is_still_constant:
            saved[name] = value
    return saved


def restore_attributes(owner: object, state: State) -> None:
    for name, value in state.items():
        if isinstance(value, _PartState):
            # Networks are linked to her's weights, so they must stay the same objects.
            getattr(owner, name).load_state_dict(value.state)
        else:
            setattr(owner, name, value)


@dataclasses.dataclass
class _PartState:
    state: Any


def encode(state: Mapping[str, Any]) -> State:
    encoded = {}
    for name, value in state.items():
        try:
            if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
                encoded[name] = {"part": _encode(value.state_dict())}
            else:
                encoded[name] = _encode(value)
        except UnsavableError as error:
            raise UnsavableError(f"{name!r} holds a {error}") from None
    return encoded


def encode_what_can_be(state: Mapping[str, Any]) -> State:
    encoded: State = {}
    for name, value in state.items():
        with suppress(UnsavableError):
            encoded |= encode({name: value})
    return encoded


def snapshot(owner: object) -> dict[str, bytes]:
    """The attributes' contents, only ever to compare with an earlier snapshot."""
    encoded = encode_what_can_be(saved_attributes(owner))
    return {name: pickle.dumps(value) for name, value in encoded.items()}


def changed_since(before: Mapping[str, bytes], owner: object) -> set[str]:
    return {name for name, content in snapshot(owner).items() if before.get(name) != content}


def decode(state: State, device: torch.device = CPU) -> State:
    """Tensors that were on a GPU go to `device`."""
    return {name: _decode(value, device) for name, value in state.items()}


def _encode(value: Any) -> Any:
    kind = type(value)
    if kind in _SCALARS:
        return value
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
        return {"array": [value.reshape(-1).copy(), value.shape]}
    if isinstance(value, torch.Tensor):
        tag = "tensor" if value.is_cpu else "device_tensor"
        return {tag: _encode(value.detach().cpu().numpy())}
    if isinstance(value, np.random.Generator):
        return {"generator": _encode(value.bit_generator.state)}
    if kind is collections.deque:
        return {"deque": [_encode(list(value)), value.maxlen]}
    if kind is collections.defaultdict and value.default_factory in _FACTORIES.values():
        return {"defaultdict": [value.default_factory.__name__, _encode(dict(value))]}
    if kind in _SEQUENCES.values():
        return {kind.__name__: [_encode(item) for item in value]}
    if kind in _MAPPINGS.values():
        return {kind.__name__: [[_encode(key), _encode(item)] for key, item in value.items()]}
    raise UnsavableError(kind.__name__)


def _decode(node: Any, device: torch.device) -> Any:
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    match kind:
        case "array":
            values, shape = content
            return np.reshape(values, shape)
        case "tensor":
            return torch.from_numpy(_decode(content, device)).to(CPU)
        case "device_tensor":
            return torch.from_numpy(_decode(content, device)).to(device)
        case "generator":
            return _generator_in(_decode(content, device))
        case "deque":
            items, maxlen = content
            return collections.deque(_decode(items, device), maxlen)
        case "defaultdict":
            factory, items = content
            return collections.defaultdict(_FACTORIES[factory], _decode(items, device))
        case "part":
            return _PartState(_decode(content, device))
    if kind in _MAPPINGS:
        entries = {_decode(key, device): _decode(item, device) for key, item in content}
        return _MAPPINGS[kind](entries)
    return _SEQUENCES[kind](_decode(item, device) for item in content)


def _generator_in(state: dict[str, Any]) -> np.random.Generator:
    kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
    bit_generator = kinds[state["bit_generator"]]()
    bit_generator.state = state
    return np.random.Generator(bit_generator)


def _is_fixed(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return isinstance(value, Shapes) or all(map(_is_fixed, value))
    kinds = (*_SCALARS, np.generic, np.ufunc, slice, range, type, functools.partial, Enum, PurePath)
    is_frozen = dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen  # type: ignore[union-attr]
    return isinstance(value, kinds) or inspect.isroutine(value) or is_frozen
