"""Logged episodes for `--demos` and `--dataset`, written as the manual's table of arrays says."""

from dataclasses import replace

import numpy as np

from ledger.observations import (
    GOALS,
    IMAGE,
    TEXT,
    leaves_of,
    numbers_at,
    observation_at,
    shown_by_task,
)
from ledger.records import Ledger, writing_to
from ledger.walker import Walker

_EPISODES = 14


def record_episodes(draw):
    """Random episodes, on a task whose actions may have another range than the drawn one's."""
    kind = replace(draw.kind, action_range=draw.use.logged_action_range)
    rng = np.random.default_rng(draw.seed)
    with writing_to(Ledger()) as ledger:
        walker = Walker(kind)
    walker.action_space.seed(draw.seed)
    for _ in range(_EPISODES):
        walker.reset(seed=int(rng.integers(2**31)))
        is_cut = draw.use.logged_lengths == "uneven"
        length = rng.integers(2, kind.horizon + 1) if is_cut else kind.horizon
        while not walker.episode.is_over and len(walker.episode) < length:
            walker.step(walker.action_space.sample())
    return ledger.episodes


def write_episodes(path, episodes, use):
    if use.logged_layout != "padded":
        by_step = [_row_of(one, t, use) for one in episodes for t in range(len(one))]
        np.savez(path, **{name: [row[name] for row in by_step] for name in by_step[0]})
        return
    longest = max(map(len, episodes))
    by_episode = [_arrays_of(episode, use, longest) for episode in episodes]
    arrays = {name: np.array([one[name] for one in by_episode]) for name in by_episode[0]}
    np.savez(path, **arrays)


def _arrays_of(episode, use, longest):
    # Beyond its length, an episode repeats its last row, which her must not read.
    states = [_entries_at(episode, min(t, len(episode)), use) for t in range(longest + 1)]
    steps = [episode.steps[min(t, len(episode) - 1)] for t in range(longest)]
    arrays = {name: [state[name] for state in states] for name in states[0]}
    arrays["action"] = [step.action for step in steps]
    arrays["length"] = len(episode)
    arrays["dead_end"] = episode.steps[-1].fell
    if use.logged_rewards != "absent":
        arrays["reward"] = [_reward_of(step, episode, use) for step in steps]
    return arrays


def _reward_of(step, episode, use):
    return step.reward + 10 * episode.kind.reward_unit * (use.logged_rewards == "foreign")


def _row_of(episode, t, use):
    """One step, as D4RL has it."""
    step = episode.steps[t]
    row = {"actions": step.action, "terminals": step.fell}
    row["timeouts"] = t == len(episode) - 1 and not step.fell
    if use.logged_rewards != "absent":
        row["rewards"] = _reward_of(step, episode, use)
    for name, time in {"observations": t, "next_observations": t + 1}.items():
        shown = observation_at(episode, time)
        if use.logged_layout == "flat, beneath the wrapper":
            shown = shown_by_task(episode.kind, episode.states[time])
        row |= {"/".join(keys): one for keys, one in leaves_of({name: shown}) if TEXT not in keys}
    return row


def _entries_at(episode, t, use):
    entries = numbers_at(episode, t)
    shown = observation_at(episode, t)
    for key in [key for key in entries if key not in ("observation", *GOALS)]:
        if use.logged_entries == "appended":
            entries["observation"] = np.concatenate([entries["observation"], entries.pop(key)])
        else:
            entries[key] = shown[key]
    if IMAGE in shown:
        entries[f"image:{IMAGE}"] = shown[IMAGE]
    return entries
