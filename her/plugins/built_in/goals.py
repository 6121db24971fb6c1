"""The additions that choose hindsight goals, and that show goals to the networks."""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from her.agent.inputs import Inputs
from her.base.arrays import Array, State
from her.base.errors import InputError
from her.base.imports import find
from her.config.settings import Config
from her.envs.scales import IGNORED, UNNOTICED
from her.envs.spaces.layout import GOALS
from her.envs.task import Task
from her.plugins.built_in.addition import Addition, Profile
from her.plugins.views import RunView
from her.replay.buffer import Steps
from her.replay.sampling import STRATEGIES, Transitions, future

_NOISY_SHARE = 0.6
_GOALS_FOR_A_SPREAD = 256
_FEWEST_LOGGED_STEPS = 20_000
# Finer noise, as on a goal that must match exactly, would turn hits into misses that look the same.
_FINEST_VISIBLE = 1 / 30  # in spreads of the desired goals


class DesiredGoals(Addition):
    """Mixes goals that the task has set into the hindsight goals (Pitis et al. 2020).

    Future goals lie wherever the agent happened to go. These show it the goals that it will be set.
    """

    flag = "desired_share"

    @classmethod
    def is_on(cls, config: Config) -> bool:
        return super().is_on(config) and not GoalNoise.is_on(config)  # which then does both

    @classmethod
    def derive(cls, profile: Profile) -> float:
        return 0.3 if profile.lookahead >= 0.5 and _may_relabel(profile) else 0.0

    def relabel(self, steps: Steps, rng: np.random.Generator) -> Array:
        return _with_desired_goals(future(steps, rng), steps, self.run.config.desired_share, rng)


class GoalNoise(Addition):
    """Scatters the hindsight goals, so that each move is replayed as a hit and as near misses.

    Without it, the critic never sees a push that only just fails, and cannot tell where to aim.
    """

    flag = "goal_noise"
    needs_tolerance = True

    @classmethod
    def derive(cls, profile: Profile) -> float:
        return 1.5 if profile.learns_to_move_an_object and _may_relabel(profile) else 0.0

    def relabel(self, steps: Steps, rng: np.random.Generator) -> Array:
        goals = future(steps, rng)
        rows = np.flatnonzero(rng.random(len(steps)) < _NOISY_SHARE)
        goals[rows] += self._deviations(steps, rng) * rng.standard_normal(goals[rows].shape)
        return _with_desired_goals(goals, steps, self.run.config.desired_share, rng)

    def _deviations(self, steps: Steps, rng: np.random.Generator) -> Array:
        """No entry gets more noise than the task's own goals have spread."""
        others = steps.draw_others(_GOALS_FOR_A_SPREAD, rng)
        spreads = others.desired_at(others.t).std(axis=0)
        tolerances = np.array(self.run.scales.tolerances)
        is_noticed = (tolerances > _FINEST_VISIBLE * spreads) & (tolerances < UNNOTICED)
        return np.where(is_noticed, np.minimum(self.run.config.goal_noise * tolerances, spreads), 0)


def _may_relabel(profile: Profile) -> bool:
    """It may read the dataset, so ask it last."""
    config = profile.config
    if config.replay_strategy != "future" or "relabel" in profile.users_methods:
        return False
    if not config.dataset:
        return True
    # Mere cloning would copy logged actions for goals that they have nothing to do with. And in a
    # small dataset, the actor would learn to tell the action from the state, and ignore the goal.
    return profile.stitches_logs and profile.logged_steps() >= _FEWEST_LOGGED_STEPS


def _with_desired_goals(
    goals: Array, steps: Steps, share: float, rng: np.random.Generator
) -> Array:
    rows = np.flatnonzero(rng.random(len(steps)) < share)
    others = steps.draw_others(len(rows), rng)
    goals[rows] = others.desired_at(others.t)
    return goals


class GoalOffset(Addition):
    """Shows the networks how far the goal is, so that they need not learn to subtract.

    With `--offset-only`, what is learnt in one place carries over to others.
    """

    flag = "goal_offset"

    @classmethod
    def fitted(cls, config: Config, task: Task) -> Config:
        """A network that cannot work out the offset needs the desired goal itself."""
        layout = task.layout
        seen_by_both = layout.columns_of(config.actor_keys) & layout.columns_of(config.critic_keys)
        if layout.has_goal_image or not layout.columns_of(GOALS) <= seen_by_both:
            return replace(config, offset_only=False)
        return config

    def inputs(self, inputs: Inputs) -> Inputs:
        layout = self.run.layout
        state = range(layout.state_size)
        offsets = list(zip(state[layout.desired], state[layout.achieved], strict=True))
        columns = inputs.columns
        if self.run.config.offset_only:
            columns = tuple(column for column in columns if column not in state[layout.desired])
            tolerances = self.run.scales.tolerances
            if tolerances:
                offsets = list(compress(offsets, (width < IGNORED for width in tolerances)))
        return replace(inputs, columns=columns, differences=(*inputs.differences, *offsets))

    def transform(self, batch: Transitions, rng: np.random.Generator) -> None:
        """Give an entry that the reward ignores the real goal's value, wherever the reward allows.

        Hindsight would fill it, as a parked car's speed, with values that no real goal has.
        """
        is_unnoticed = np.array(self.run.scales.tolerances) == UNNOTICED
        if not (self.run.config.offset_only and is_unnoticed.any()):
            return
        desired = self.run.layout.desired
        steps = batch.steps
        goals = batch.states[:, desired]
        mended = np.where(is_unnoticed, steps.desired_at(steps.t), goals)
        at_goal = self.worker.rewards(goals, goals, steps.infos)
        is_allowed = self.worker.rewards(goals, mended, steps.infos) == at_goal
        for states in batch.all_states:
            states[is_allowed, desired] = mended[is_allowed]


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
        return self._run.values(states, steps=steps)


class Strategy(Addition):
    """Takes hindsight goals from `--replay-strategy`: a function, or a class with state."""

    flag = "replay_strategy"

    @classmethod
    def is_on(cls, config: Config) -> bool:
        return config.replay_strategy != "future" or bool(config.strategy_kwargs)

    @classmethod
    def check(cls, config: Config) -> None:
        _find_strategy(config.replay_strategy, config.strategy_kwargs)

    @functools.cached_property
    def _strategy(self) -> Any:
        """It is made on first use, and so only for workers."""
        options = self.run.config.strategy_kwargs
        found = _find_strategy(self.run.config.replay_strategy, options)
        if isinstance(found, type):
            return found(Context(self.run), **options)
        return functools.partial(found, **options)

    def relabel(self, steps: Steps, rng: np.random.Generator) -> Array:
        return np.asarray(self._strategy(steps, rng))

    def columns(self) -> dict[str, float]:
        metrics = self._strategy.columns() if hasattr(self._strategy, "columns") else {}
        return {f"strategy_{name}": value for name, value in metrics.items()}

    def state_dict(self) -> State:
        has_state = "_strategy" in vars(self) and hasattr(self._strategy, "state_dict")
        return {"own": self._strategy.state_dict()} if has_state else {}

    def load_state_dict(self, state: State) -> None:
        self._strategy.load_state_dict(state["own"])


def _find_strategy(name: str, options: Mapping[str, Any]) -> Any:
    """The function or class of this name, if it takes the options."""
    found = find(name) if ":" in name else STRATEGIES[name]
    if not callable(found):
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
