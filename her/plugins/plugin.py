"""The base class of every change to the algorithm. The manual has the rules."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from her.base.arrays import Array, State
from her.base.errors import InputError
from her.plugins.state import restore_attributes, saved_attributes

if TYPE_CHECKING:  # loading a policy imports its plugin, and must import no simulator
    from numpy.random import Generator
    from torch import nn

    from her.agent.inputs import Inputs
    from her.agent.networks import Shapes
    from her.envs.building.make import Env
    from her.envs.episodes import Episode
    from her.plugins.views import Controls, RunView, WorkerView
    from her.replay.buffer import ReplayBuffer, Steps
    from her.replay.sampling import Transitions

# From the step number, the state and the policy's action, to the action before noise.
Steer = Callable[[int, Array, Array], Array]


class Demos(NamedTuple):
    """Episodes that all workers replay beside their own."""

    buffer: ReplayBuffer
    per_batch: int  # rows of each worker's batch


class Plugin:
    """Override the hooks that your idea changes, and take its options as keyword arguments.

    her makes one instance for the networks, and one for each worker. It saves their attributes.
    What a networks' hook sets is copied to each worker's instance, and nothing is copied back.
    To add or replace a loss, mark a method with `@her.loss(trains=...)`.
    """

    run: RunView  # there from `__init__` on
    needs_one_step: ClassVar[bool] = False  # whether batches have `one_step_inputs`

    def __setattr__(self, name: str, value: Any) -> None:
        # A reset to the value that it had must reach the workers too, and no comparison shows one.
        vars(self).get("_assigned", set()).add(name)
        super().__setattr__(name, value)

    @property
    def worker(self) -> WorkerView:
        """The worker that owns this instance. It exists only in a worker's hooks."""
        if "_worker" not in vars(self):
            raise InputError("self.worker is there only in a worker's hooks, such as `store`.")
        view: WorkerView = vars(self)["_worker"]
        return view

    # Before anything is built.

    def settings(self, env: Env) -> Mapping[str, Any] | None:
        """Return settings to change, by name. Raise `her.InputError` to refuse the task."""
        raise NotImplementedError

    # A worker's hooks, in the order in which a step meets them.

    def wrap(self, env: Env) -> Env:
        """Return the environment to train in. Evaluation does not use it."""
        raise NotImplementedError

    def choose_goal(self, state: Array, rng: Generator) -> Array | None:
        """Return the goal to pursue from this first state, or None for the task's own."""
        raise NotImplementedError

    def steer(self, rng: Generator) -> Steer | None:
        """Return a function `(t, state, action) -> action` for a new episode, or None."""
        raise NotImplementedError

    def store(self, episode: Episode, rng: Generator) -> Mapping[str, Array] | None:
        """Return per-step data for a new episode: by name, arrays with a row for each step."""
        raise NotImplementedError

    def draw(self, buffer: ReplayBuffer, count: int, rng: Generator) -> Steps:
        """Return `count` steps to learn from. They are cut into several batches, in order."""
        raise NotImplementedError

    def relabel(self, steps: Steps, rng: Generator) -> Array:
        """Return a hindsight goal for each step, as (rows, goal size)."""
        raise NotImplementedError

    def reshape(self, step: Transitions) -> None:
        """Change the rewards and discounts of single relabelled steps, in place."""
        raise NotImplementedError

    def cut_return(self, step: Transitions) -> Array:
        """Return whether an n-step return bootstraps before each of these steps, as (rows,)."""
        raise NotImplementedError

    def transform(self, transitions: Transitions, rng: Generator) -> None:
        """Change finished transitions, or add to their `extras`, in place."""
        raise NotImplementedError

    def see_errors(self, steps: Steps, td_errors: Array) -> None:
        """Receive the TD errors of sampled steps, as (rows,), after the updates that used them."""
        raise NotImplementedError

    def columns(self) -> Mapping[str, float]:
        """Return metrics after each cycle. The log gets their mean over workers and cycles."""
        raise NotImplementedError

    # The networks' hooks.

    def demos(self) -> Demos:
        """Return episodes to mix into every batch, where `is_demo` marks them."""
        raise NotImplementedError

    def inputs(self, inputs: Inputs) -> Inputs:
        """Return the entries of a state that the networks see."""
        raise NotImplementedError

    def actor(self, shapes: Shapes) -> nn.Module:
        """Build a module from (rows, inputs) to (rows, actions) in [-1, 1]."""
        raise NotImplementedError

    def critic(self, shapes: Shapes) -> nn.Module:
        """Build a module from inputs and actions to values, as (rows,) or (heads, rows)."""
        raise NotImplementedError

    def encoder(self, shapes: Shapes) -> nn.Module:
        """Build a module from images in [0, 1], as (rows, *shapes.images), to (rows, features)."""
        raise NotImplementedError

    def memory(self, shapes: Shapes) -> nn.Module:
        """Build a module from the history, as (rows, *shapes.window), to (rows, features)."""
        raise NotImplementedError

    def networks(self, shapes: Shapes) -> Mapping[str, nn.Module]:
        """Build further modules to train, and return them by name."""
        raise NotImplementedError

    def end_cycle(self, controls: Controls) -> Mapping[str, float] | None:
        """Change weights, learning rates or noise between cycles. Returns metrics for the log."""
        raise NotImplementedError

    # Only for attributes that are no plain data.

    def state_dict(self) -> State:
        return saved_attributes(self)

    def load_state_dict(self, state: State) -> None:
        restore_attributes(self, state)
