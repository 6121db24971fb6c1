"""Each entry and pixel that the actor is said to see, if it has varied, can change its action."""

import numpy as np

import her
from ledger import matching
from ledger.controls import action_space
from ledger.observations import GOALS, IMAGE, leaves_of, observation_at, stacked
from ledger.stateful import loaded

_TRIED_STATES = 4
# Effects are fractions of the actions' range, or of the reward unit. Rounding stays below the
# first. A usual pixel has about 1e-3, and one of small codes that were divided by 255 has 4e-6.
_LEAST_EFFECT = 5e-7
_LEAST_MEDIAN_EFFECT = 2e-5


def check_sight(trial):
    for run in trial.runs:
        episodes = run.brought + [one for _, one in matching.collected(run) if one is not None]
        seen = stacked([observation_at(one, t) for one in episodes for t in range(len(one))])
        response = _response_of(run, episodes[0].steps[0].action)
        free = _rows_off_the_bounds(run, seen, response)
        for path, values in leaves_of(seen):
            places = _places_that_varied(run.kind, path, values)
            if places and len(free):
                effects = _effects(response, seen, path, places, free)
                _check_effects(run, path, places, effects)


def _check_effects(run, path, places, effects):
    name = ".".join(path)
    keys = run.asked.get("actor_keys")
    if keys and path[0] not in keys:
        assert effects.max() < _LEAST_EFFECT, f"sight: the actor sees {name}, against its keys."
        return
    unseen = [
        place for place, effect in zip(places, effects, strict=True) if effect < _LEAST_EFFECT
    ]
    assert not unseen, (
        f"sight: {len(unseen)} of {len(places)} places in {name} varied, but cannot change the "
        f"action. The first are {unseen[:4]}."
    )
    assert np.median(effects) > _LEAST_MEDIAN_EFFECT, (
        f"sight: {name} is too faint to learn from, with an effect of {np.median(effects):.2g}."
    )


def _response_of(run, some_action):
    """A discrete action seldom flips, so there the value that it is chosen by stands in for it."""
    if run.kind.is_discrete:
        critic = her.load_critic(run.folder)

        def value(observations):
            actions = np.array([some_action] * len(observations["desired_goal"]))
            critic.reset()
            return critic(observations, actions)[:, None] / run.facts["scales"]["reward"]

        return value
    policy = loaded(run.folder)
    low, high = run.action_bounds

    def action(observations):
        policy.reset()
        return policy(observations) / (high - low)

    return action


def _rows_off_the_bounds(run, seen, response):
    """A warm start on narrower bounds clips its actions, and those show no small change."""
    responses = response(seen)
    if run.kind.is_discrete:
        return np.arange(len(responses))
    low, high = run.action_bounds
    space = action_space(run.kind)
    ends = (np.isclose(responses * (high - low), bound) for bound in (space.low, space.high))
    is_clipped = np.logical_or(*ends).reshape(len(responses), -1).all(axis=1)
    assert run.asked.get("init_from") or not is_clipped.all(), "sight: every action is at a bound."
    return np.flatnonzero(~is_clipped)


def _places_that_varied(kind, path, values):
    varied = (values != values[0]).any(axis=0)
    if path[0] in GOALS and kind.frames > 1:
        varied[:-1] = False
    if path[0] == IMAGE:  # An encoder loses pixels at its borders, and all would take too long.
        frame_axes = (slice(None),) * (kind.frames > 1)
        varied[(*frame_axes, slice(1, -1), slice(1, -1))] = False
    return [tuple(place.tolist()) for place in np.argwhere(varied)]


def _effects(response, seen, path, places, free):
    """For each place, the most that another of its real values changes the response."""
    values = _entry(seen, path)
    tried = free[np.linspace(0, len(free) - 1, _TRIED_STATES).astype(int)]
    observations = _rows_of(seen, np.tile(tried, len(places) + 1))
    changed = _entry(observations, path)
    for number, place in enumerate(places, start=1):
        column = values[(slice(None), *place)]
        is_low = column[tried] < column.mean()
        rows = slice(number * _TRIED_STATES, (number + 1) * _TRIED_STATES)
        changed[(rows, *place)] = np.where(is_low, column.max(), column.min())
    responses = response(observations).reshape(len(places) + 1, -1)
    return abs(responses[1:] - responses[0]).max(axis=1)


def _entry(observations, path):
    for key in path:
        observations = observations[key]
    return observations


def _rows_of(observations, rows):
    if isinstance(observations, dict):
        return {key: _rows_of(entry, rows) for key, entry in observations.items()}
    return observations[rows]
