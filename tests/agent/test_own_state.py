"""An actor of a user's that carries state, and the two worked ideas that have one."""

import numpy as np
import pytest
import torch
from remembering import Graph, along, played
from support import ROOT, collected, tiny

import her

IDEAS = {
    "chunks": f"{ROOT}/experiments/ideas/chunks.py:Chunks",
    "two levels": f"{ROOT}/experiments/ideas/two_levels.py:TwoLevels",
}


@pytest.mark.parametrize(
    "more", [{}, {"history": 2, "actor_keys": ["observation", "desired_goal"]}]
)
@pytest.mark.parametrize("idea", IDEAS)
def test_the_state_is_carried_through_loading_and_export(idea, more, cli):
    folder = her.train(tiny(algorithm=IDEAS[idea], n_step=3, n_epochs=1, **more))
    policy = her.load_policy(folder, allow_import=True)
    observations, actions = played(policy, her.make_env(policy.env_name), 1)
    assert cli("export", folder, "-o", "policy.onnx", "--allow-import")[0] == 0
    np.testing.assert_allclose(along(Graph("policy.onnx"), observations), actions, atol=1e-4)

    # Between two decisions, neither policy looks at the goal.
    moved = [one | {"desired_goal": np.ones(2)} for one in observations]
    assert (along(policy, [observations[0], *moved[1:3]]) == actions[:3]).all()
    assert (along(policy, [*observations[:3], moved[3]])[3] != actions[3]).any()


def test_a_chunk_is_taken_whole_in_training_and_each_step_counts():
    quiet = {"noise_eps": 0, "random_eps": 0, "episodes_per_worker": 3}
    trainer = collected(tiny(algorithm=IDEAS["chunks"], n_step=4, **quiet), cycles=0)
    (episodes,) = trainer.roll_out()
    for episode in episodes:
        decided = trainer.run.actions(episode.states[:-1:4]).reshape(-1, 2)
        np.testing.assert_allclose(episode.actions, decided[: len(episode)], atol=1e-6)
    assert trainer.collect().steps == 3 * trainer.task.horizon


def test_a_batch_has_the_actions_that_earned_each_return():
    trainer = collected(tiny(algorithm=IDEAS["chunks"], n_step=3))
    steps = trainer.buffer.steps_since(0)
    drawn = trainer.replay(steps, np.random.default_rng(0))
    taken = drawn.actions[:15]  # of the first episode
    padded = np.concatenate([taken, taken[[-1, -1]]])
    expected = np.stack([padded[1:16], padded[2:17]], axis=1)
    np.testing.assert_array_equal(drawn.later_actions[:15], expected)
    assert trainer.batches(1)[0][0].actions.shape == (32, 6)


def test_a_loaded_critic_values_a_whole_chunk():
    folder = her.train(tiny(algorithm=IDEAS["chunks"], n_step=3, n_epochs=1))
    critic = her.load_critic(folder, allow_import=True)
    first, _ = her.make_env("toy_tasks:Point-v0").reset(seed=0)
    assert critic(first, np.zeros((3, 2))) != critic(first, np.eye(3, 2)[::-1])
    with pytest.raises(her.InputError, match=r"shape \(3, 2\)"):
        critic(first, np.zeros(2))


class Carrying(torch.nn.Module):
    state_size = 3

    def __init__(self, shapes, fault):
        super().__init__()
        self.layer, self.fault = torch.nn.Linear(shapes.inputs, shapes.actions), fault

    def forward(self, inputs):
        return self.layer(inputs).tanh()

    def step(self, inputs, state):
        return {
            "none": (self(inputs), state),
            "no state": self(inputs),
            "a wider state": (self(inputs), state.repeat(1, 2)),
            "unbounded": (self.layer(inputs), state),
        }[self.fault]


class Faulty(her.Plugin):
    def __init__(self, fault):
        self.fault = fault

    def actor(self, shapes):
        return Carrying(shapes, self.fault)


@pytest.mark.parametrize(
    ("fault", "algorithm", "words"),
    [
        ("no state", "ddpg", r"next state of the shape \(7, 3\)"),
        ("a wider state", "ddpg", r"not a Tensor of the shape \(7, 6\)"),
        ("unbounded", "ddpg", r"keep actions in \[-1, 1\]"),
        ("none", "sac", "Define explore_with_state"),
    ],
)
def test_a_mistake_in_carrying_state_is_named(fault, algorithm, words):
    options = {"Faulty": {"fault": fault}}
    with pytest.raises(her.InputError, match=words):
        her.train(tiny(plugins=[Faulty], plugin_kwargs=options, algorithm=algorithm))
