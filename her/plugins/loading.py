"""Finds the algorithm and the user's plugins, and refuses those that are written wrongly."""

import difflib
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from her.agent.algorithm import Algorithm, marked_losses
from her.agent.algorithms import STOCK_ALGORITHMS
from her.base.errors import InputError, did_you_mean
from her.base.imports import Reference, find
from her.config.settings import Fields
from her.plugins.plugin import Plugin

HOOKS = tuple(
    name
    for name, member in vars(Plugin).items()
    if inspect.isfunction(member) and not name.endswith(("state_dict", "__"))
)


class PluginSpec(NamedTuple):
    """How to make the instances of a plugin, or that of an algorithm."""

    kind: type[Any]
    options: Mapping[str, Any]
    source: str  # what asked for it: module:Name, or a built-in's flag

    @property
    def is_built_in(self) -> bool:
        return self.source.startswith("--")

    @property
    def has_own_code(self) -> bool:
        """For an algorithm, whether it does anything that its stock parent does not."""
        own = (kind for kind in self.kind.__mro__ if not kind.__module__.startswith("her.agent."))
        members = [
            member
            for kind in own
            for name, member in vars(kind).items()
            if not name.startswith("__")
        ]
        # None drops a loss, and a property is a descriptor that cannot be called.
        return any(
            member is None or callable(member) or hasattr(member, "__get__") for member in members
        )

    def __str__(self) -> str:
        return self.source if self.is_built_in else self.kind.__name__

    def has(self, hook: str) -> bool:
        member = getattr(self.kind, hook)  # an option may have a hook's name
        return callable(member) and member is not getattr(Plugin, hook)


def user_specs(config: Fields[Any, Any]) -> list[PluginSpec]:
    """The plugins that the algorithm brings along, and then those of --plugins."""
    references = (*map(Reference.to, algorithm_spec(config).kind.plugins), *config.plugins)
    specs = [spec_for(reference, config.plugin_kwargs) for reference in references]
    names = [str(spec) for spec in specs]
    doubled = [name for name in names if names.count(name) > 1]
    if doubled:
        raise InputError(f"--plugins has {doubled[0]} twice. Subclass it for a second one.")
    unknown = [name for name in config.plugin_kwargs if name not in names]
    if unknown:
        raise InputError(
            f"--plugin-kwargs has options for {unknown[0]!r}, which is not among --plugins. "
            f"""It goes by class name, as in '{{"Name": {{"width": 2}}}}'."""
            + did_you_mean(unknown[0], names)
        )
    return specs


def algorithm_spec(config: Fields[Any, Any]) -> PluginSpec:
    name = config.algorithm
    if name == "auto":  # until the task is known. No stock algorithm brings plugins along.
        return PluginSpec(STOCK_ALGORITHMS["ddpg"], {}, "--algorithm ddpg")
    if name in STOCK_ALGORITHMS:
        spec = PluginSpec(STOCK_ALGORITHMS[name], config.algorithm_kwargs, f"--algorithm {name}")
    else:
        spec = PluginSpec(_subclass(name, Algorithm), config.algorithm_kwargs, name)
    return _checked(spec, Algorithm)


def spec_for(reference: str, options_by_class: Mapping[str, Any]) -> PluginSpec:
    kind = _subclass(reference, Plugin)
    spec = PluginSpec(kind, options_by_class.get(kind.__name__, {}), reference)
    if not isinstance(spec.options, dict):
        raise InputError(f"In --plugin-kwargs, the options of {spec} must be a JSON object.")
    if spec.has("state_dict") != spec.has("load_state_dict"):
        raise InputError(f"To resume, {spec} needs both state_dict and load_state_dict.")
    return _checked(spec, Plugin)


def _subclass(reference: str, base: type) -> type:
    kind = find(reference)
    if not (inspect.isclass(kind) and issubclass(kind, base)):
        raise InputError(f"{reference} must be a subclass of her.{base.__name__}.")
    return kind


def _checked(spec: PluginSpec, base: type) -> PluginSpec:
    _check_options(spec, base)
    _check_methods(spec, base)
    return spec


def _check_options(spec: PluginSpec, base: type) -> None:
    signature = inspect.signature(spec.kind)
    try:
        signature.bind(**spec.options)
    except TypeError as error:
        known = list(signature.parameters)
        hints = (did_you_mean(name, known) for name in spec.options if name not in known)
        raise InputError(
            f"{spec} does not take these --{base.__name__.lower()}-kwargs: {error}. "
            f"Its options are: {', '.join(known) or 'none'}.{next(hints, '')}"
        ) from None


def _check_methods(spec: PluginSpec, base: type) -> None:
    losses = marked_losses(spec.kind)
    methods = _methods_of(spec.kind)
    hooks = {
        name: [*inspect.signature(hook).parameters] for name, hook in _methods_of(base).items()
    }
    expected = hooks | {name: ["self", "networks", "batch"] for name in losses}
    unused = [name for name in hooks if methods.get(name) is getattr(base, name)]
    for name, method in methods.items():
        near = difflib.get_close_matches(name, unused, n=1, cutoff=0.8)
        if name in expected:
            if not _takes(method, expected[name]):
                raise InputError(f"{spec}.{name} must take ({', '.join(expected[name])}).")
        elif name in ("actor_loss", "critic_loss") or (name.endswith("_loss") and not losses):
            raise InputError(f"{spec}.{name} is not used. Mark a loss with @her.loss(trains=...).")
        elif near and _takes(method, hooks[near[0]]):
            raise InputError(
                f"{spec}.{name} is not a hook. Did you mean {near[0]}? "
                "If it is a helper, start its name with an underscore."
            )


def _methods_of(kind: type) -> dict[str, Any]:
    members = inspect.getmembers_static(kind, inspect.isfunction)
    return {name: method for name, method in members if not name.startswith("_")}


def _takes(method: Any, arguments: list[str]) -> bool:
    try:
        inspect.signature(method).bind(*arguments)
    except TypeError:
        return False
    return True
