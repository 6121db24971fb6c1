"""The buffer and relabelling, against plain lists."""

import copy
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import GAMMA, HORIZON, LAYOUT, capacities, episode_lengths, filled, sample

from her.config.settings import STRATEGIES


def arrays_of(batch):
    return [batch.states, batch.actions, batch.rewards, batch.discounts, batch.next_states]


def newest_that_fit(lengths, capacity):
    """The plain reference for what is stored: {episode: length}."""
    kept = dict(enumerate(lengths))
    n_states = capacity + int(np.ceil(capacity / HORIZON))
    while sum(kept.values()) > capacity or sum(kept.values()) + len(kept) > n_states:
        del kept[min(kept)]
    return kept


def allowed_goals(strategy, e, t, kept):
    """The plain reference for relabelling step t of episode e."""
    return {
        "future": {(e, later) for later in range(t + 1, kept[e] + 1)},
        "final": {(e, kept[e])},
        "episode": {(e, any_t) for any_t in range(1, kept[e] + 1)},
        "random": {(other, any_t) for other in kept for any_t in range(1, kept[other] + 1)},
        "none": set(),
    }[strategy]


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(lengths=episode_lengths, capacity=capacities)
@pytest.mark.slow
def test_goals_cover_exactly_what_the_strategy_allows(strategy, lengths, capacity):
    kept = newest_that_fit(lengths, capacity)
    seen = defaultdict(set)
    states = sample(filled(lengths, capacity), 10_000, strategy).states
    for e, t, _, _, *goal in states.astype(int).tolist():
        seen[e, t].add(tuple(goal))
    assert seen == {
        (e, t): allowed_goals(strategy, e, t, kept) | {(-1 - e, t)}
        for e in kept
        for t in range(kept[e])
    }


@given(lengths=episode_lengths, capacity=capacities, dead_end=st.booleans())
def test_each_transition_is_one_real_step_judged_by_its_new_goal(lengths, capacity, dead_end):
    batch = sample(filled(lengths, capacity, dead_end), 50)
    for row, (e, t, _, _, *goal) in enumerate(batch.states.astype(int).tolist()):
        assert batch.actions[row].tolist() == [e, t]
        assert batch.next_states[row].tolist() == [e, t + 1, e, t + 1, *goal]
        assert batch.rewards[row] == (0 if goal == [e, t + 1] else -1)
        assert batch.discounts[row] == (0 if dead_end and t + 1 == lengths[e] else GAMMA)


@given(lengths=episode_lengths, capacity=capacities)
def test_sampling_leaves_the_buffer_unchanged_and_a_restored_one_gives_the_same(lengths, capacity):
    buffer, restored = filled(lengths, capacity), filled([], capacity)
    before = copy.deepcopy(buffer.state_dict())
    restored.load_state_dict(before)
    np.testing.assert_equal(*(arrays_of(sample(one, 100)) for one in (buffer, restored)))
    np.testing.assert_equal(buffer.state_dict(), before)


@pytest.mark.parametrize("k", [0, 1, 4, 8])
def test_the_relabelled_share_is_k_over_k_plus_one(k):
    goals = sample(filled([5, 3], 10), 40_000, replay_k=k).states[:, LAYOUT.desired]
    assert (goals[:, 0] >= 0).mean() == pytest.approx(k / (k + 1), abs=0.01)


def test_every_step_is_as_likely_as_any_other_whatever_its_episodes_length():
    steps = sample(filled([5, 5, 1, 5, 2], 10), 40_000).states[:, :2]
    _, counts = np.unique(steps, axis=0, return_counts=True)
    np.testing.assert_allclose(counts, [5000] * 8, rtol=0.05)


def test_full_length_episodes_fill_the_capacity_exactly_in_float32():
    buffer = filled([HORIZON] * 9, 20)
    assert buffer.n_transitions == 20
    arrays = arrays_of(sample(buffer, 3))
    assert [array.dtype for array in arrays] == [np.float32] * 5
    stored = [value for value in buffer.state_dict().values() if isinstance(value, np.ndarray)]
    assert sum(array.nbytes for array in stored) == buffer.bytes_when_full(LAYOUT, 20, HORIZON)


@given(lengths=episode_lengths, capacity=capacities)
def test_a_draw_by_a_note_follows_it_over_the_steps_that_are_still_stored(lengths, capacity):
    kept, buffer = newest_that_fit(lengths, capacity), filled([], capacity)
    buffer.load_state_dict(filled(lengths, capacity).state_dict())
    steps = buffer.draw(20_000, np.random.default_rng(0), by="episode")
    episodes = steps.achieved_at(steps.t)[:, 0]
    assert (steps.t < steps.length).all()
    np.testing.assert_array_equal(steps.read("episode"), episodes + 1)
    expected = np.array([(e + 1) * kept.get(e, 0) for e in range(len(lengths))])
    found = np.bincount(episodes.astype(int), minlength=len(lengths))
    np.testing.assert_allclose(found / found.sum(), expected / expected.sum(), atol=0.02)


def test_a_return_that_is_cut_before_a_step_takes_none_after_it():
    batch = sample(filled([5], 5), 200, n_step=4, cut_return=lambda step: step.steps.t == 2)
    ends = dict(zip(batch.states[:, 1].tolist(), batch.next_states[:, 1].tolist(), strict=True))
    assert ends == {0: 2, 1: 2, 2: 5, 3: 5, 4: 5}
    np.testing.assert_array_equal(
        batch.discounts, GAMMA ** (batch.next_states - batch.states)[:, 1]
    )
