"""Small tasks with images, discrete actions and batches, and plugins for them."""

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import nn
from toy_tasks import Point, near

import her

SIDE = 24


def picture(place, side=SIDE):
    """A bright blob at a place in the square."""
    axis = np.linspace(-1.2, 1.2, side)
    return (
        255 * np.exp(-((axis[:, None] - place[0]) ** 2 + (axis - place[1]) ** 2) / 0.08)
    ).astype("u1")


def place_in(image):
    weights, axis = image / image.sum((-2, -1), keepdims=True), np.linspace(-1.2, 1.2, SIDE)
    return np.stack([weights.sum(-1) @ axis, weights.sum(-2) @ axis], axis=-1)


def bytes_of(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


class Seen(Point):
    """The point through cameras. `views` names them."""

    def __init__(self, views=("grey",)):
        super().__init__()
        self.views, self.trail = views, [np.zeros(2)] * 3
        self.position = self.goal = np.zeros(2)
        images = {name: bytes_of(*self.view(name).shape) for name in views}
        self.observation_space = spaces.Dict({**self.observation_space, **images})

    def reset(self, **options):
        super().reset(**options)
        self.trail = [self.position] * 3
        return self.observe(), {}

    def observe(self):
        self.trail = [*self.trail[1:], self.position]
        return super().observe() | {name: self.view(name) for name in self.views}

    def view(self, name):
        colour = lambda x: np.stack([picture(x), picture(x) // 2, 255 - picture(x)])  # noqa: E731
        return {
            "grey": lambda: picture(self.position),
            "small": lambda: picture(self.position, 16)[..., None],
            "first": lambda: colour(self.position),
            "last": lambda: colour(self.position).transpose(1, 2, 0),
            "stack": lambda: np.stack([colour(x).transpose(1, 2, 0) for x in self.trail]),
        }[name]()


class Pictured(Point):
    """Its goals are images, and it has no other entry."""

    def __init__(self, reports=True):
        super().__init__()
        self.success_key = "is_success" if reports else "other"
        entries = dict.fromkeys(["achieved_goal", "desired_goal"], bytes_of(SIDE, SIDE))
        self.observation_space = spaces.Dict(entries)

    def observe(self):
        return {"achieved_goal": picture(self.position), "desired_goal": picture(self.goal)}

    def step_reward(self, info):
        return float(self.compute_reward(**self.observe(), info=info))

    def compute_reward(self, achieved_goal, desired_goal, info):
        return near(place_in(achieved_goal), place_in(desired_goal)) - 1.0


class Stepped(Point):
    """The point, moved by discrete actions of each kind."""

    SPACES = {  # noqa: RUF012
        "discrete": spaces.Discrete(5, start=-2),
        "multi": spaces.MultiDiscrete([3, 3], start=[-1, -1]),
        "binary": spaces.MultiBinary([2, 2]),
    }

    def __init__(self, kind="discrete"):
        super().__init__()
        self.kind, self.action_space = kind, self.SPACES[kind]

    def step(self, action):
        assert self.action_space.contains(action), action
        if self.kind == "discrete":
            move = {-2: (-1, 0), -1: (0, -1), 0: (0, 0), 1: (0, 1), 2: (1, 0)}[action]
        else:
            move = action if self.kind == "multi" else action[0] - action[1]
        self.position = np.clip(self.position + 0.2 * np.array(move), -1, 1)
        info = {"is_success": bool(near(self.position, self.goal))}
        return self.observe(), self.step_reward(info), False, False, info


class SeenAndStepped(Stepped, Seen):
    pass


class Ending(Point):
    def ends(self, info):
        return info["is_success"] or self.position[0] == 1


def synced(num_envs=3, mode="NextStep", kind=Ending):
    make = lambda: gymnasium.wrappers.TimeLimit(kind(), 15)  # noqa: E731
    return SyncVectorEnv([make] * num_envs, autoreset_mode=AutoresetMode(mode))


def synced_images(num_envs=3):
    return synced(num_envs, "SameStep", SeenAndStepped)


def in_processes(num_envs=2):
    return gymnasium.make_vec("toy_tasks:Point-v0", num_envs, "async", {"context": "spawn"})


class Counting(VectorEnv):
    """Row r counts its steps up to 2 + r, where it succeeds. It reuses its arrays where it can."""

    max_episode_steps = 10

    def __init__(self, num_envs=4, mode="NextStep", library="numpy", flat=False, finals=True):
        self.num_envs, self.flat, self.finals = num_envs, flat, finals
        self.metadata = {"autoreset_mode": mode and AutoresetMode(mode)}
        self.library = __import__(library, fromlist=["asarray"])
        self.array = type(self.library.asarray([0.0]))
        line = spaces.Box(-np.inf, np.inf, (1 + flat,))
        goals = spaces.Dict(achieved_goal=line, desired_goal=line)
        self.single_observation_space = line if flat else goals
        self.single_action_space = spaces.Box(-1, 1, (1,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.counts = np.zeros((num_envs, 1), "f4")
        self.goals = 2 + np.arange(num_envs, dtype="f4")[:, None]
        if not flat:
            self.compute_reward = self.reward

    def reset(self, *, seed=None, options=None):
        self.counts[np.asarray(options["reset_mask"]) if options else ...] = 0
        return self.observe(), {}

    def step(self, actions):
        assert isinstance(actions, self.array)
        was_over, mode = (self.counts == self.goals)[:, 0], self.metadata["autoreset_mode"]
        assert not (mode is AutoresetMode.DISABLED and was_over.any())
        self.counts += 1
        self.counts[was_over] = 0
        over = self.library.asarray((self.counts == self.goals)[:, 0])
        info = {"is_success": over, "unrelated": np.zeros(2 * self.num_envs + 1)}
        if mode is AutoresetMode.SAME_STEP and over.any():
            finals = {"final_obs": self.observe(self.counts.copy()), "final_info": info}
            info = {"is_success": over & False} | (finals if self.finals else {})
            self.counts[np.asarray(over)] = 0
        return self.observe(), over * 1.0 - 1, over, over & False, info

    def observe(self, counts=None):
        counts, own = self.counts if counts is None else counts, self.library.asarray
        if self.flat:
            return own(np.hstack([counts, self.goals]))
        return {"achieved_goal": own(counts), "desired_goal": own(self.goals)}

    def reward(self, achieved_goal, desired_goal, info):
        assert isinstance(achieved_goal, self.array)
        return (achieved_goal == desired_goal)[..., 0] * 1.0 - 1


def counting_wrapped(**options):
    return her.VectorGoalWrapper(
        Counting(flat=True, **options), achieved=[0], desired=lambda x, _: x[:, 1:], tolerance=0.5
    )


class Slowing(gymnasium.vector.VectorWrapper):
    """It remembers its resets, as a curriculum does."""

    resets = 0

    def reset(self, **options):
        self.resets += 1
        return super().reset(**options)

    def step(self, actions):
        return super().step(actions / self.resets)


class SlowsTraining(her.Plugin):
    def wrap(self, env):
        return Slowing(env)


def in_centimetres(env):
    wrappers = gymnasium.wrappers.vector if isinstance(env, VectorEnv) else gymnasium.wrappers
    scaled = lambda seen: {key: 100 * one for key, one in seen.items()}  # noqa: E731
    return wrappers.TransformObservation(env, scaled, env.observation_space)


def synced_in_centimetres():
    return synced(kind=lambda: in_centimetres(Ending()))


def tenfold_rewards(envs):
    return gymnasium.wrappers.vector.TransformReward(envs, lambda rewards: 10 * rewards)


class Pooled(her.Plugin):
    """An encoder of its own, with running statistics."""

    def encoder(self, shapes):
        pooled = nn.BatchNorm2d(shapes.images[0]), nn.AvgPool2d(shapes.images[1] // 4), nn.Flatten()
        return nn.Sequential(*pooled, nn.Linear(16 * shapes.images[0], 5))


class Reconstructing(her.Plugin):
    def networks(self, shapes):
        self.features = shapes.features
        return {"decoder": nn.Linear(shapes.features, 1)}

    @her.loss(trains=("decoder", "encoder"))
    def brightness_loss(self, networks, batch):
        brightness = batch.images.float().mean(dim=(1, 2, 3)) / 255
        found = networks["decoder"](batch.inputs[:, -self.features :])[:, 0]
        return torch.mean((found - brightness) ** 2)


for task in (Seen, Pictured, Stepped, SeenAndStepped, Ending):
    gymnasium.register(f"{task.__name__}-v0", task, max_episode_steps=15)
gymnasium.register("OnlyCounting-v0", vector_entry_point=Counting)
gymnasium.register(
    "Either-v0",
    Ending,
    max_episode_steps=15,
    vector_entry_point=lambda num_envs, max_episode_steps: synced(num_envs),
)


class Maskless(Counting):
    """Each reset is one of all rows. With `insists`, it refuses to step a row that has ended."""

    def __init__(self, insists=False):
        super().__init__(mode="Disabled")
        self.insists = insists

    def reset(self, *, seed=None, options=None):
        return super().reset()

    def step(self, actions):
        if self.insists:
            return super().step(actions)
        self.counts += 1
        over = (self.counts == self.goals)[:, 0]
        return self.observe(), over - 1.0, over, over & False, {"is_success": over}


def in_lock_step(num_envs):
    return synced(num_envs, kind=Point)
