"""The additions that know Fetch: where things stand in its states, and how its puck slides."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np

from her.agent.inputs import Inputs
from her.base.arrays import Array
from her.base.errors import InputError
from her.base.ids import fetch_task
from her.config.fields import flag_name
from her.config.settings import FETCH, Config, changed_in
from her.envs.building.make import Env
from her.envs.spaces.layout import Layout
from her.envs.task import Task
from her.plugins.built_in.addition import Addition
from her.plugins.plugin import Steer
from her.replay.sampling import Transitions


class Columns(NamedTuple):
    """The first of each quantity's columns in a state: x, y, z, or the right and left finger."""

    gripper: int
    gripper_speed: int
    fingers: int
    finger_speeds: int
    achieved: int
    desired: int


class ObjectColumns(NamedTuple):
    position: int = 3
    offset: int = 6  # from the gripper
    angles: int = 11
    speed: int = 14  # relative to the gripper
    spin: int = 17


_WITHOUT_OBJECT = Columns(0, gripper_speed=5, fingers=3, finger_speeds=8, achieved=10, desired=13)
_WITH_OBJECT = Columns(0, gripper_speed=20, fingers=9, finger_speeds=23, achieved=25, desired=28)
_OBJECT = ObjectColumns()

_LEASH_ACTION_PER_METRE = 10.0
_OPEN = 1.0  # the action that opens the fingers

_SECONDS_PER_STEP = 0.04  # the observation gives speeds in metres a step
_DECELERATION = 0.1 * 9.81  # the friction between puck and table, times gravity
_OUT_OF_REACH = 0.08  # metres from the gripper, which is too slow to catch a struck puck
_SHORTEST_SLIDE = 0.02

_STEPS_TO_COMPARE = 30
_MOST_METRES_OFF = 0.05  # in the median, so that a wrapper's noise and short delays pass


class RelativeInputs(Addition):
    """Says where things are relative to each other, and not where they are on the table."""

    flag = "relative_inputs"

    def inputs(self, inputs: Inputs) -> Inputs:
        """Leaves out absolute x and y, and the object's rotation and spin. Heights stay."""
        task = fetch_task(self.run.config.env_name)
        at, thing = _columns_of(self.run.layout)
        columns = [at.gripper + 2, *_span(at.gripper_speed, 3)]
        if thing:
            columns += [thing.position + 2, *_span(thing.offset, 3), *_span(thing.speed, 3)]
        if task == "PickAndPlace":  # elsewhere the fingers and the goal's z are fixed
            columns += [*_span(at.fingers, 2), *_span(at.finger_speeds, 2), at.desired + 2]
        if task == "Slide":  # the arm's reach limits a strike
            columns += _span(at.gripper, 2)
        # From the object itself, since --coast puts another point in place of the achieved goal.
        moved = thing.position if thing else at.gripper
        to_goal = zip(_span(at.desired, 3), _span(moved, 3), strict=True)
        return Inputs(tuple(columns), tuple(to_goal), inputs.clip)


