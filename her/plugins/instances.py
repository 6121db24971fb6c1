"""Makes plugins' instances and calls their hooks, so that every mistake has a name on it."""

import collections
import copy
import inspect
import random
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from her.agent.algorithm import marked_losses
from her.base.arrays import Array, State
from her.base.errors import InputError, NonFiniteError
from her.base.seeding import Purpose, draw_seeds, seeded_torch, stream
from her.plugins.loading import HOOKS, PluginSpec
from her.plugins.state import (
    UnsavableError,
    changed_since,
    decode,
    encode,
    encode_what_can_be,
    mark_constants,
    snapshot,
)
from her.plugins.views import RunView
from her.store.log import is_own_column

_WITH_ONE_ANSWER = (
    *("choose_goal", "draw", "relabel", "demos"),
    *("actor", "critic", "encoder", "memory"),
)
_MUTABLE = (list, dict, set, collections.deque, np.ndarray, torch.Tensor, np.random.Generator)


class PluginError(InputError):
    """It names the plugin and the hook already."""


class Instance:
    is_dry_run = False  # then every hook is watched for the use of a global generator

    def __init__(self, spec: PluginSpec, run: RunView) -> None:
        self.spec = spec
        self.run = run
        self.plugin = object.__new__(spec.kind)
        vars(self.plugin)["run"] = run
        # Workers would share a list or an array that is declared in the class.
        members = inspect.getmembers_static(spec.kind, lambda value: isinstance(value, _MUTABLE))
        declared = {name: value for name, value in members if not name.startswith("__")}
        for name in encode_what_can_be(declared):
            vars(self.plugin)[name] = copy.deepcopy(getattr(spec.kind, name))
        options = spec.options if spec.is_built_in else copy.deepcopy(spec.options)
        with seeded_globals(stream(run.config.seed, Purpose.PLUGINS), run.device):
            self.call("__init__", **options)
        mark_constants(self.plugin)

    def call(self, hook: str, /, *arguments: Any, **options: Any) -> Any:
        with self.blamed(hook):
            # From the class, so that an option with the name of a hook cannot hide it.
            return getattr(type(self.plugin), hook)(self.plugin, *arguments, **options)

    @contextmanager
    def blamed(self, hook: str) -> Iterator[None]:
        is_loss = self.is_dry_run and hook in marked_losses(self.spec.kind)
        is_watched = self.is_dry_run and hook != "end_cycle"
        before = is_watched and _global_random_state(with_torch=not is_loss)
        try:
            yield
        except (PluginError, NonFiniteError):
            raise
        except Exception as error:
            if self.spec.is_built_in:
                raise
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            raise PluginError(f"{self.spec}.{hook}{place_of(error)}: {kind}{error}") from error
        if is_watched and before != _global_random_state(with_torch=not is_loss):
            raise PluginError(
                f"{self.spec}.{hook} uses a global generator, so the run would not repeat. "
                + ("Use torch's, as torch.rand does." if is_loss else "Use the hook's rng.")
            )

    @contextmanager
    def tracking_changes(self) -> Iterator[set[str]]:
        """Yields a set that afterwards names the attributes that were assigned or changed."""
        names = vars(self.plugin)["_assigned"] = set[str]()
        before = snapshot(self.plugin)
        yield names
        names |= changed_since(before, self.plugin)
        del vars(self.plugin)["_assigned"]

    def copy_from(self, other: "Instance", names: set[str], networks: nn.Module) -> None:
        """Take copies of these attributes. The run and its networks are never copied."""
        kept = (self.run, *networks.modules(), *networks.parameters(), *networks.buffers())
        memo = {id(part): part for part in kept} | {id(other.plugin): self.plugin}
        attributes = vars(other.plugin).items()
        values = {name: value for name, value in attributes if name in names or id(value) in memo}
        with self.blamed(f"{min(names, default='')}, which must be copied to each worker"):
            vars(self.plugin).update(copy.deepcopy(values, memo))

    def wrong(self, hook: str, expected: str, found: Any) -> PluginError:
        return PluginError(f"{self.spec}.{hook} must {expected}, not {_described(found)}.")

    def array(self, hook: str, found: Any, shape: tuple[int, ...], what: str) -> Array:
        """The hook's result, if it has the shape and is finite."""
        fits = isinstance(found, np.ndarray | list | tuple) and np.shape(found) == shape
        if not fits or np.asarray(found).dtype.kind not in "biuf":
            raise self.wrong(hook, f"give {what}, as an array of the shape {shape}", found)
        if not np.isfinite(found).all():
            raise PluginError(f"{self.spec}.{hook} must give {what}, not NaN or infinity.")
        return np.asarray(found)

    def mapping(self, hook: str, found: Any, what: str) -> Mapping[str, Any]:
        if found is None:
            return {}
        if not (isinstance(found, Mapping) and all(isinstance(key, str) for key in found)):
            raise self.wrong(hook, f"return a dict of {what} by name", found)
        return found

    def require_free_column(self, hook: str, name: str) -> None:
        if is_own_column(name):
            raise PluginError(f"{self.spec}.{hook} cannot log {name!r}: her has that column.")

    def state_dict(self) -> State:
        try:
            return encode(self.mapping("state_dict", self.call("state_dict"), "values"))
        except UnsavableError as error:
            raise PluginError(
                f"The state of {self.spec} cannot be saved: {error}. Keep numbers, text, arrays "
                "and lists or dicts of them, or define state_dict and load_state_dict."
            ) from None

    def load_state_dict(self, state: State) -> None:
        if state:
            self.call("load_state_dict", decode(state, self.run.device))


