"""Small correct tasks, each of which brings two features together."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from toy_tasks import Point

import her


class Drift(gymnasium.Env):
    """A point with no goal keys. Within `ends` of its goal it terminates, and at x = 1 if `falls`.

    Within `renews` it gets another goal. It `shows` numbers, a frame, both, or numbers and words.
    """

    action_space = spaces.Box(-1, 1, (2,))

    class Words(spaces.Space):
        def contains(self, x):
            return isinstance(x, str)

    def __init__(self, shows="numbers", ends=0.0, renews=0.0, reports=False, falls=False):
        self.shows, self.ends, self.renews = shows, ends, renews
        self.reports, self.falls = reports, falls
        pair, frame = spaces.Box(-1, 1, (2,), float), spaces.Box(0, 255, (20, 20, 3), np.uint8)
        self.observation_space = {
            "numbers": spaces.Box(-1, 1, (4,), float),
            "frame": frame,
            "both": spaces.Dict(pixels=frame, place=pair),
            "words": spaces.Dict(order=self.Words(), place=pair),
        }[shows]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-1, 1, (2, 2))
        return self.observe(), {"goal": self.goal}

    def step(self, action):
        self.place = np.clip(self.place + 0.3 * action, -1, 1)
        distance = np.linalg.norm(self.place - self.goal)
        if distance < self.renews:
            self.goal = self.np_random.uniform(-1, 1, 2)
        info = {"place": self.place, "goal": self.goal}
        info |= {"success": distance < self.ends} if self.reports else {}
        is_over = distance < self.ends or (self.falls and self.place[0] == 1)
        return self.observe(), 0.0, bool(is_over), False, info

    def observe(self):
        frame = np.zeros((20, 20, 3), np.uint8)
        frame[tuple(np.round(9.5 * (self.place + 1)).astype(int))] = 200
        return {
            "numbers": np.r_[self.place, self.goal],
            "frame": frame,
            "both": {"pixels": frame, "place": self.place},
            "words": {"order": "go", "place": self.place},
        }[self.shows]


def drifting(by_function=False, batched=False, observation=None, **options):
    parts = {"achieved": [0, 1], "desired": [2, 3], "tolerance": 0.1, "observation": observation}
    limited = lambda: gymnasium.wrappers.TimeLimit(Drift(**options), 15)  # noqa: E731
    if batched:
        return her.VectorGoalWrapper(SyncVectorEnv([limited] * 4), **parts)
    env = limited()
    if by_function or "shows" in options:
        parts |= {"achieved": lambda *_: env.env.place, "desired": lambda _, info: info["goal"]}
    return her.GoalWrapper(env, **parts)


def framed_by_function():
    return drifting(shows="both", observation=lambda seen, _: seen["pixels"])


class Windy(Point):
    """A further entry moves the point. `effort` charges for each action, whatever the goal."""

    def __init__(self, wind=True, effort=0.0, **options):
        super().__init__(**options)
        self.has_wind, self.effort = wind, effort
        if wind:
            self.observation_space["wind"] = spaces.Box(-1, 1, (2,), float)

    def reset(self, **options):
        self.wind = np.zeros(2)
        super().reset(**options)
        self.wind = self.has_wind * self.np_random.uniform(-0.1, 0.1, 2)
        return self.observe(), {}

    def step(self, action):
        self.position = self.position + self.wind
        seen, reward, *rest = super().step(action)
        return seen, reward - self.effort * float(np.abs(action).mean()), *rest

    def observe(self):
        return super().observe() | ({"wind": self.wind} if self.has_wind else {})


class Cornered(Point):
    """Speed costs only where the goal is in one small corner, so only there is `info` read."""

    def more_info(self, move):
        return {"speed": float(np.abs(move).sum())}

    def compute_reward(self, achieved_goal, desired_goal, info):
        reward = super().compute_reward(achieved_goal, desired_goal, None)
        is_in_corner = (desired_goal > 5).all(axis=-1)
        return reward - is_in_corner * info["speed"] if is_in_corner.any() else reward


class Arm(Point):
    """It stands for a robot: it notes all that is done to it, and may lose its connection."""

    opened, actions, fails_at = 0, [], None

    def __init__(self, declares=True, **options):
        super().__init__(**options)
        self.single_instance = declares
        Arm.opened += 1

    def step(self, action):
        if len(Arm.actions) == Arm.fails_at:
            raise ConnectionError("the arm is gone")
        Arm.actions.append(action)
        return super().step(action)


class Map(Point):
    """The point as one cell of `ink`, in the last six rows and columns of a map."""

    def __init__(self, shape=(17, 17), ink=1, dtype="uint8", axes=None):
        super().__init__()
        self.ink, self.image_axes = ink, axes and {"map": axes}
        self.observation_space["map"] = spaces.Box(0, 255 if dtype == "uint8" else 2, shape, dtype)

    def observe(self):
        space = self.observation_space["map"]
        cells = np.zeros(space.shape, space.dtype)
        cells[(..., *np.round(2.5 * (self.position + 1)).astype(int) - 6)] = self.ink
        return super().observe() | {"map": cells}


class Wheel(gymnasium.Env):
    """The state is one of many cells, and the reward takes one step at a time."""

    calls = 0
    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        achieved_goal=spaces.Discrete(600), desired_goal=spaces.Discrete(600)
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.to = self.np_random.integers(600, size=2)
        return {"achieved_goal": self.at, "desired_goal": self.to}, {}

    def step(self, action):
        self.at = (self.at + 2 * action - 1) % 600
        seen = {"achieved_goal": self.at, "desired_goal": self.to}
        return seen, self.compute_reward(self.at, self.to, {}), False, False, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        Wheel.calls += 1
        return 0.0 if achieved_goal == desired_goal else -1.0


def stacked(env):
    return gymnasium.wrappers.FrameStackObservation(env, 3)


def write_log(path, task, reach=1.0, episodes=12, **changes):
    """Episodes that head for the goal with noise, and actions of up to `reach`."""
    rng, rows = np.random.default_rng(0), []
    for seed in range(episodes):
        states, actions, rewards = [task.reset(seed=seed)[0]], [], []
        for _ in range(15):
            aim = 4 * (states[-1]["desired_goal"] - states[-1]["achieved_goal"])
            actions.append((reach * (aim + rng.normal(0, 0.5, 2)).clip(-1, 1)).astype("f4"))
            state, reward, *_ = task.step(actions[-1])
            states.append(state)
            rewards.append(reward)
        entries = {key: [one[key] for one in states] for key in states[0]}
        rows.append(entries | {"action": actions, "reward": rewards})
    np.savez(path, **{key: [one[key] for one in rows] for key in rows[0]} | changes)
    return path


for task in (Windy, Cornered, Arm, Map, Wheel):
    gymnasium.register(f"{task.__name__}-v0", task, max_episode_steps=15)
