"""How a state of the ledger looks to the task's user, and by the manual to her."""

import numpy as np
from gymnasium import spaces

GOALS = ("achieved_goal", "desired_goal")
IMAGE = "camera"
TEXT = "words"


def shown_by_task(kind, state):
    """The walker's own observation. One that needs a wrapper has no goal keys."""
    position = kind.in_task_units(state.position)
    goal = kind.in_task_units(state.goal)
    further = _further_entries(kind, state)
    if kind.is_wrapped:
        body = position if kind.goals == "info" else np.concatenate([position, goal])
        return {"body": body, **further} if further else body
    goals = {"achieved_goal": position, "desired_goal": goal}
    if kind.observations == "goals only":
        return goals
    if kind.observations == "nested":
        return {"observation": {"body": position, **further}, **goals}
    return {"observation": position, **further, **goals}


def _further_entries(kind, state):
    wind = kind.scale * state.wind
    if kind.observations == "entries":
        return {"wind": wind}
    if kind.observations == "nested":
        return {"sky": {"wind": wind.reshape(1, 2)}}
    if kind.observations == "discrete":
        return {"lamp": np.int64(state.lamp), "switches": (state.wind > 0).astype(np.int8)}
    if kind.observations == "image":
        return {IMAGE: state.picture}
    if kind.observations == "text":
        return {TEXT: "go"}
    return {}


def space_of(shown):
    if isinstance(shown, dict):
        return spaces.Dict({key: space_of(entry) for key, entry in shown.items()})
    if isinstance(shown, str):
        return spaces.Text(4)
    if shown.dtype == np.int64:
        return spaces.Discrete(3, start=1)
    if shown.dtype == np.int8:
        return spaces.MultiBinary(shown.shape[0])
    if shown.dtype == np.uint8:
        return spaces.Box(0, 255, shown.shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, shown.shape, np.float64)


def observation_at(episode, t):
    """What the outermost wrapper must show in state t. A loaded policy takes this."""
    kind = episode.kind
    times = range(t + 1 - kind.frames, t + 1)
    frames = [_with_goals(kind, episode.states[max(time, 0)]) for time in times]
    return stacked(frames) if kind.frames > 1 else frames[0]


def _with_goals(kind, state):
    position = kind.in_task_units(state.position)
    if not kind.is_wrapped:
        shown = shown_by_task(kind, state)
        shown.pop(TEXT, None)
        return shown
    further = _further_entries(kind, state)
    further.pop(TEXT, None)
    images = {IMAGE: further.pop(IMAGE)} if IMAGE in further else {}
    observation = np.concatenate([position, flattened(further)])
    goals = {"achieved_goal": position, "desired_goal": kind.in_task_units(state.goal)}
    return {"observation": observation, **images, **goals}


def stacked(observations):
    if isinstance(observations[0], dict):
        return {key: stacked([one[key] for one in observations]) for key in observations[0]}
    return np.stack(observations)


def flattened(entry):
    """An entry as numbers in Gymnasium's order, in which a lamp is one-hot."""
    if isinstance(entry, dict):
        return np.concatenate([np.zeros(0), *(flattened(entry[key]) for key in sorted(entry))])
    if entry.dtype == np.int64:
        return np.eye(3)[entry - 1].ravel()
    return entry.ravel()


def numbers_at(episode, t):
    """The entries of state t that are no images, each flattened, in the order of her's states."""
    observation = observation_at(episode, t)
    keys = sorted(observation.keys() - {IMAGE, *GOALS}, key=lambda key: (key != "observation", key))
    numbers = {key: flattened(observation[key]) for key in keys}
    # Of a stack of goals, her keeps the newest.
    return numbers | {key: observation[key].ravel()[-2:] for key in GOALS}


def leaves_of(observation, path=()):
    """Yield each array of a nested observation, after the keys that lead to it."""
    for key, entry in observation.items():
        if isinstance(entry, dict):
            yield from leaves_of(entry, (*path, key))
        else:
            yield (*path, key), entry
