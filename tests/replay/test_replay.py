"""The buffer and relabelling, against plain lists.

Episodes are index-coded: state t of episode e has achieved (e, t), and pursues (-1 - e, t).
So a sampled goal says where it came from.
"""

import copy
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from her.envs.layout import Layout
from her.envs.reward_range import RewardRange
from her.envs.task import Task
from her.replay.buffer import ReplayBuffer
from her.replay.relabel import Relabeller
from her.replay.strategies import STRATEGIES

HORIZON, GAMMA = 5, 0.5
LAYOUT = Layout(2, 2, (-1.0, -1.0), (1.0, 1.0))
EXACT_MATCH = SimpleNamespace(
    observation_space={"achieved_goal": spaces.Box(-np.inf, np.inf, (2,))},
    get_wrapper_attr=lambda name: lambda a, b, info: (a == b).all(axis=-1) - 1.0,
)
episode_lengths = st.lists(st.integers(1, HORIZON), min_size=1, max_size=12)
capacities = st.integers(HORIZON, 4 * HORIZON)


def filled(lengths, capacity, dead_end=False):
    buffer = ReplayBuffer(LAYOUT, capacity, HORIZON)
    for e, length in enumerate(lengths):
        states = np.array([[e, t, e, t, -1 - e, t] for t in range(length + 1)])
        buffer.add(states, states[:-1, :2], dead_end=dead_end, infos=None)
    return buffer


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


def sample(buffer, count, strategy="future", replay_k=4, **options):
    task = Task("coded", {}, LAYOUT, HORIZON, "is_success")
    relabel = Relabeller(
        task, EXACT_MATCH, RewardRange(), STRATEGIES[strategy], replay_k, GAMMA, **options
    )
    rng = np.random.default_rng(0)
    return relabel(buffer.draw(count, rng), rng)


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(lengths=episode_lengths, capacity=capacities)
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
    np.testing.assert_equal(vars(sample(buffer, 100)), vars(sample(restored, 100)))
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
    *arrays, _ = vars(sample(buffer, 3)).values()
    assert [array.dtype for array in arrays] == [np.float32] * 5
    stored = [value for value in buffer.state_dict().values() if isinstance(value, np.ndarray)]
    assert sum(array.nbytes for array in stored) == buffer.bytes_when_full(LAYOUT, 20, HORIZON)
