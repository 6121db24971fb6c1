"""The random episodes of the checks. Their steps are not stored or counted."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.base.seeding import Purpose, draw_seeds, stream
from her.envs.building.make import Env
from her.envs.episodes import Episode, plain_info, run_episodes
from her.envs.spaces.forms import flatten
from her.envs.task import Task

LONGEST_RANDOM_EPISODE = 100
_OLD_GYM = "If it was written for the old gym, let it subclass gym.Env, and her uses Shimmy."


def random_episode(
    task: Task, env: Env, number: int, longest: int = LONGEST_RANDOM_EPISODE
) -> Episode:
    """Roll out random actions. The seed and the actions depend on `number` alone."""
    rng = stream(0, Purpose.TASK_CHECK, number)
    (seed,) = draw_seeds(rng, 1)
    actions = rng.uniform(-1, 1, (longest, task.layout.action_size))
    return roll_out(task, env, seed, actions)


def roll_out(task: Task, env: Env, seed: int, actions: Array) -> Episode:
    """Take these actions in turn, until they run out or the episode ends."""
    steps = len(actions)
    task = task.cut_to(steps) if task.declares_horizon else replace(task, horizon=steps)
    return run_episodes(task, [env], [seed], lambda t, *_: actions[t, None])[0]


class Careful(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Refuses a reset or a step that does not return what Gymnasium and the spaces say."""

    def __init__(self, env: Env, task: Task) -> None:
        super().__init__(env)
        self._name = task.name
        self._forms = task.layout.forms

    def reset(self, **options: Any) -> Any:
        try:
            result = self.env.reset(**options)
        except TypeError as error:
            message = f"{self._name}'s reset must take `seed` and `options`: {error}. {_OLD_GYM}"
            raise InputError(message) from error
        return self._checked(result, "reset", "observation, info")

    def step(self, action: Any) -> Any:
        try:
            result: Any = self.env.step(action)
        except ValueError as error:
            if "values to unpack (expected 5" not in str(error):  # as a wrapper finds it
                raise
            result = ()
        return self._checked(result, "step", "observation, reward, terminated, truncated, info")

    def _checked(self, result: Any, method: str, parts: str) -> Any:
        if not (isinstance(result, tuple) and len(result) == len(parts.split())):
            raise InputError(f"{self._name}'s {method} must return ({parts}). {_OLD_GYM}")
        observation = result[0]
        for key, form in self._forms.items():
            try:
                if np.ndim(flatten(form, observation[key])) > 1:
                    raise ValueError("more axes than its space declares")
            except (LookupError, TypeError, ValueError) as error:
                fault = error if isinstance(error, ValueError) else f"a part missing ({error!r})"
                raise InputError(
                    f"{self._name} returns {key!r} with {fault}. Make the two agree."
                ) from error
        return result


def resting_episode(task: Task, env: Env, number: int) -> Episode:
    """What one step that changed nothing would be like. It takes a reset, and no step."""
    rng = stream(0, Purpose.TASK_CHECK, number)
    (seed,) = draw_seeds(rng, 1)
    observation, info = Careful(env, task).reset(seed=seed)
    planes: list[Array] = []
    state = task.layout.state_of(observation, planes)
    return Episode(
        states=np.stack([state, state]),
        actions=np.zeros((1, task.layout.action_size)),
        rewards=np.zeros(1),
        successes=np.zeros(1, bool),
        terminated=False,
        infos=np.array([defaultdict(float, plain_info(info))]),  # a reset's may lack a step's keys
        planes=planes,
    )