class Symmetry(Addition):
    """Mirrors and turns sampled transitions about the vertical line through the gripper's start.

    Distances do not change, so rewards hold. The physics is only nearly symmetric: the arm has a
    base, and the fingers open along y. Mirroring is from Lin et al. 2020.
    """

    flag = "mirror"

    @classmethod
    def is_on(cls, config: Config) -> bool:
        return config.mirror or config.rotations > 1

    def transform(self, batch: Transitions, rng: np.random.Generator) -> None:
        """Give each transition a transformation of its own, in place."""
        count = len(batch.actions)
        rotations = self.run.config.rotations
        mirrored_share = 0.5 if self.run.config.mirror else 0.0
        signs = np.where(rng.random(count) < mirrored_share, -1, 1)
        angles = 2 * np.pi / rotations * rng.integers(rotations, size=count)
        self.apply(batch, signs.astype(np.float32), angles.astype(np.float32))

    def apply(self, batch: Transitions, signs: Array, angles: Array) -> None:
        """Multiply y by the signs, then turn anticlockwise by the angles."""
        fetch: Any = self.worker.env.unwrapped
        start = fetch.initial_gripper_xpos[:2].astype(np.float32)
        cosines = np.cos(angles)
        sines = np.sin(angles)

        def move(values: Array, column: int, centre: Any = (0, 0), flip: Any = signs) -> None:
            x = values[:, column] - centre[0]
            y = (values[:, column + 1] - centre[1]) * flip
            values[:, column] = cosines * x - sines * y + centre[0]
            values[:, column + 1] = sines * x + cosines * y + centre[1]

        at, thing = _columns_of(self.run.layout)
        for actions in batch.all_actions:
            move(actions, 0)
        for states in batch.all_states:
            for point in (at.gripper, at.achieved, at.desired):
                move(states, point, start)
            move(states, at.gripper_speed)
            for right in (at.fingers, at.finger_speeds):
                pair = states[:, right : right + 2]
                pair[:] = np.where(signs[:, None] < 0, pair[:, ::-1], pair)
            if not thing:
                continue
            move(states, thing.position, start)
            move(states, thing.offset)
            move(states, thing.speed)
            # In a mirror, rotations about x and z reverse, and those about y do not.
            for about_x in (thing.angles, thing.spin):
                states[:, about_x] *= signs
                states[:, about_x + 2] *= signs
            move(states, thing.spin, flip=1)
            yaw = states[:, thing.angles + 2]  # exact for an object that lies flat
            yaw[:] = (yaw + angles + np.pi) % (2 * np.pi) - np.pi


class Leash(Addition):
    """Keeps the gripper near the object in some training episodes, so that the object is moved."""

    flag = "leash_share"

    @classmethod
    def check(cls, config: Config) -> None:
        if cls.is_on(config) and fetch_task(config.env_name) == "Reach":
            raise InputError("--leash-share needs an object, and Reach has none.")

    def steer(self, rng: np.random.Generator) -> Steer | None:
        settings = self.run.config
        if rng.random() >= settings.leash_share:
            return None
        aim = np.append(rng.normal(0, settings.leash_spread, 2), 0)  # from the object

        def pull(t: int, state: Array, action: Array) -> Array:
            """The policy's move near the object. Further off, towards it with open fingers."""
            to_object = state[_OBJECT.offset : _OBJECT.offset + 3]
            if to_object @ to_object > settings.leash_radius**2:
                return np.append((_LEASH_ACTION_PER_METRE * (to_object + aim)).clip(-1, 1), _OPEN)
            return np.append(action[:3], -_OPEN) if settings.leash_grasp else action

        return pull


class Coast(Addition):
    """Trains Slide on where the puck will stop, which is known as soon as it leaves the gripper.

    A strike is then rewarded at once, and the episode ends without waiting for the puck.
    """

    flag = "coast"

    @classmethod
    def check(cls, config: Config) -> None:
        if config.coast and fetch_task(config.env_name) not in ("Slide", None):
            raise InputError(f"--coast is for Slide's puck, not {config.env_name}.")
        if config.coast and config.demos:
            raise InputError("--coast changes the achieved goal, so --demos would not fit it.")

    def wrap(self, env: Env) -> Env:
        return Coasting(env)

    def reshape(self, step: Transitions) -> None:
        """Once the puck has left, nothing changes the reward: it counts for ever, as one sum."""
        left = has_left(step.next_states)
        step.rewards[left] /= 1 - self.run.config.gamma
        step.discounts[left] = 0


