"""A worker's stages: what its plugins answer, checked, or else what plain HER does."""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.random import Generator
from torch import nn

from her.base.arrays import Array
from her.envs.building.make import Env, is_batch
from her.envs.building.vector import Batched, batched_in
from her.envs.episodes import Episode
from her.plugins.instances import Instance, Instances, PluginError, columns_from, merged
from her.plugins.network_hooks import NetworkHooks
from her.plugins.plugin import Steer
from her.plugins.state import mark_constants
from her.plugins.views import WorkerView
from her.replay.buffer import ReplayBuffer, Steps
from her.replay.sampling import Transitions, future

_ARRAYS = ("states", "actions", "rewards", "discounts", "next_states")


class WorkerHooks(Instances):
    def __init__(self, shared: NetworkHooks, networks: nn.Module, worker: WorkerView) -> None:
        """Each instance starts with what the networks' instance has set in building them."""
        super().__init__([instance.spec for instance in shared.all], shared.run)
        for own, original, names in zip(self.all, shared.all, shared.set_in_building, strict=True):
            own.copy_from(original, names, networks)
            mark_constants(own.plugin)
            vars(own.plugin)["_worker"] = worker

    def wrap(self, env: Env) -> Env:
        for instance in self.having["wrap"]:
            batched = batched_in(env)
            if batched:
                envs = instance.call("wrap", batched.envs)
                if not is_batch(envs):
                    raise instance.wrong("wrap", "return a VectorEnv, as it is given one", envs)
                env = Batched(envs)
            else:
                env = instance.call("wrap", env)
                if not isinstance(env, gymnasium.Env):
                    raise instance.wrong("wrap", "return an environment", env)
        return env

    def choose_goal(self, state: Array, rng: Generator) -> Array | None:
        instance = self.answering["choose_goal"]
        goal = instance.call("choose_goal", state.copy(), rng) if instance else None
        if instance is None or goal is None:
            return None
        return instance.array("choose_goal", goal, (self.run.layout.goal_size,), "a goal").copy()

    def steer(self, rng: Generator) -> list[Steer]:
        answers = [(instance, instance.call("steer", rng)) for instance in self.having["steer"]]
        return [_checked_steer(instance, steer) for instance, steer in answers if steer is not None]

    def store(self, episodes: Sequence[Episode], rng: Generator) -> dict[str, Array]:
        """The arrays to store with the episodes, joined. They are 0 where an episode has none."""
        if not self.having["store"]:
            return {}
        joined: dict[str, Array] = {}
        ends = np.cumsum([*map(len, episodes)])
        for episode, end in zip(episodes, ends, strict=True):
            claims = [
                (instance, _step_data_of(instance, episode, rng))
                for instance in self.having["store"]
            ]
            for name, rows in merged(claims, "per-step data").items():
                if name not in joined:
                    joined[name] = np.zeros((ends[-1], *rows.shape[1:]), np.float32)
                joined[name][end - len(rows) : end] = rows
        return joined

    def draw(self, buffer: ReplayBuffer, count: int, rng: Generator) -> Steps:
        instance = self.answering["draw"]
        if instance is None:
            return buffer.draw(count, rng)
        steps = instance.call("draw", buffer, count, rng)
        if not isinstance(steps, Steps):
            raise instance.wrong("draw", "return Steps, as buffer.draw does", steps)
        instance.array("draw", steps.t, (count,), f"{count} steps")
        if steps.weights is not None:
            instance.array("draw", steps.weights, (count,), "a weight for each step")
        return steps

    def relabel(self, steps: Steps, rng: Generator) -> Array:
        instance = self.answering["relabel"]
        if instance is None or not len(steps):
            return future(steps, rng)
        shape = (len(steps), self.run.layout.goal_size)
        goals = instance.call("relabel", steps, rng)
        return instance.array("relabel", goals, shape, "a finite goal for each step")

    def reshape(self, step: Transitions) -> None:
        for instance in self.having["reshape"]:
            _change(instance, "reshape", step)

    def cut_return(self, step: Transitions) -> Array:
        cut = np.zeros(len(step.rewards), bool)
        for instance in self.having["cut_return"]:
            answer = instance.call("cut_return", step)
            cut |= instance.array("cut_return", answer, cut.shape, "a bool for each step").astype(
                bool
            )
        return cut

    def transform(self, transitions: Transitions, rng: Generator) -> None:
        for instance in self.having["transform"]:
            if instance.spec.is_built_in:
                _change(instance, "transform", transitions, rng)
            else:
                _transform_all_alike(instance, transitions, rng)

    def see_errors(self, steps: Steps, td_errors: Array) -> None:
        for instance in self.having["see_errors"]:
            instance.call("see_errors", steps, td_errors.copy())

    def columns(self) -> dict[str, float]:
        return columns_from(
            [(instance, instance.call("columns")) for instance in self.having["columns"]], "columns"
        )


