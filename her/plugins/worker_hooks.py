"""A worker's stages: what its plugins answer, checked, or else what plain HER does."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.random import Generator

from her.base.arrays import Array
from her.envs.building.make import Env, is_batch
from her.envs.building.vector import Batched, batched_in
from her.envs.episodes import Episode
from her.plugins.instances import Instance, Instances, PluginError, columns_from, merged
from her.plugins.plugin import Steer
from her.plugins.views import WorkerView
from her.replay.buffer import ReplayBuffer, Steps
from her.replay.relabel import Transitions
from her.replay.strategies import future

_ARRAYS = ("states", "actions", "rewards", "discounts", "next_states")


class WorkerHooks(Instances):
    def attach(self, worker: WorkerView) -> None:
        self._layout = worker.buffer.layout
        for one in self.all:
            vars(one.plugin)["_worker"] = worker

    def wrap(self, env: Env) -> Env:
        for one in self.having["wrap"]:
            if batched := batched_in(env):
                if not is_batch(envs := one.call("wrap", batched.envs)):
                    raise one.wrong("wrap", "return a VectorEnv, as it is given one", envs)
                env = Batched(envs)
            elif not isinstance(env := one.call("wrap", env), gymnasium.Env):
                raise one.wrong("wrap", "return an environment", env)
        return env

    def choose_goal(self, state: Array, rng: Generator) -> Array | None:
        one = self.answering("choose_goal")
        if one is None or (goal := one.call("choose_goal", state.copy(), rng)) is None:
            return None
        return one.array("choose_goal", goal, (self._layout.goal_size,), "a goal").copy()

    def steer(self, rng: Generator) -> list[Steer]:
        answers = [(one, one.call("steer", rng)) for one in self.having["steer"]]
        return [_checked_steer(one, steer) for one, steer in answers if steer is not None]

    def store(self, episodes: Sequence[Episode], rng: Generator) -> dict[str, Array]:
        """The arrays to store with the episodes, joined. They are 0 where an episode has none."""
        joined, ends = dict[str, Array](), np.cumsum([*map(len, episodes)])
        for episode, end in zip(episodes if self.having["store"] else (), ends, strict=False):
            claims = [(one, _notes_of(one, episode, rng)) for one in self.having["store"]]
            for name, rows in merged(claims, "per-step data").items():
                if name not in joined:
                    joined[name] = np.zeros((ends[-1], *rows.shape[1:]), np.float32)
                joined[name][end - len(rows) : end] = rows
        return joined

    def draw(self, buffer: ReplayBuffer, count: int, rng: Generator) -> Steps:
        if (one := self.answering("draw")) is None:
            return buffer.draw(count, rng)
        if not isinstance(steps := one.call("draw", buffer, count, rng), Steps):
            raise one.wrong("draw", "return Steps, as buffer.draw does", steps)
        one.array("draw", steps.t, (count,), f"{count} steps")
        if steps.weights is not None:
            one.array("draw", steps.weights, (count,), "a weight for each step")
        return steps

    def relabel(self, steps: Steps, rng: Generator) -> Array:
        if (one := self.answering("relabel")) is None or not len(steps):
            return future(steps, rng)
        shape = (len(steps), self._layout.goal_size)
        return one.array(
            "relabel", one.call("relabel", steps, rng), shape, "a finite goal for each step"
        )

    def reshape(self, step: Transitions) -> None:
        for one in self.having["reshape"]:
            _change(one, "reshape", step)

    def cut_return(self, step: Transitions) -> Array:
        cut = np.zeros(len(step.rewards), bool)
        for one in self.having["cut_return"]:
            answer = one.call("cut_return", step)
            cut |= one.array("cut_return", answer, cut.shape, "a bool for each step").astype(bool)
        return cut

    def transform(self, transitions: Transitions, rng: Generator) -> None:
        for one in self.having["transform"]:
            if transitions.one_step_states is None:
                _change(one, "transform", transitions, rng)
            else:
                _transform_with_one_step(one, transitions, rng)

    def see_errors(self, steps: Steps, td_errors: Array) -> None:
        for one in self.having["see_errors"]:
            one.call("see_errors", steps, td_errors.copy())

    def columns(self) -> dict[str, float]:
        return columns_from(
            [(one, one.call("columns")) for one in self.having["columns"]], "columns"
        )


def _notes_of(one: Instance, episode: Episode, rng: Generator) -> dict[str, Array]:
    notes = one.mapping("store", one.call("store", episode, rng), "arrays")
    return {
        name: one.array(
            "store", rows, (len(episode), *np.shape(rows)[1:]), f"{name!r} for each step"
        )
        for name, rows in notes.items()
    }


def _checked_steer(one: Instance, steer: Any) -> Steer:
    if not callable(steer):
        raise one.wrong("steer", "return a function of (t, state, action), or None", steer)

    def checked(t: int, state: Array, action: Array) -> Array:
        with one.blamed("steer"):
            return one.array("steer", steer(t, state, action), action.shape, "an action")

    return checked


def _transform_with_one_step(one: Instance, transitions: Transitions, rng: Generator) -> None:
    """A transform that was written for two arrays of states would leave the third behind."""
    _, following, one_step = (states.copy() for states in transitions.all_states)
    _change(one, "transform", transitions, rng)
    has_changed = not np.array_equal(transitions.next_states, following)
    if has_changed and np.array_equal(transitions.one_step_states, one_step):  # type: ignore[arg-type]
        raise PluginError(
            f"{one.spec}.transform changes next_states, and a loss reads one_step_states. Change "
            "those alike, as a loop over transitions.all_states does."
        )


def _change(one: Instance, hook: str, transitions: Transitions, *more: Any) -> None:
    before = {name: getattr(transitions, name) for name in _ARRAYS}
    if (result := one.call(hook, transitions, *more)) is not None and result is not transitions:
        raise one.wrong(hook, "change its argument in place and return None", result)
    for name, old in before.items():
        new = one.array(hook, getattr(transitions, name), old.shape, name)
        setattr(transitions, name, new.astype(old.dtype, copy=False))
    if not ((transitions.discounts >= 0) & (transitions.discounts <= 1)).all():
        raise one.wrong(hook, "keep the discounts from 0 to 1", transitions.discounts)
    for name, rows in transitions.extras.items():
        shape = (len(transitions.rewards), *np.shape(rows)[1:])
        rows = one.array(hook, rows, shape, f"extras[{name!r}]")
        transitions.extras[name] = rows.astype(np.float32) if rows.dtype.kind == "f" else rows
