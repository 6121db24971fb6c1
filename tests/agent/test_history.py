"""A history and a memory: what they see, and that training, acting and export agree on it."""

from pathlib import Path

import numpy as np
import pytest
import torch
from remembering import Attending, Graph, along, played
from support import collected, tiny, tiny_flags, trainer_for

import her
from her.training.evaluation import Evaluator, values_along

CAMERA = {"env_name": "wide_tasks:Seen-v0", "env_kwargs": {"views": ["last", "small"]}}
BLIND_ACTOR = {**CAMERA, "actor_keys": ["achieved_goal", "desired_goal"]}
CASES = {
    "stack": {"history": 3},
    "gru": {"memory": "gru", "history": 4},
    "attention": {"plugins": [Attending], "history": 4},
    "sac": {"algorithm": "sac", "history": 2, "goal_offset": True, "offset_only": True},
    "dqn": {"env_name": "wide_tasks:Stepped-v0", "env_kwargs": {"kind": "multi"}, "history": 3},
    "cameras": {**CAMERA, "history": 3},
    "cameras and gru": {**CAMERA, "memory": "gru", "history": 3},
    "a critic's cameras": {**BLIND_ACTOR, "history": 3},
    "a critic's cameras and gru": {**BLIND_ACTOR, "memory": "gru", "history": 3},
    "goal images": {"env_name": "wide_tasks:Pictured-v0", "history": 3},
    "goal images and gru": {"env_name": "wide_tasks:Pictured-v0", "memory": "gru", "history": 3},
}


def trained(**settings):
    folder = her.train(tiny(n_epochs=1, n_cycles=2, **settings))
    policy = her.load_policy(folder, plugins=[Attending])
    return folder, policy, her.make_env(policy.env_name, **policy.env_kwargs)


@pytest.mark.parametrize("case", CASES)
def test_a_replayed_window_gives_the_action_that_was_taken(case):
    trainer = trainer_for(tiny(**CASES[case]))
    trainer.run_cycle()
    policy, task = trainer.result, trainer.task
    episodes = list(Evaluator(task, task.build_some(2), task.endings).roll_out(policy, [1, 2, 3]))
    buffer = her.ReplayBuffer(task.layout, 2 * task.horizon + 5, task.horizon)  # it wraps round
    for episode in episodes:
        buffer.add(episode.states, episode.actions)
    steps = buffer.steps_since(0)
    replayed = trainer.run.actions(steps.states_at(steps.t), steps)
    np.testing.assert_allclose(replayed, steps.actions_at(steps.t), atol=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_the_onnx_graph_follows_the_loaded_policy_through_whole_episodes(case, cli):
    folder, policy, env = trained(**CASES[case])
    assert cli("export", folder, "-o", "policy.onnx", "--allow-import")[0] == 0
    graph = Graph("policy.onnx")
    for seed in (1, 2):
        observations, actions = played(policy, env, seed)
        np.testing.assert_allclose(along(graph, observations), actions, atol=1e-4)


def test_the_stacked_inputs_are_the_changes_and_the_actions():
    trainer = collected(tiny(history=3, replay_k=0))
    steps = trainer.buffer.steps_since(0)
    places = steps.states_at(steps.t)[:, :4]  # the observation and the achieved goal
    changes = np.where(steps.t[:, None] > 0, np.diff(places, axis=0, prepend=0), 0)
    scaled = (changes - changes.mean(axis=0)) / changes.std(axis=0)
    actions = steps.actions_at(steps.t)
    inputs = trainer.run.inputs(steps.states_at(steps.t), steps).numpy()
    second = trainer.task.horizon  # the first step of the second episode
    expected = [scaled[second], [0, 0], scaled[second + 1], actions[second]]
    np.testing.assert_allclose(inputs[second + 1, 6:], np.concatenate(expected), atol=1e-4)


@pytest.mark.parametrize("case", ["gru", "attention", "stack"])
def test_an_earlier_observation_counts_and_an_earlier_goal_does_not(case):
    _, policy, env = trained(**CASES[case])
    length = CASES[case]["history"]
    observations = played(policy, env, 1)[0][:length]

    def last_action(**changed):
        policy.reset()
        policy(observations[0] | changed)
        state = policy.users_episodes.state_for(1, [])
        state._past.actions[:] = 0  # or the first goal would show in the first action
        return [policy(observation) for observation in observations[1:]][-1]

    assert (last_action(desired_goal=np.ones(2)) == last_action()).all()
    assert (last_action(observation=np.ones(2)) != last_action()).any()


def test_the_buffer_does_not_grow_with_the_history():
    sizes = [collected(tiny(history=length)).buffer.states.nbytes for length in (1, 12)]
    assert sizes[0] == sizes[1]


def test_a_history_of_one_is_the_run_without_one():
    files = [Path(her.train(tiny(**asked)), "policy.safetensors") for asked in ({}, {"history": 1})]
    assert files[0].read_bytes() == files[1].read_bytes()


@pytest.mark.parametrize(("limit", "length"), [(15, 15), (100, 64)])
def test_a_memory_reads_the_whole_episode_up_to_64_steps(limit, length):
    config = tiny(memory="gru", env_kwargs={"max_episode_steps": limit})
    assert trainer_for(config).settings.history == length


@pytest.mark.parametrize("keys", [None, ["achieved_goal", "desired_goal"]])
def test_the_memory_learns_and_has_a_target(keys):
    trainer = trainer_for(tiny(memory="gru", history=4, actor_keys=keys))
    before = trainer.model.trained["memory"].cell.weight_hh.clone()
    trainer.run_cycle()
    for networks in (trainer.model.trained, trainer.model.targets, trainer.model.acting):
        assert not torch.equal(networks["memory"].cell.weight_hh, before)


def test_the_replay_of_a_memorys_gradient_is_that_of_autograd():
    replayed, plain = (trainer_for(tiny(memory="gru", eager=eager)) for eager in (False, True))
    replayed.run_cycle()
    plain.run_cycle()
    np.testing.assert_allclose(replayed.model.weights, plain.model.weights, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"history": 0}, "--history must be at least 1"),
        ({"history": 10**9}, "Lower --history"),
        ({"history": 10**9, "plugins": ("remembering:Attending",)}, "Lower --history"),
        ({"history": 1, "memory": "gru"}, "needs a past"),
        ({"history": 65, "memory": "gru"}, "at most 64"),
        ({"memory": "lstm"}, "none or gru"),
        ({"memory": "gru", "plugins": ("remembering:Attending",)}, "both define `memory`"),
    ],
)
def test_a_history_that_cannot_be_is_refused_before_anything_is_written(refusal, settings, words):
    assert words in refusal("train", *tiny_flags(**settings))
    assert not [*Path().iterdir()]


