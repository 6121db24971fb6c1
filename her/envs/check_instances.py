"""The part of the start-up check that finds whether a task's instances can run side by side."""

from contextlib import closing, suppress
from typing import Any, Literal

import gymnasium
import numpy as np

from her.base.notices import warn
from her.envs.episodes import Episode
from her.envs.make import Env
from her.envs.probing import play
from her.envs.task import Task

_STEPS = 25


def how_instances_run(
    task: Task, first: Env, episodes: list[Episode]
) -> Literal["side by side", "in turn", "one"]:
    """`first` has played the episodes. A second instance plays some again, to the same end."""
    try:
        second = task.build()
    except Exception:  # the first was built alike, so it is the first that stands in the way
        return "one"
    with suppress(Exception), closing(second):
        # After another history, as after a resume, and with the first instance busy meanwhile.
        if _replays(task, _Interrupted(second, first), episodes[-1]):
            return "side by side"
        if _replays(task, second, episodes[-1]) and _replays(task, second, episodes[0]):
            return "one"
        warn(
            f"{task.name} does not replay an episode from its reset's seed alone, so repeated and "
            "resumed runs may differ in their bits. A task should draw only from self.np_random, "
            "and reset all of its state."
        )
        return "in turn"  # nothing can show that its instances are apart
    return "one"


def _replays(task: Task, env: Env, episode: Episode) -> bool:
    again = play(task, env, episode.seed, episode.actions[:_STEPS])
    return np.array_equal(again.states, episode.states[: _STEPS + 1])


class _Interrupted(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, other: Env) -> None:
        super().__init__(env)
        self._other = other

    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        self._other.reset(seed=1)
        self._other.step(self._other.action_space.high)  # type: ignore[attr-defined]
        return result
