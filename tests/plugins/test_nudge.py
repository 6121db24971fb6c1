"""The nudge: what it learns of the actions, and when it acts."""

import gymnasium
import numpy as np
import pytest
from support import collected, tiny

import her

SWAPPED = np.array([[0, -1], [1, 0]], np.float32)


def turned(env):
    return gymnasium.wrappers.TransformAction(env, lambda action: SWAPPED @ action, None)


def nudges(places, goal=(0, 0.9), action=(0, 0), **changes):
    """The actions along these places, after random episodes in which `action[0]` moves up."""
    config = tiny(nudge=0.8, random_eps=1, env_wrappers=[turned], buffer_size=5000, **changes)
    trainer = collected(config, cycles=20)
    steer = trainer.plugins[0].steer(np.random.default_rng(0))
    states = [np.array([*place, *place, *goal], float) for place in places]
    return np.array([steer(t, state, np.array(action, float)) for t, state in enumerate(states)])


def test_a_stall_gets_two_tries_with_the_action_that_has_moved_that_way():
    actions = nudges([(0, -0.5)] + [(0, 0)] * 12)
    assert np.flatnonzero(actions.any(axis=1)).tolist() == [5, 6, 10, 11]
    np.testing.assert_allclose(actions[5], [0.8, 0], atol=0.1)


def test_a_nudge_goes_on_while_it_gains_and_ends_at_the_goal():
    rising = [(0, height) for height in np.arange(0.1, 0.95, 0.1)]
    actions = nudges([(0, -0.5)] + [(0, 0)] * 5 + rising + [(0, 0.9)] * 9)
    assert np.flatnonzero(actions.any(axis=1)).tolist() == list(range(5, 13))


def test_an_object_that_has_not_moved_gets_none():
    assert not nudges([(0, 0)] * 20).any()


def test_the_policy_keeps_the_rest_of_its_action_and_a_longer_one():
    places = [(0, -0.5)] + [(0, 0)] * 5
    np.testing.assert_allclose(nudges(places, action=(-1, 0.5))[5], [0.8, 0.5], atol=0.2)
    assert nudges(places, action=(1, 0))[5].tolist() == [1, 0]


def test_discrete_actions_are_refused():
    with pytest.raises(her.InputError, match="--nudge adds to an action"):
        her.train(tiny(env_name="corridors:Corridors-v0", env_kwargs={"discrete": True}, nudge=1))
