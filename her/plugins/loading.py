"""Finds the user's plugins, and refuses those that are written or called wrongly."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType
from typing import Any, NamedTuple

from her.base.errors import InputError, did_you_mean
from her.base.imports import find
from her.config.settings import Config
from her.plugins.plugin import Plugin

HOOKS = tuple(
    name
    for name, member in vars(Plugin).items()
    if inspect.isfunction(member) and not name.endswith("state_dict")
)


class Recipe(NamedTuple):
    """How to make a plugin's instances."""

    kind: type[Plugin]
    options: Mapping[str, Any]
    source: str  # what asked for it: module:Name, or a built-in's flag

    @property
    def is_built_in(self) -> bool:
        return self.source.startswith("--")

    def __str__(self) -> str:
        return self.source if self.is_built_in else self.kind.__name__

    def has(self, hook: str) -> bool:
        return getattr(self.kind, hook) is not getattr(Plugin, hook)


def user_recipes(config: Config) -> list[Recipe]:
    recipes = [recipe_for(reference, config.plugin_kwargs) for reference in config.plugins]
    names = [str(recipe) for recipe in recipes]
    if doubled := [name for name in names if names.count(name) > 1]:
        raise InputError(f"--plugins has {doubled[0]} twice. Subclass it for a second one.")
    if unknown := [name for name in config.plugin_kwargs if name not in names]:
        raise InputError(
            f"--plugin-kwargs has options for {unknown[0]!r}, which is not among --plugins. "
            f"""It goes by class name, as in '{{"Name": {{"width": 2}}}}'."""
            + did_you_mean(unknown[0], names)
        )
    return recipes


def recipe_for(reference: str, options_by_class: Mapping[str, Any]) -> Recipe:
    kind = find(reference)
    if not (inspect.isclass(kind) and issubclass(kind, Plugin)):
        raise InputError(f"{reference} is no plugin: it must be a subclass of her.Plugin.")
    recipe = Recipe(kind, options_by_class.get(kind.__name__, {}), reference)
    _check_options(recipe)
    _check_methods(recipe)
    return recipe


def _check_options(recipe: Recipe) -> None:
    if not isinstance(recipe.options, dict):
        raise InputError(f"In --plugin-kwargs, the options of {recipe} must be a JSON object.")
    signature = inspect.signature(recipe.kind)
    try:
        signature.bind(**recipe.options)
    except TypeError as error:
        known = list(signature.parameters)
        hints = (did_you_mean(name, known) for name in recipe.options if name not in known)
        raise InputError(
            f"{recipe} does not take these --plugin-kwargs: {error}. "
            f"Its options are: {', '.join(known) or 'none'}.{next(hints, '')}"
        ) from None


def _check_methods(recipe: Recipe) -> None:
    kinds = [kind for kind in recipe.kind.__mro__ if kind not in Plugin.__mro__]
    members = [member for kind in kinds for member in vars(kind).values()]
    functions = (getattr(one, "fget", None) or inspect.unwrap(one) for one in members)
    mentioned = set(_names_in(one.__code__ for one in functions if inspect.isfunction(one)))
    methods = {
        name: member
        for name, member in inspect.getmembers_static(recipe.kind, inspect.isfunction)
        if member is not vars(Plugin).get(name) and not name.startswith("_")
    }
    if recipe.has("state_dict") != recipe.has("load_state_dict"):
        raise InputError(f"To resume, {recipe} needs both state_dict and load_state_dict.")
    for name, method in methods.items():
        if hasattr(method, "trains"):
            _check_arguments(recipe, method, name, ["self", "networks", "batch"])
        elif name in vars(Plugin):
            expected = inspect.signature(vars(Plugin)[name]).parameters
            _check_arguments(recipe, method, name, list(expected))
        elif name not in mentioned:
            hint = did_you_mean(name, HOOKS) or f" The hooks are: {', '.join(HOOKS)}."
            if "loss" in name:
                hint = " Mark a loss with @her.loss(trains=...)."
            raise InputError(
                f"{recipe}.{name} is no hook, and the class never calls it.{hint} "
                "If it is a helper for other code, start its name with an underscore."
            )


def _check_arguments(recipe: Recipe, method: Any, name: str, expected: list[str]) -> None:
    try:
        inspect.signature(method).bind(*expected)
    except TypeError:
        raise InputError(f"{recipe}.{name} must take ({', '.join(expected)}).") from None


def _names_in(codes: Iterable[CodeType]) -> Iterator[str]:
    for code in codes:
        yield from code.co_names
        yield from _names_in(one for one in code.co_consts if isinstance(one, CodeType))