def test_rows_of_a_batch_are_episodes_of_their_own():
    _, policy, env = trained(history=3)
    (first, first_actions), (second, second_actions) = (
        played(policy, env, seed) for seed in (1, 2)
    )

    def both(left, right):
        return policy({key: np.stack([left[key], right[key]]) for key in left})

    policy.reset()
    both(first[0], first[5])
    policy.reset([False, True])
    for t in range(5):
        actions = both(first[t + 1], second[t])
        np.testing.assert_allclose(actions, [first_actions[t + 1], second_actions[t]], atol=1e-6)
    with pytest.raises(her.InputError, match="began with 2 row"):
        policy(first[0])
    with pytest.raises(her.InputError, match="indices below 2"):
        policy.reset([2])


def test_a_policy_with_state_asks_for_its_first_reset_and_another_ignores_it():
    _, policy, env = trained(history=2)
    with pytest.raises(her.InputError, match=r"call reset\(\)"):
        policy(env.reset(seed=0)[0])
    _, plain, _ = trained()
    before = plain(env.reset(seed=0)[0])
    plain.reset()
    assert (plain(env.reset(seed=0)[0]) == before).all()


@pytest.mark.parametrize("case", ["stack", "gru"])
def test_a_loaded_critic_follows_an_episode_as_the_runs_own_does(case):
    trainer = trainer_for(tiny(**CASES[case]))
    for _ in range(2):
        trainer.run_cycle()
    folder, _, _ = trained(**CASES[case])
    critic = her.load_critic(folder)
    steps = trainer.buffer.steps_since(0)[np.arange(6)]
    states, actions = steps.states_at(steps.t), steps.actions_at(steps.t)
    critic.reset()
    values = [
        critic(dict(zip(trainer.task.layout.forms, np.split(state, 3), strict=True)), action)
        for state, action in zip(states, actions, strict=True)
    ]
    np.testing.assert_allclose(values, trainer.run.values(states, actions, steps), atol=1e-5)


def test_the_logged_values_see_the_past(monkeypatch):
    monkeypatch.setattr("her.training.evaluation._STATES_AT_ONCE", 12)
    trainer = collected(tiny(history=3), cycles=0)
    episode = trainer.roll_out()[0][0]
    trainer.buffer.add(episode.states, episode.actions)
    steps = trainer.buffer.steps_since(0)
    with_past = trainer.run.values(episode.states[:-1], episode.actions, steps)
    np.testing.assert_allclose(values_along(episode, trainer.run), with_past, atol=1e-6)
    assert abs(trainer.run.values(episode.states[:-1], episode.actions) - with_past).max() > 1e-3


class MirrorsStates(her.Plugin):
    def transform(self, transitions, rng):
        transitions.states *= -1
        transitions.next_states *= -1


class MirrorsOneAction(her.Plugin):
    def transform(self, transitions, rng):
        for values in (*transitions.all_states, transitions.actions):
            values *= -1


@pytest.mark.parametrize(
    ("plugin", "words"), [(MirrorsStates, "all_states"), (MirrorsOneAction, "all_actions")]
)
def test_a_transform_that_leaves_the_history_behind_is_refused(plugin, words):
    with pytest.raises(her.InputError, match=words):
        her.train(tiny(plugins=[plugin], history=2))


def test_fetchs_symmetries_move_the_history_with_its_step():
    fetch = {"env_name": "FetchPush-v4", "mirror": True, "rotations": 360, "n_step": 1}
    drawn = collected(tiny(**fetch, history=2)).sample(64)
    np.testing.assert_allclose(drawn.next_past.states[:, 0, :-3], drawn.states[:, :-3], atol=1e-6)
    np.testing.assert_array_equal(drawn.next_past.actions[:, 0], drawn.actions)
    assert abs(drawn.actions - drawn.steps.actions_at(drawn.steps.t)).max() > 0.5


class Sized(her.Plugin):
    memory = 100


def test_a_plugins_option_may_be_called_memory():
    assert trainer_for(tiny(plugins=[Sized])).settings.history == 1