class Instances:
    """One instance of each of a run's plugins: a worker's, or those of the networks."""

    def __init__(self, specs: Sequence[PluginSpec], run: RunView) -> None:
        self.run = run
        self.all = [Instance(spec, run) for spec in specs]
        self.having = {
            hook: [instance for instance in self.all if instance.spec.has(hook)] for hook in HOOKS
        }
        self.answering = {hook: next(iter(self.having[hook]), None) for hook in _WITH_ONE_ANSWER}

    def state_dict(self) -> State:
        states = {str(instance.spec): instance.state_dict() for instance in self.all}
        return {name: state for name, state in states.items() if state}

    def load_state_dict(self, state: State) -> None:
        for instance in self.all:
            instance.load_state_dict(state.get(str(instance.spec), {}))


def refuse_rivals(specs: Sequence[PluginSpec]) -> None:
    for hook in _WITH_ONE_ANSWER:
        rivals = [spec for spec in specs if spec.has(hook)]
        if len(rivals) > 1:
            raise InputError(
                f"{rivals[0]} and {rivals[1]} both define `{hook}`, and only one may. Drop one."
            )


def merged(claims: Sequence[tuple[Instance, Mapping[str, Any]]], what: str) -> dict[str, Any]:
    """Named things from several plugins. No two may take one name."""
    owners: dict[str, Instance] = {}
    for instance, things in claims:
        for name in things:
            first = owners.setdefault(name, instance)
            if first is not instance:
                raise PluginError(
                    f"{first.spec} and {instance.spec} both have the {what} {name!r}."
                )
    return {name: thing for _, things in claims for name, thing in things.items()}


def columns_from(instances: Sequence[tuple[Instance, Any]], hook: str) -> dict[str, float]:
    """What is not finite is left out, so that a mean of nothing leaves an empty cell."""
    claims = []
    for instance, found in instances:
        with instance.blamed(hook):
            values = instance.mapping(hook, found, "numbers")
            numbers = {name: float(value) for name, value in values.items()}
        for name in numbers:
            instance.require_free_column(hook, name)
        finite = {name: value for name, value in numbers.items() if np.isfinite(value)}
        claims.append((instance, finite))
    return merged(claims, "column")


@contextmanager
def seeded_globals(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Seeds the global generators for a while, and leaves the caller's as they were."""
    (seed,) = draw_seeds(rng, 1)
    pythons = random.getstate()
    numpys = np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    try:
        with seeded_torch(seed, device):
            yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)  # noqa: NPY002


def _global_random_state(*, with_torch: bool) -> object:
    numpys: Any = np.random.get_state()  # noqa: NPY002
    torchs = with_torch and torch.get_rng_state().numpy().tobytes()
    return random.getstate(), numpys[1].tobytes(), numpys[2:], torchs


def place_of(error: Exception) -> str:
    """The last line of the user's own code that the error passed through."""
    ours = str(Path(__file__).parents[1])
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(ours) and "/lib/python" not in frame.filename:
            return f" ({Path(frame.filename).name}, line {frame.lineno})"
    return ""


def _described(value: Any) -> str:
    if hasattr(value, "shape"):
        return f"a {type(value).__name__} of the shape {tuple(value.shape)}"
    return "None" if value is None else f"a {type(value).__name__}"
