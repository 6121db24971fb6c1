"""What a policy carries from one step of an episode to the next."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from her.agent.history import History
from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.spaces.layout import Layout
from her.envs.spaces.past import Past


def own_state_size(actor: nn.Module) -> int:
    """The numbers that a user's actor carries. One that has none is called plainly."""
    has_state = hasattr(actor, "step") and hasattr(actor, "state_size")
    return int(actor.state_size) if has_state else 0  # type: ignore[arg-type]


class PolicyState:
    """The history and the actor's own state, for some episodes. `rows` picks those that go on."""

    def __init__(self, count: int, layout: Layout, history: History | None, own_size: int) -> None:
        self.own = np.zeros((count, own_size), np.float32)
        self._layout = layout
        self._past = None
        if history:
            blank = np.zeros((count, layout.state_size))
            self._past = Past.at_start(blank, history.length - 1, layout.action_size)

    def __len__(self) -> int:
        return len(self.own)

    def past_of(self, rows: Array, states: Array) -> Past | None:
        """The steps before these states, which are the present ones."""
        if self._past is None:
            return None
        is_first = ~self._past.is_real[rows, -1]
        self._past.states[rows[is_first]] = states[is_first, None]
        return Past(*(part[rows] for part in self._past))

    def advance(self, rows: Array, step: Callable[[Tensor], tuple[Tensor, Tensor]]) -> Array:
        """Give the actor's own state to `step`, keep the next one, and return the actions."""
        actions, following = step(torch.tensor(self.own[rows]))
        self.own[rows] = following.numpy()
        return actions.numpy()

    def add_step(self, rows: Array, states: Array, actions: Array) -> None:
        """Remember that these actions were taken, with any noise, in these states."""
        if self._past is None:
            return
        newest = states, self._layout.as_executed(actions.astype(np.float32)), True
        for part, values in zip(self._past, newest, strict=True):
            part[rows, :-1] = part[rows, 1:]
            part[rows, -1] = values

    def restart(self, rows: Array) -> None:
        for part in (self.own, *(self._past or ())):
            part[rows] = 0


class UsersEpisodes:
    """The episodes of a caller who steps the environment, and says when they start."""

    def __init__(self, new_state: Callable[[int], PolicyState], n_steps_held: int) -> None:
        self._new_state = new_state
        self._state: PolicyState | None = None  # its size is that of the first observations
        self._has_begun = False
        self._images: deque[list[Array]] = deque(maxlen=n_steps_held)

    def reset(self, rows: Any = None) -> None:
        self._has_begun = True
        if rows is None or self._state is None:
            self._state = None
            return
        count = len(self._state)
        try:
            self._state.restart(np.arange(count)[rows])
        except IndexError:
            raise InputError(
                f"reset takes indices below {count}, or {count} booleans, not {rows!r}."
            ) from None

    def state_for(self, count: int, images: list[Array]) -> PolicyState:
        """The state at a step with so many rows. It keeps that step's images in memory."""
        if not self._has_begun:
            raise InputError(
                "This policy remembers earlier steps, so call reset() at the start of each episode."
            )
        if self._state is None:
            self._state = self._new_state(count)
        if len(self._state) != count:
            raise InputError(
                f"The episodes began with {len(self._state)} row(s), and this observation has "
                f"{count}. Call reset() to start others."
            )
        self._images.append(images)
        return self._state
