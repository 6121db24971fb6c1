"""Small goal environments. `Point` keeps the contract; each subclass bends it in one way."""

import os
import signal
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from mpi_utils.launcher import detect_launch

RADIUS = 0.15


def box(size, dtype=np.float64):
    return spaces.Box(-np.inf, np.inf, (size,), dtype)


def near(achieved, desired):
    return np.linalg.norm(achieved - desired, axis=-1) < RADIUS


class Point(gymnasium.Env):
    """A point in a square, to be moved to a goal. `diary` names a folder to log episodes in."""

    success_key = "is_success"

    def __init__(self, low=-1.0, high=1.0, miss=-1.0, hit=0.0, diary=None):
        self.action_space = spaces.Box(np.full(2, low, np.float32), np.full(2, high, np.float32))
        entries = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({entry: box(2) for entry in entries})
        self.miss, self.hit, self.diary = miss, hit, diary

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-1, 1, (2, 2))
        self.seed, self.t = seed, 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        low, high = self.action_space.low, self.action_space.high
        move = 0.25 * (2 * (action - low) / (high - low) - 1)
        self.position = np.clip(self.position + move, -1, 1)
        self.t += 1
        if self.diary:
            with Path(self.diary, f"{os.getpid()}.txt").open("a") as file:
                file.write(f"{self.seed}\n")
        info = {self.success_key: bool(near(self.position, self.goal)), **self.more_info(move)}
        return self.observe(), self.step_reward(info), self.ends(info), False, info

    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.where(near(achieved_goal, desired_goal), self.hit, self.miss)

    def step_reward(self, info):
        return float(self.compute_reward(self.position, self.goal, info))

    def observe(self):
        return {
            "observation": self.position.copy(),
            "achieved_goal": self.position.copy(),
            "desired_goal": self.goal.copy(),
        }

    def more_info(self, move):
        return {}

    def ends(self, info):
        return False


class Dense(Point):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.linalg.norm(achieved_goal - desired_goal, axis=-1)


class EndsOnSuccess(Point):
    """Like panda-gym: it has no compute_terminated."""

    def ends(self, info):
        return info[self.success_key]


class DenseEndsOnSuccess(Dense, EndsOnSuccess):
    pass


class SaysWhenItEnds(EndsOnSuccess):
    """Like PointMaze: one bool for a whole batch, and success under another key."""

    success_key = "success"

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return bool(np.linalg.norm(achieved_goal - desired_goal) < RADIUS)


class Cliff(Point):
    """Ends at the left and right walls, whatever the goal."""

    def ends(self, info):
        return bool(abs(self.position[0]) >= 1)


class MovingGoal(Point):
    """Returns a new goal with the step that is rewarded for the old one."""

    def step(self, action):
        _, *rest = super().step(action)
        if self.t % 4 == 0:
            self.goal = self.np_random.uniform(-1, 1, 2)
        return self.observe(), *rest


class ReadsInfo(Point):
    def more_info(self, move):
        return {"effort": {"squares": move**2}, "label": "step", "handle": object()}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return super().compute_reward(achieved_goal, desired_goal, info) - sum(
            info["effort"]["squares"]
        )


class ReadsInfoQuietly(Point):
    def more_info(self, move):
        return {"cost": 0.25}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return super().compute_reward(achieved_goal, desired_goal, info) - info.get("cost", 0)


class BatchesOnly(Point):
    def more_info(self, move):
        return {"cost": 0.25}

    def compute_reward(self, achieved_goal, desired_goal, info):
        costs = np.array([one["cost"] for one in info])
        return super().compute_reward(achieved_goal, desired_goal, info) - costs

    def step_reward(self, info):
        return float(self.compute_reward(self.position[None], self.goal[None], [info])[0])


class NoBatches(Point):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return 0.0 if np.linalg.norm(achieved_goal - desired_goal) < RADIUS else -1.0


