"""A worker's relabelling strategy, built in or from the user's module. See docs/strategies.md."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from her.base.arrays import Array, State
from her.base.errors import InputError, did_you_mean
from her.base.imports import import_user_module
from her.config.settings import Config
from her.replay.buffer import Steps
from her.replay.strategies import STRATEGIES


@dataclass(frozen=True)
class Context:
    """What a strategy may read of the run."""

    _count_steps: Callable[[], int]
    _value_states: Callable[[Array], Array]

    @property
    def env_steps(self) -> int:
        return self._count_steps()

    def values(self, steps: Steps, goals: Array) -> Array:
        """The critic's value of the actor's action, in each step's state with each of the goals."""
        states = steps.states_at(steps.t)
        states[:, steps.buffer.layout.desired] = goals
        return self._value_states(states)


def find_strategy(config: Config) -> Any:
    """The function or class that the config names, if it takes the options that it gives."""
    module, _, name = config.replay_strategy.rpartition(":")
    known = vars(import_user_module(module)) if module else STRATEGIES
    if not callable(found := known.get(name)):
        raise InputError(f"{module} has no function or class {name!r}.{did_you_mean(name, known)}")
    given = ["context"] if inspect.isclass(found) else ["steps", "rng"]
    try:
        inspect.signature(found).bind(*given, **config.strategy_kwargs)
    except TypeError as error:
        raise InputError(
            f"{name} must take {' and '.join(given)}, and then --strategy-kwargs: {error}."
        ) from error
    if hasattr(found, "state_dict") != hasattr(found, "load_state_dict"):
        raise InputError(f"To resume, {name} needs both state_dict and load_state_dict.")
    return found


class WorkerStrategy:
    def __init__(self, config: Config, context: Context) -> None:
        self._name, options = config.replay_strategy, config.strategy_kwargs
        found = find_strategy(config)
        is_class = inspect.isclass(found)
        self._own: Any = (
            found(context, **options) if is_class else functools.partial(found, **options)
        )

    def __call__(self, steps: Steps, rng: np.random.Generator) -> Array:
        shape = (len(steps), steps.buffer.layout.goal_size)
        goals = np.asarray(self._own(steps, rng)) if len(steps) else np.empty(shape)
        if goals.shape != shape or not np.isfinite(goals).all():
            raise InputError(
                f"{self._name} must return a finite goal for each step, in the shape {shape}. "
                f"It returned {'NaN or infinity' if goals.shape == shape else goals.shape}."
            )
        return goals

    @property
    def has_columns(self) -> bool:
        return hasattr(self._own, "columns")

    def columns(self) -> dict[str, float]:
        return {f"strategy_{name}": float(value) for name, value in self._own.columns().items()}

    def state_dict(self) -> State:
        return {"own": self._own.state_dict()} if hasattr(self._own, "state_dict") else {}

    def load_state_dict(self, state: State) -> None:
        if "own" in state:
            self._own.load_state_dict(state["own"])
