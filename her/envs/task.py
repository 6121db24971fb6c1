"""All that training knows about a task."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import gymnasium

from her.base.errors import InputError
from her.envs.building.fetch_stepping import stepped_directly
from her.envs.building.make import Env, make_task, wrapped
from her.envs.building.sharing import Borrowed
from her.envs.endings import Endings
from her.envs.scales import Scales, checked_tolerance
from her.envs.spaces.layout import Layout
from her.envs.spaces.reading import layout_of

Instances = Literal["side by side", "in turn", "one"]
DEFAULT_HORIZON, LONGEST_HORIZON = 1_000, 100_000
SET_HORIZON = """--env-kwargs '{"max_episode_steps": N}'"""


def build_env(name: str, kwargs: dict[str, Any], wrappers: tuple[str, ...] = ()) -> Env:
    # The start-up check does the work of Gymnasium's, which would warn once for each instance.
    return wrapped(stepped_directly(make_task(name, kwargs, disable_env_checker=True)), wrappers)


@dataclass(frozen=True)
class Task:
    """It is plain data, so that rank 0 can send it to the others."""

    name: str
    kwargs: dict[str, Any]
    wrappers: tuple[str, ...]
    layout: Layout
    horizon: int
    declares_horizon: bool = True
    tolerance: tuple[float, ...] | None = None  # as the user declared it
    # The rest was stored with an earlier run, or comes from the start-up check.
    scales: Scales = Scales()  # noqa: RUF009 (it is frozen)
    endings: Endings = field(default_factory=Endings)
    instances: Instances = "in turn"
    replays: bool = False  # a seed and the actions decide an episode
    sees_achieved_goal: bool = True
    info_bytes: int = 0  # memory for one step's `info`; 0 if the rewards do not read it
    has_residuals: bool = False  # `step` gives rewards that `compute_reward` does not

    @classmethod
    def declared_by(
        cls,
        env: Env,
        name: str,
        kwargs: dict[str, Any],
        wrappers: tuple[str, ...] = (),
        tolerance: Any = None,
        keys: Collection[str] | None = None,
    ) -> "Task":
        """What the environment says of itself, with no step and no reset."""
        layout, horizon = layout_of(env, name, keys), _time_limit(env)
        if horizon and horizon > LONGEST_HORIZON:
            raise InputError(
                f"{name} has episodes of {horizon:,} steps, and the limit is {LONGEST_HORIZON:,}. "
                f"Cut them with {SET_HORIZON}."
            )
        if tolerance is None and env.has_wrapper_attr("goal_tolerance"):
            tolerance = env.get_wrapper_attr("goal_tolerance")
        if tolerance is not None:
            tolerance = checked_tolerance(tolerance, layout.goal_size)
        return cls(
            name, kwargs, wrappers, layout, horizon or DEFAULT_HORIZON, bool(horizon), tolerance
        )

    def cut_to(self, horizon: int | None) -> "Task":
        """The same task, with episodes no longer than this."""
        return replace(self, horizon=min(self.horizon, horizon or self.horizon))

    def build(self) -> Env:
        if self.instances != "one":
            return build_env(self.name, self.kwargs, self.wrappers)
        arguments = self.name, self.kwargs
        return wrapped(Borrowed(arguments, partial(build_env, *arguments)), self.wrappers)

    def build_some(self, count: int) -> list[Env]:
        """Up to so many, to roll out in lock-step."""
        return [self.build() for _ in range(count if self.instances == "side by side" else 1)]


def _time_limit(env: Env) -> int | None:
    limits = [env.spec.max_episode_steps if env.spec else None]
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(filter(None, limits), default=None)