class ReusesArrays(Point):
    def __init__(self):
        super().__init__()
        self.shared = {entry: np.zeros(2) for entry in self.observation_space}

    def observe(self):
        for entry, values in super().observe().items():
            self.shared[entry][:] = values
        return self.shared


class HidesPosition(Point):
    """Like AntMaze: only the achieved goal says where the agent is."""

    def observe(self):
        return {**super().observe(), "observation": np.zeros(2)}


class TakesGoals(Point):
    """Its goal is 0 until it is given one, and so is its speed, which must stay as it is."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def reset(self, **kwargs):
        super().reset(**kwargs)
        self.goal, self.speed = np.zeros(2), np.zeros(2)
        return self.observe(), {}

    def step(self, action):
        assert not self.speed.any()
        return super().step(action)

    def set_goal(self, goal):
        self.goal = goal

    def render(self):
        return np.full((16, 16, 3), 10 * self.t + 50 * (self.goal[0] > 5), np.uint8)


class InUnits(Point):
    """The same task, with each number in units of its own, and more numbers that say nothing.

    After the position come one that is constant, `trembling` ones, and one that starts to move
    only once this process has made `late` steps.
    """

    steps = 0

    def __init__(self, units=None, trembling=1, late=None, **kwargs):
        super().__init__(**kwargs)
        size, self.trembling, self.late = 4 + trembling, trembling, late
        self.scales, self.offsets = np.ones(size + 2), np.zeros(size + 2)
        if units is not None:
            rng = np.random.default_rng(units)
            self.scales = 10 ** rng.uniform(-6, 6, size + 2)
            signs = rng.choice([-1, 0, 1], size + 2)
            self.offsets = signs * self.scales * 10 ** rng.uniform(0, 7, size + 2)
        # As users declare it: float32 by default, while the arrays are float64.
        spaces_by_entry = {entry: box(2, np.float32) for entry in self.observation_space}
        self.observation_space = spaces.Dict(spaces_by_entry | {"observation": box(size)})

    def observe(self):
        InUnits.steps += 1
        has_begun = self.late is not None and InUnits.steps > self.late
        noise = self.np_random.normal(0, 1e-3, self.trembling)
        values = np.concatenate([self.position, [0.5], noise, [has_begun * self.position[0]]])
        goals = np.array([self.position, self.goal]) * self.scales[-2:] + self.offsets[-2:]
        observation = values * self.scales[:-2] + self.offsets[:-2]
        return {"observation": observation, "achieved_goal": goals[0], "desired_goal": goals[1]}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return super().compute_reward((achieved_goal - desired_goal) / self.scales[-2:], 0, info)

    def step_reward(self, info):
        return float(Point.compute_reward(self, self.position, self.goal, info))


class Bumper(Point):
    """Its step adds penalties for walls and for effort, of which compute_reward is silent."""

    def __init__(self, effort=0.0, **kwargs):
        super().__init__(**kwargs)
        self.effort = effort

    def more_info(self, move):
        self.penalty = 3 * (abs(self.position[0]) == 1) + self.effort * (move**2).sum()
        return {}

    def step_reward(self, info):
        return super().step_reward(info) - self.penalty


class DenseCliff(Dense, Cliff):
    """A fall costs `penalty`, of which compute_reward is silent."""

    def __init__(self, penalty=0.0):
        super().__init__()
        self.penalty = penalty

    def step_reward(self, info):
        return super().step_reward(info) - self.penalty * self.ends(info)


class JudgedBy(Point):
    """Its goal's second entry counts as `rule` says."""

    def __init__(self, rule="never"):
        super().__init__()
        self.rule = rule

    def compute_reward(self, achieved_goal, desired_goal, info):
        first, second = np.moveaxis(achieved_goal - desired_goal, -1, 0)
        is_near = abs(first) < RADIUS
        rules = {
            "never": is_near,
            "always": is_near & (abs(second) < RADIUS),
            "as a ceiling": is_near & (second < RADIUS),
            "instead": is_near | (abs(second) < RADIUS),
        }
        return rules[self.rule] - 1.0

    def more_info(self, move):
        return {self.success_key: bool(self.step_reward({}) == 0)}