def _step_data_of(instance: Instance, episode: Episode, rng: Generator) -> dict[str, Array]:
    arrays = instance.mapping("store", instance.call("store", episode, rng), "arrays")
    return {
        name: instance.array(
            "store", rows, (len(episode), *np.shape(rows)[1:]), f"{name!r} for each step"
        )
        for name, rows in arrays.items()
    }


def _checked_steer(instance: Instance, steer: Any) -> Steer:
    if not callable(steer):
        raise instance.wrong("steer", "return a function of (t, state, action), or None", steer)

    def checked(t: int, state: Array, action: Array) -> Array:
        with instance.blamed("steer"):
            return instance.array("steer", steer(t, state, action), action.shape, "an action")

    return checked


def _transform_all_alike(instance: Instance, transitions: Transitions, rng: Generator) -> None:
    """A transform that was written for two arrays of states would leave any others behind."""
    before = [(own.copy(), other.copy()) for *_, own, other in _companions(transitions)]
    _change(instance, "transform", transitions, rng)
    for (old_own, old_other), companion in zip(before, _companions(transitions), strict=True):
        name, other_name, own, other = companion
        if not np.array_equal(own, old_own) and np.array_equal(other, old_other):
            every = "all_actions" if name == "actions" else "all_states"
            raise PluginError(
                f"{instance.spec}.transform changes {name}, and a loss reads {other_name}. "
                f"Change those alike, as a loop over transitions.{every} does."
            )


def _companions(transitions: Transitions) -> Iterator[tuple[str, str, Array, Array]]:
    """The names and the values of each pair of arrays that must change together."""
    following = transitions.next_states
    if transitions.one_step_states is not None:
        yield "next_states", "one_step_states", following, transitions.one_step_states
    if transitions.next_past:
        goal_free = slice(transitions.steps.buffer.layout.desired.start)
        earlier = transitions.next_past.states[..., goal_free]
        yield "next_states", "the history's states", following[:, goal_free], earlier
        yield "actions", "the history's actions", transitions.actions, transitions.next_past.actions
    if transitions.later_actions is not None and transitions.later_actions.size:
        yield "actions", "later_actions", transitions.actions, transitions.later_actions


def _change(instance: Instance, hook: str, transitions: Transitions, *more: Any) -> None:
    before = {name: getattr(transitions, name) for name in _ARRAYS}
    result = instance.call(hook, transitions, *more)
    if result is not None and result is not transitions:
        raise instance.wrong(hook, "change its argument in place and return None", result)
    for name, old in before.items():
        new = instance.array(hook, getattr(transitions, name), old.shape, name)
        setattr(transitions, name, new.astype(old.dtype, copy=False))
    if not ((transitions.discounts >= 0) & (transitions.discounts <= 1)).all():
        raise instance.wrong(hook, "keep the discounts from 0 to 1", transitions.discounts)
    for name, rows in transitions.extras.items():
        shape = (len(transitions.rewards), *np.shape(rows)[1:])
        rows = instance.array(hook, rows, shape, f"extras[{name!r}]")
        transitions.extras[name] = rows.astype(np.float32) if rows.dtype.kind == "f" else rows