class Coasting(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Slide, with the puck's resting point as the achieved goal. It is for training only."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._fetch: Any = env.unwrapped

    def step(self, action: Array) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        entries, _, terminated, truncated, info = self.env.step(action)
        observation = entries["observation"]
        achieved = entries["achieved_goal"]
        achieved[:2] += slide_left(observation)
        info["is_success"] = self._fetch._is_success(achieved, entries["desired_goal"])
        reward = self._fetch.compute_reward(achieved, entries["desired_goal"], info)
        return entries, reward, terminated, truncated or bool(has_left(observation)), info


class KeepsMeaning(Addition):
    """Refuses a task whose states do not hold what the other additions here read."""

    flag = "env_wrappers"

    @classmethod
    def is_on(cls, config: Config) -> bool:
        others = (RelativeInputs, Symmetry, Leash, Coast)
        return bool(config.env_wrappers) and any(other.is_on(config) for other in others)

    @classmethod
    def check(cls, config: Config) -> None:
        flags = _fetch_flags(config)
        if flags and not fetch_task(config.env_name):
            raise InputError(f"{flags[0]} is for the Fetch tasks, not {config.env_name}.")

    @classmethod
    def fitted(cls, config: Config, task: Task) -> Config:
        flags = _fetch_flags(config)
        if flags and (task.layout.image_shapes or config.actor_keys or config.critic_keys):
            raise InputError(
                f"{flags[0]} works on Fetch's whole state, and not with images or with "
                "--actor-keys. Use --preset tuned."
            )
        return config

    def settings(self, env: Env) -> None:
        fetch: Any = env.unwrapped
        rng = np.random.default_rng(0)
        offsets = []
        for seed in range(_STEPS_TO_COMPARE):
            env.reset(seed=seed)
            seen = env.step(rng.uniform(-1, 1, env.action_space.shape).astype(np.float32))[0]
            true = fetch._get_obs()
            if any(np.shape(seen[key]) != true[key].shape for key in true):
                self._refuse("change the sizes of the observations")
            keys = ("observation", "achieved_goal")
            offsets.append(np.hstack([seen[key] - true[key] for key in keys]))
        if np.median(np.abs(offsets), axis=0).max() > _MOST_METRES_OFF:
            self._refuse("rescale, shift or reorder the observations")

    def _refuse(self, change: str) -> None:
        flags = ", ".join(_fetch_flags(self.run.config.stored))
        raise InputError(
            f"The wrappers {change}, whose meaning {flags} must know. "
            "--preset tuned needs no knowledge of the task."
        )


def slide_left(states: Array) -> Array:
    """How much further the puck will slide, in x and y.

    MuJoCo's friction cone is a pyramid: the faster axis brakes alone until it is as slow as the
    other, and then each brakes half as hard.
    """
    per_step = _in_plane(states, _OBJECT.speed) + _in_plane(states, _WITH_OBJECT.gripper_speed)
    velocity = per_step / _SECONDS_PER_STEP
    speeds = np.abs(velocity)
    other = speeds[..., ::-1]
    products = np.where(speeds >= other, (speeds**2 + other**2) / 2, speeds * other)
    distances: Array = np.sign(velocity) * products / _DECELERATION
    return distances


def has_left(states: Array) -> Array:
    """Whether the puck is out of reach and sliding away from the gripper."""
    offset = _in_plane(states, _OBJECT.offset)
    slide = slide_left(states)
    is_out_of_reach = np.vecdot(offset, offset) > _OUT_OF_REACH**2
    is_sliding = np.vecdot(slide, slide) > _SHORTEST_SLIDE**2
    is_leaving = np.vecdot(offset, slide) > 0
    left: Array = is_out_of_reach & is_sliding & is_leaving
    return left


def _fetch_flags(config: Config) -> list[str]:
    return [flag_name(name) for name in changed_in(config, FETCH)]


def _columns_of(layout: Layout) -> tuple[Columns, ObjectColumns | None]:
    has_object = layout.observation_size == _WITH_OBJECT.achieved
    return (_WITH_OBJECT, _OBJECT) if has_object else (_WITHOUT_OBJECT, None)


def _span(first: int, count: int) -> range:
    return range(first, first + count)


def _in_plane(states: Array, first: int) -> Array:
    """The x and y of a quantity."""
    return states[..., first : first + 2]