class Slow(Point):
    """Random play meets neither a wall nor the goal. `fault` spoils the reward there."""

    def __init__(self, fault=None, after=0):
        super().__init__()
        self.fault, self.after, self.steps, self.position = fault, after, 0, np.zeros(2)

    def reset(self, **kwargs):
        super().reset(**kwargs)
        self.position, self.goal = np.zeros(2), 0.7 * np.sign(self.goal)
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        return super().step(action * np.float32(0.4))

    def set_goal(self, goal):
        self.goal = goal

    def has(self, fault):
        return self.fault == fault and self.steps >= self.after

    def compute_reward(self, achieved_goal, desired_goal, info):
        achieved_goal = (
            self.position + 0 * achieved_goal if self.has("own position") else achieved_goal
        )
        desired_goal = self.goal if self.has("own goal") else desired_goal
        reward = super().compute_reward(achieved_goal, desired_goal, info)
        reward = reward - self.has("live all over") * self.position[0]
        reward = reward * (1 + self.has("annealed") * self.steps / 500)
        return reward - 3 * (self.has("live") and abs(self.position[0]) == 1)

    def step_reward(self, info):
        bonus = 5 * (self.has("bonus") and info["is_success"])
        shaping = self.has("shaping") * np.linalg.norm(self.position - self.goal)
        return super().step_reward(info) + bonus - shaping


class Grasping(Point):
    """Its goal counts only with a grasp, or else by the `info` alone."""

    def __init__(self, by_info_alone=False):
        super().__init__()
        self.by_info_alone = by_info_alone

    def more_info(self, move):
        return {"holds": False}

    def compute_reward(self, achieved_goal, desired_goal, info):
        if self.by_info_alone:
            return info["is_success"] - 1.0
        return (near(achieved_goal, desired_goal) & info["holds"]) - 1.0


class NoisyGoal(Point):
    def observe(self):
        noise = self.np_random.normal(0, 0.05, 2)
        return {**super().observe(), "achieved_goal": self.position + noise}


class SaysWhenItFalls(Cliff):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return np.abs(achieved_goal[..., 0]) >= 1


class OneSimulator(Point):
    """All instances drive the same point."""

    position = property(
        lambda self: OneSimulator.shared, lambda self, new: setattr(OneSimulator, "shared", new)
    )


class OneInstance(Point):
    is_open = False

    def __init__(self, **kwargs):
        assert not OneInstance.is_open, "the device is busy"
        OneInstance.is_open = True
        super().__init__(**kwargs)

    def close(self):
        OneInstance.is_open = False


class Nested(Point):
    """Dicts, tuples, shapes, bits and categories."""

    def __init__(self):
        super().__init__()
        goal = spaces.Dict(y=spaces.Box(-1, 1, ()), x=spaces.Box(-1, 1, (1, 1)))
        signs = spaces.Tuple([spaces.MultiBinary(2), spaces.Discrete(3, start=-1)])
        seen = spaces.Dict(at=spaces.Box(-1, 1, (2, 1)), signs=signs)
        self.observation_space = spaces.Dict(
            observation=seen, achieved_goal=goal, desired_goal=goal
        )

    def observe(self):
        achieved, desired = ({"x": np.array([[x]]), "y": y} for x, y in (self.position, self.goal))
        signs = (self.position > 0).astype(np.int8), int(np.sign(self.position[0]))
        seen = {"at": self.position[:, None].copy(), "signs": signs}
        return {"observation": seen, "achieved_goal": achieved, "desired_goal": desired}

    def compute_reward(self, achieved_goal, desired_goal, info):
        goals = [np.stack([g["x"][..., 0, 0], g["y"]], -1) for g in (achieved_goal, desired_goal)]
        return super().compute_reward(*goals, info)

    def step_reward(self, info):
        return info["is_success"] - 1.0


