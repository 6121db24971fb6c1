"""Losses, the normaliser and the optimiser, on numbers that can be worked out."""

import copy
import dataclasses

import numpy as np
import pytest
import torch
from made_up import BATCH, NETWORKS, algorithm_with, joined_batch, learner_for
from support import collected, tiny, trainer_for

from her.agent.algorithm import Networks
from her.agent.algorithms.ddpg import DDPG
from her.agent.inputs import Inputs, Normalizer
from her.envs.scales import Scales
from her.job.settling import _choose_precision


def test_critic_loss():
    # Targets: -1 + 0.5 * -6 = -4; -1, being terminal; -151, clipped to -5. Errors: 3, -1, 2.
    assert algorithm_with(DDPG).critic_loss(NETWORKS, BATCH) == pytest.approx((9 + 1 + 4) / 3)
    weighted = dataclasses.replace(BATCH, weights=torch.tensor([1.0, 0, 0.5]))
    assert algorithm_with(DDPG).critic_loss(NETWORKS, weighted) == pytest.approx((9 + 0 + 2) / 3)


def test_actor_loss():
    # The mean value is -2 + 0.5, and the mean squared action 0.25.
    assert algorithm_with(DDPG, action_l2=2).actor_loss(NETWORKS, BATCH) == pytest.approx(
        1.5 + 2 * 0.25
    )


@pytest.mark.parametrize("algorithm", ["ddpg", "td3", "sac", "tqc"])
def test_a_loss_gives_a_gradient_to_what_it_trains_and_to_nothing_else(algorithm):
    learner = learner_for(tiny(algorithm=algorithm))
    for name, loss in learner.losses.items():
        learner.model.trained.zero_grad()
        with learner.model.learning(loss.trains):
            loss.function(learner.model.networks, joined_batch([0])).backward()
        reached = {x for x, one in learner.model.trained.named_parameters() if one.grad is not None}
        assert {x.partition(".")[0] for x in reached} == {name.removesuffix("_loss")}


@pytest.mark.parametrize(("name", "stock"), [("adam", torch.optim.Adam), ("sgd", torch.optim.SGD)])
def test_updates_equal_those_of_torchs_own_optimisers(name, stock):
    config, batch = tiny(optimizer=name, lr_actor=0.01, lr_critic=0.02), joined_batch([0])
    learner = learner_for(config)
    twin = Networks(
        copy.deepcopy(learner.model.trained).requires_grad_(), learner.model.networks.target
    )
    ddpg = algorithm_with(DDPG, action_l2=1)
    optimisers = [stock(twin.actor.parameters(), lr=0.01), stock(twin.critic.parameters(), lr=0.02)]
    for _ in range(3):
        learner.update([batch])
        for loss, network in ((ddpg.actor_loss, twin.actor), (ddpg.critic_loss, twin.critic)):
            network.zero_grad()
            loss(twin, batch).backward()
        for optimiser in optimisers:
            optimiser.step()
    expected = torch.nn.utils.parameters_to_vector(
        [*twin.actor.parameters(), *twin.critic.parameters()]
    )
    torch.testing.assert_close(learner.model.weights, expected, atol=1e-5, rtol=0)


def test_targets_move_once_a_cycle_by_one_minus_polyak():
    trainer = trainer_for(tiny(polyak=0.75))
    before = trainer.model.weights.clone()
    trainer.run_cycle()
    expected = 0.75 * before + 0.25 * trainer.model.weights
    torch.testing.assert_close(trainer.model.target_weights, expected)
    assert not torch.equal(before, trainer.model.weights)


@pytest.mark.parametrize(
    ("width", "native", "expected"), [(256, True, "bf16"), (256, False, "fp32"), (32, True, "fp32")]
)
def test_auto_takes_bf16_only_where_it_is_faster(width, native, expected):
    config = tiny(precision="auto", batch_size=256, hidden_sizes=(width, width))
    assert _choose_precision(config, bf16_is_native=native).precision == expected


def test_the_normaliser_scales_floors_and_clips():
    normalizer = Normalizer.for_task(Inputs((0, 1), (), 200), Scales(floors=0.01), clip=5)
    for rows in ([[1.0, 7.0]], [[5.0, 7.0]]):
        normalizer.add(normalizer.sums_of(np.array(rows)))
    scaled = normalizer(np.array([[4.0, 7.02], [100.0, 0.0]]))
    np.testing.assert_allclose(scaled, [[0.5, 2], [5, -5]], atol=1e-4)


def test_the_normaliser_sees_relabelled_goals():
    # A stuck point achieves one goal, its position. With all goals relabelled, so does the mean.
    trainer = collected(tiny(env_name="toy_tasks:Stuck-v0", replay_k=1e9))
    position, _, goal = np.split(trainer.policy.normalizer.mean, 3)
    np.testing.assert_allclose(goal, position, atol=1e-6)


def test_inputs_are_columns_then_differences_and_clipped():
    inputs = Inputs(columns=(2, 0), differences=((1, 0),), clip=200)
    assert inputs(np.array([[1.0, 4.0, 900.0]])).tolist() == [[200, 1, 3]]


def test_exploration_has_the_noise_and_the_share_of_random_actions_asked_for():
    trainer = trainer_for(tiny(env_kwargs={"max_episode_steps": 200}))

    def actions(noise_eps=0.2, random_eps=0.3):
        noise = trainer.worker.exploration(trainer.task, 50, noise_eps, random_eps)
        return np.vstack([noise(t, np.arange(50), None, np.zeros((50, 2))) for t in range(200)])

    assert actions(random_eps=0).std() == pytest.approx(0.2, abs=0.005)
    assert actions(noise_eps=0).any(axis=1).mean() == pytest.approx(0.3, abs=0.02)
    assert np.abs(actions(noise_eps=5)).max() == 1


def test_correlated_noise_keeps_its_size():
    trainer = trainer_for(tiny(env_kwargs={"max_episode_steps": 200}))
    noise = trainer.worker.exploration(trainer.task, 200, 0.2, 0, correlation=0.8)
    actions = np.array([noise(t, np.arange(200), None, np.zeros((200, 2))) for t in range(200)])
    assert actions.std() == pytest.approx(0.2, abs=0.005)
    assert np.corrcoef(actions[1:].ravel(), actions[:-1].ravel())[0, 1] == pytest.approx(
        0.8, abs=0.01
    )
