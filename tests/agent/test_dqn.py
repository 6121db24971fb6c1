"""Discrete actions and DQN."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import collected, first_batches, log_of, python_example, tiny

import her
from her.agent.algorithms.dqn import QNetwork
from her.plugins.built_in.losses import Demonstrations

STEPPED = "wide_tasks:Stepped-v0"


@pytest.mark.parametrize(
    ("kind", "choices"), [("discrete", [5]), ("multi", [3, 3]), ("binary", [2] * 4)]
)
def test_random_actions_are_uniform_and_stored_as_they_were_taken(kind, choices):
    settings = {"random_eps": 1, "episodes_per_worker": 100, "buffer_size": 2000}
    buffer = collected(tiny(env_name=STEPPED, env_kwargs={"kind": kind}, **settings)).buffer
    steps, env = buffer.steps_since(0), her.make_env(STEPPED, kind=kind).unwrapped
    actions = buffer.actions[steps.rows_at(steps.t)]
    np.testing.assert_allclose(actions.mean(0), 1 / np.repeat(choices, choices), atol=0.04)
    env.reset(seed=0)
    for action, before, after in zip(
        actions, steps.achieved_at(steps.t), steps.achieved_at(steps.t + 1), strict=True
    ):
        env.position = before
        assert env.step(buffer.layout.to_env_units(action))[0]["achieved_goal"] == pytest.approx(
            after, abs=1e-6
        )


def test_the_policy_takes_the_best_of_all_joint_actions_and_the_target_network_values_it():
    trainer = collected(tiny(env_name=STEPPED, env_kwargs={"kind": "multi"}))
    networks, (batch,) = trainer.model.networks, first_batches(trainer)
    trainer.model.target_weights.normal_(0, 0.2, generator=torch.manual_seed(0))
    every = trainer.task.layout.from_env_units([*itertools.product((-1, 0, 1), repeat=2)])
    online, target = (
        torch.stack([one.value(batch.next_inputs, torch.tensor(x).float()) for x in every])
        for one in (networks, networks.target)
    )
    np.testing.assert_array_equal(networks.actor(batch.next_inputs), every[online.argmax(0)])
    torch.testing.assert_close(online.mean(0), networks.actor.advantages(batch.next_inputs)[0])
    assert (online.argmax(0) != target.argmax(0)).any()
    following = target.gather(0, online.argmax(0, keepdim=True))[0]
    errors = trainer.learner.td_errors(replace(batch, return_bounds=(-99, 99)))
    expected = (
        batch.rewards + batch.discounts * following - networks.value(batch.inputs, batch.actions)
    )
    torch.testing.assert_close(errors, expected)


def test_cloning_costs_the_lead_of_the_best_action_over_the_one_that_was_shown():
    her.evaluate(her.train(tiny(env_name=STEPPED, n_epochs=1)), STEPPED, 3, record="shown.npz")
    settings = tiny(env_name=STEPPED, demos="shown.npz", demo_batch_size=8, bc_weight=3, seed=5)
    trainer = collected(settings)
    networks, (batch,) = trainer.model.networks, first_batches(trainer)
    inputs, shown = batch.inputs[batch.is_demo], batch.actions[batch.is_demo]
    values = torch.stack([networks.value(inputs, one) for one in torch.eye(shown.shape[1])], 1)
    leads = values.amax(1) - (values * shown).sum(1)
    cloning = Demonstrations(None)
    cloning.run = trainer.run
    assert cloning.cloning_loss(networks, batch).item() == pytest.approx(3 * leads.mean().item())
    assert leads.any()


@pytest.mark.slow
def test_the_guide_flips_bits_with_hindsight_and_not_without():
    exec(example := python_example("discrete.md"), space := {"__name__": "notebook"})
    assert float(log_of(space["folder"])[-1]["success_rate"]) > 0.8
    exec(example.replace('"tuned",', '"tuned", replay_k=0, near_miss=0,'), space)
    assert float(log_of(space["folder"])[-1]["success_rate"]) < 0.2


@pytest.mark.parametrize(("choices", "heads"), [((2, 2, 2, 2), [16]), ((20, 3, 5, 2), [60, 10])])
def test_entries_share_a_head_that_can_prefer_any_combination(choices, heads):
    network = QNetwork(her.Shapes(1, sum(choices), (), False, [0], [], choices=choices))
    assert network.head_sizes == heads
    one_hot = lambda picks: torch.cat([*map(torch.nn.functional.one_hot, picks, choices)])  # noqa: E731
    for picks in torch.tensor([[1, 0, 0, 1], [0, 1, 1, 0], [1, 1, 1, 1]]):
        action, inputs = one_hot(picks)[None].float(), torch.zeros(1, 1)
        (layer,) = network.duelling.layers
        layer.bias.data = torch.autograd.grad(network.value(inputs, action), layer.bias)[0]
        torch.testing.assert_close(network(inputs), action)