class Quadrants(Point):
    """Its goals are bits."""

    def __init__(self):
        super().__init__()
        bits = spaces.MultiBinary(2)
        self.observation_space = spaces.Dict(
            observation=box(2), achieved_goal=bits, desired_goal=bits
        )

    def observe(self):
        achieved, desired = ((one > 0).astype(np.int8) for one in (self.position, self.goal))
        return {**super().observe(), "achieved_goal": achieved, "desired_goal": desired}

    def more_info(self, move):
        return {"is_success": ((self.position > 0) == (self.goal > 0)).all()}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 * (achieved_goal ^ desired_goal).any(axis=-1)

    def step_reward(self, info):
        return info["is_success"] - 1.0


class LimitsItself(Point):
    def __init__(self, limit=12):
        super().__init__()
        self.limit = limit

    def step(self, action):
        observation, reward, terminated, _, info = super().step(action)
        return observation, reward, terminated, self.t == self.limit, info


class Stuck(Point):
    def step(self, action):
        return super().step(np.zeros(2, np.float32))


class StartsSolved(Stuck):
    def reset(self, **kwargs):
        super().reset(**kwargs)
        self.goal = self.position.copy()
        return self.observe(), {}


class Unseeded(Point):
    def reset(self, *, seed=None, options=None):
        return super().reset()


class Leaky(Point):
    """Its reset looks right, but the last move of one episode carries over to the next."""

    momentum = np.zeros(2)

    def more_info(self, move):
        self.position, self.momentum = (self.position + self.momentum).clip(-1, 1), move / 2
        return {}


class SwapsGoals(Point):
    def compute_reward(self, desired_goal, achieved_goal, info):
        return (achieved_goal - desired_goal)[..., 0]

    def step_reward(self, info):
        return float(self.compute_reward(self.goal, self.position, info))


class OtherRewardInStep(Point):
    def step_reward(self, info):
        return 10 * super().step_reward(info)


class NeverEndsAsItSays(Point):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return achieved_goal[..., 0] > 0


class NoSuccess(Point):
    success_key = "solved"


class DenseNoSuccess(Dense, NoSuccess):
    pass


class Quiet(Dense):
    """Mentions success only when it has one."""

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info if info["is_success"] else {}


class DenseEndsUnflagged(DenseEndsOnSuccess):
    success_key = "solved"


class Swept(Point):
    """Every episode is carried into a wall. There, any goal gives the same reward."""

    success_key = "solved"

    def __init__(self, is_dense=False):
        super().__init__()
        self.is_dense = is_dense

    def step(self, action):
        self.position = self.position + np.array([0.6, 0])
        return super().step(action)

    def more_info(self, move):
        return {"crashed": bool(self.position[0] == 1)}

    def ends(self, info):
        return info["crashed"]

    def compute_reward(self, achieved_goal, desired_goal, info):
        kind = Dense if self.is_dense else Point
        return (
            -7.0 if info["crashed"] else kind.compute_reward(self, achieved_goal, desired_goal, 0)
        )


class FarPrize(EndsOnSuccess):
    """Random actions never reach its goal, so the start-up check sees no ending."""

    def reset(self, **kwargs):
        super().reset(**kwargs)
        self.position, self.goal = np.full(2, -1.0), np.ones(2) - 0.3 * abs(self.goal)
        return self.observe(), {}


class PositiveDense(EndsOnSuccess):
    """Hovering beside the goal would earn more than ending the episode there."""

    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.exp(-np.linalg.norm(achieved_goal - desired_goal, axis=-1))


class ChecksInfo(Point):
    def compute_reward(self, achieved_goal, desired_goal, info):
        assert isinstance(info, np.ndarray if np.ndim(achieved_goal) > 1 else dict)
        return super().compute_reward(achieved_goal, desired_goal, info)


