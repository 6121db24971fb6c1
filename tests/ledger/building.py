"""The two functions that `--env-name` names. They put the wrappers round the walkers."""

from gymnasium import vector, wrappers

import her
from ledger.batches import GoalWalkers, Walkers
from ledger.kinds import TOLERANCE, Kind
from ledger.records import open_ledger
from ledger.walker import GoalWalker, Walker

ROWS = 3


def task_settings(kind):
    function = "one_task" if kind.batch == "none" else "batch_of_tasks"
    return {"env_name": f"{__name__}:{function}", "env_kwargs": kind.as_kwargs()}


def live_task(kind):
    return (one_task if kind.batch == "none" else batch_of_tasks)(**kind.as_kwargs())


def one_task(**options):
    kind = Kind.from_kwargs(options)
    open_ledger().instances.append(kind)
    env = _whole_task(kind)
    if kind.declares_single_instance:
        env.unwrapped.single_instance = True
    return env


def batch_of_tasks(num_envs=ROWS, **options):
    kind = Kind.from_kwargs(options)
    open_ledger().instances.append(kind)
    wraps_each_row = kind.batch == "sync of wrapped rows"
    if kind.batch.startswith("sync"):
        build_row = _whole_task if wraps_each_row else _walker
        mode = vector.AutoresetMode(kind.autoreset)
        envs = vector.SyncVectorEnv([lambda: build_row(kind)] * num_envs, autoreset_mode=mode)
    else:
        envs = (Walkers if kind.is_wrapped else GoalWalkers)(kind, num_envs)
    envs.max_episode_steps = kind.horizon
    if kind.declares_single_instance:
        envs.single_instance = True
    if kind.is_wrapped and not wraps_each_row:
        return her.VectorGoalWrapper(envs, **_goal_parts(kind))
    return envs


def _walker(kind):
    return wrappers.TimeLimit((Walker if kind.is_wrapped else GoalWalker)(kind), kind.horizon)


def _whole_task(kind):
    env = _walker(kind)
    if kind.is_wrapped:
        env = her.GoalWrapper(env, **_goal_parts(kind))
    if kind.frames > 1:
        env = wrappers.FrameStackObservation(env, kind.frames)
    return env


def _goal_parts(kind):
    parts = {
        "indices": {"achieved": [0, 1], "desired": slice(2, 4)},
        "functions": {"achieved": _position, "desired": _goal, "observation": _position},
        "info": {"achieved": _position, "desired": lambda seen, info: info["target"]},
    }
    return parts[kind.goals] | {"tolerance": TOLERANCE * kind.scale}


def _position(seen, info):
    return (seen["body"] if isinstance(seen, dict) else seen)[..., :2]


def _goal(seen, info):
    return seen[..., 2:4]
