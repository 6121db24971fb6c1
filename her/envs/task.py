"""All that training knows about a task."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from her.base.arrays import Array
from her.envs.fetch_stepping import stepped_directly
from her.envs.goal_functions import CallStyle, GoalFunction
from her.envs.layout import Layout
from her.envs.make import Env, make_env, wrapped
from her.envs.scales import Scales
from her.envs.sharing import Borrowed

if TYPE_CHECKING:
    from her.envs.reward_audit import RewardFacts


def build_env(name: str, kwargs: dict[str, Any], wrappers: tuple[str, ...] = ()) -> Env:
    # The start-up check does the work of Gymnasium's, which would warn once for each instance.
    env = make_env(name, **{"disable_env_checker": True, **kwargs})
    return wrapped(stepped_directly(env), wrappers)


@dataclass(frozen=True)
class Task:
    """What the start-up check found. It is plain data, so that all ranks can share one finding."""

    name: str
    kwargs: dict[str, Any]
    layout: Layout
    horizon: int
    success_key: str | None  # None: a step succeeds if it earns what the goal itself would
    wrappers: tuple[str, ...] = ()
    reward_style: CallStyle | None = None  # None: not found yet
    termination_style: CallStyle | None = None  # None: no goal makes `compute_terminated` true
    info_bytes: int = 0  # memory for one step's `info`; 0 if no goal function reads it
    observes_achieved_goal: bool = True
    instances: Literal["side by side", "in turn", "one"] = "side by side"
    reward_facts: "RewardFacts | None" = None
    scales: Scales = Scales()  # noqa: RUF009 (it is frozen)

    @property
    def reads_info(self) -> bool:
        return self.info_bytes > 0

    def cut_to(self, horizon: int | None) -> "Task":
        """The same task, with episodes no longer than this."""
        return replace(self, horizon=min(self.horizon, horizon or self.horizon))

    def build(self) -> Env:
        if self.instances != "one":
            return build_env(self.name, self.kwargs, self.wrappers)
        recipe = self.name, self.kwargs
        return wrapped(Borrowed(recipe, partial(build_env, *recipe)), self.wrappers)

    def build_some(self, count: int) -> list[Env]:
        """Up to so many, to play in lock-step."""
        return [self.build() for _ in range(count if self.instances == "side by side" else 1)]

    def rewards(self, env: Env, achieved: Array, desired: Array, infos: Array | None) -> Array:
        assert self.reward_style
        function = GoalFunction(env, self.layout, "compute_reward", self.reward_style)
        return function(achieved, desired, infos)

    def terminations(self, env: Env, achieved: Array, desired: Array, infos: Array | None) -> Array:
        if self.termination_style is None:
            return np.zeros(len(achieved), dtype=bool)
        function = GoalFunction(env, self.layout, "compute_terminated", self.termination_style)
        return function(achieved, desired, infos).astype(bool)