class Mirrored(Point):
    """Only a further entry says which way the actions work. Another is of no use to a network."""

    def __init__(self):
        super().__init__()
        self.observation_space["signs"], self.observation_space["label"] = box(2), spaces.Text(9)

    def reset(self, *, seed=None, options=None):
        self.signs = np.random.default_rng(seed).choice([-1, 1], 2).astype(np.float32)
        return super().reset(seed=seed)

    def step(self, action):
        return super().step(action * self.signs)

    def observe(self):
        return {**super().observe(), "signs": self.signs, "label": "a"}


class WithBlock(Point):
    """The goal's second entry is a block, which moves only at the right wall."""

    def __init__(self, noise=0.0):
        super().__init__()
        self.noise = noise

    def step(self, action):
        return super().step(action * np.float32([1, self.position[0] == 1]))

    def observe(self):
        noise = self.np_random.normal(0, self.noise, 2)
        return {**super().observe(), "achieved_goal": self.position + noise}


class Fenced(Point):
    """It starts in a corner, and truncates an episode at the edge or after 30 steps."""

    def reset(self, **kwargs):
        super().reset(**kwargs)
        self.position = np.array([-0.9, 0.9])
        return self.observe(), {}

    def step(self, action):
        observation, reward, terminated, _, info = super().step(action)
        return observation, reward, terminated, abs(self.position).max() == 1 or self.t == 30, info


class Delayed(Dense):
    """It ignores the actions of the steps in `pause`."""

    def __init__(self, pause=(0, 8)):
        super().__init__()
        self.pause = range(*pause)

    def step(self, action):
        return super().step(action * np.float32(self.t not in self.pause))


class Robot(Point):
    """No reset repeats. It counts every step of every instance."""

    steps = 0

    def reset(self, *, seed=None, options=None):
        return super().reset()

    def step(self, action):
        Robot.steps += 1
        return super().step(action)


class Broad(Point):
    def __init__(self, env_name="", shape=(3000,)):
        super().__init__()
        self.observation_space["observation"] = spaces.Box(-9, 9, tuple(shape))

    def observe(self):
        values = self.np_random.normal(size=self.observation_space["observation"].shape)
        return {**super().observe(), "observation": values}


class OldStep(Point):
    def step(self, action):
        return super().step(action)[:4]


class WrongShape(Point):
    def observe(self):
        return {**super().observe(), "observation": np.zeros(3)}


class UnfitSpace(Point):
    def __init__(self, fault):
        super().__init__()
        entries = dict(self.observation_space)
        if fault == "whole numbers":
            self.action_space = spaces.Box(-1, 1, (2,), np.int64)
        elif fault == "unbounded":
            self.action_space = box(2)
        elif fault == "text":
            entries["observation"] = spaces.Text(8)
        elif fault == "goal sizes":
            entries["desired_goal"] = box(3)
        elif fault == "no goal":
            del entries["achieved_goal"]
        self.observation_space = spaces.Dict(entries)


class Faulty(Point):
    """Fails on the rank in TOY_FAULT="rank:kind", after this process has taken many steps."""

    steps = 0

    def __init__(self):
        super().__init__()
        rank, _, kind = os.environ.get("TOY_FAULT", "0:").partition(":")
        launch = detect_launch()
        self.fault = kind if int(rank) == (launch.rank if launch else 0) else ""
        if self.fault == "start":
            raise RuntimeError("the licence server is down")

    def step(self, action):
        Faulty.steps += 1
        observation, reward, *rest = super().step(action)
        fault = self.fault if Faulty.steps > 900 else ""
        if fault == "raise":
            raise RuntimeError("the gripper fell off")
        if fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "nan":
            observation["observation"][0] = np.nan
        return observation, np.nan if fault == "nan reward" else reward, *rest


for task in list(globals().values()):
    if isinstance(task, type) and issubclass(task, Point):
        limit = None if task in (LimitsItself, Fenced) else 15
        gymnasium.register(f"{task.__name__}-v0", task, max_episode_steps=limit)
