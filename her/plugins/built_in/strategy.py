"""Hindsight goals from `--replay-strategy`: one function, or a class with state."""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from her.base.arrays import Array, State
from her.base.errors import InputError
from her.base.imports import find
from her.plugins.plugin import Plugin
from her.plugins.views import RunView
from her.replay import strategies
from her.replay.buffer import Steps


@dataclass(frozen=True)
class Context:
    """What a strategy's class may read of the run."""

    _run: RunView

    @property
    def env_steps(self) -> int:
        return self._run.env_steps

    def values(self, steps: Steps, goals: Array) -> Array:
        """The critic's value of the actor's action, in each step's state with each of the goals."""
        states = steps.states_at(steps.t)
        states[:, self._run.layout.desired] = goals
        return self._run.values(states)


class Strategy(Plugin):
    def __init__(self, found: Any, options: Mapping[str, Any]) -> None:
        self._found, self._options = found, options

    @functools.cached_property
    def _own(self) -> Any:
        """The user's strategy. It is made on first use, and so only for workers."""
        if isinstance(self._found, type):
            return self._found(Context(self.run), **self._options)
        return functools.partial(self._found, **self._options)

    def relabel(self, steps: Steps, rng: np.random.Generator) -> Array:
        return np.asarray(self._own(steps, rng))

    def columns(self) -> dict[str, float]:
        own = self._own.columns() if hasattr(self._own, "columns") else {}
        return {f"strategy_{name}": value for name, value in own.items()}

    def state_dict(self) -> State:
        has_state = "_own" in vars(self) and hasattr(self._own, "state_dict")
        return {"own": self._own.state_dict()} if has_state else {}

    def load_state_dict(self, state: State) -> None:
        self._own.load_state_dict(state["own"])


def find_strategy(name: str, options: Mapping[str, Any]) -> Any:
    """The function or class of this name, if it takes the options."""
    if not callable(found := find(name) if ":" in name else getattr(strategies, name)):
        raise InputError(f"{name} is not a function or a class.")
    given = ["context"] if inspect.isclass(found) else ["steps", "rng"]
    try:
        inspect.signature(found).bind(*given, **options)
    except TypeError as error:
        raise InputError(
            f"{name} must take {' and '.join(given)}, and then --strategy-kwargs: {error}."
        ) from error
    if hasattr(found, "state_dict") != hasattr(found, "load_state_dict"):
        raise InputError(f"To resume, {name} needs both state_dict and load_state_dict.")
    return found
