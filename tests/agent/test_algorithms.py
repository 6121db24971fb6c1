"""TD3 and SAC."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from made_up import BATCH, Fakes
from support import collected, first_batches, log_of, some_observations, tiny, trainer_for
from torch.distributions import Normal, TanhTransform, TransformedDistribution

import her
from her.agent.networks import GaussianActor, Temperature
from her.agent.sac import SAC
from her.agent.td3 import TD3
from her.store.policy_file import policy_bytes


def twins(inputs, actions):
    return torch.stack([inputs + actions, inputs + actions - 1])


class FixedActor:
    def sample(self, inputs, noise):
        return noise, torch.full((3,), 2.0)


TWINS = Fakes(
    critic=lambda inputs, actions: torch.stack([inputs, inputs]),
    target=Fakes(actor=torch.zeros_like, critic=twins),
    temperature=Temperature(0.5),
)
NOISY = replace(BATCH, noise=torch.tensor([1.0, 0, -1]), next_noise=torch.tensor([5.0, 0, 0]))


def test_td3_targets_take_the_lower_twin_of_an_action_with_clipped_noise():
    # The noise is 0.2 * 5, clipped to 0.5. Targets: -1 + 0.5 * (-2 + 0.5 - 1); -1; clipped to -5.
    expected = (1.25**2 + 1 + 4) / 3
    assert TD3(0, 2, 0.2, 0.5).critic_loss(TWINS, NOISY) == pytest.approx(expected)


def test_sac_losses():
    networks, sac = Fakes(**vars(TWINS), actor=FixedActor()), SAC(0, 0.5, target_entropy=1)
    # Entropy costs 0.5 * 2. The first target is -1 + 0.5 * (-2 + 5 - 1 - 1).
    assert sac.critic_loss(networks, NOISY) == pytest.approx((0.5**2 + 1 + 4) / 3)
    networks.critic = twins
    assert sac.actor_loss(networks, NOISY).item() == pytest.approx(3 + 1)
    loss = sac.temperature_loss(networks, NOISY)
    # The entropy of -2 is 3 short, so the temperature must rise.
    assert torch.autograd.grad(loss, networks.temperature.logarithm)[0] == pytest.approx(-3)


def test_sacs_densities_are_those_of_torchs_distributions():
    torch.manual_seed(0)
    actor, inputs = GaussianActor(3, 2, [8]), torch.randn(50, 3)
    actions, log_densities = actor.sample(inputs, torch.randn(50, 2))
    means, log_deviations = actor.body(inputs).chunk(2, dim=-1)
    stock = TransformedDistribution(Normal(means, log_deviations.exp()), TanhTransform())
    torch.testing.assert_close(log_densities, stock.log_prob(actions).sum(-1), atol=1e-2, rtol=0)
    assert actor.sample(inputs, torch.full((50, 2), 100.0))[1].isfinite().all()


@pytest.mark.parametrize(("algorithm", "bounds"), [("td3", (-50, 0)), ("sac", (-np.inf, np.inf))])
def test_only_sacs_targets_are_not_clipped(algorithm, bounds):
    assert first_batches(collected(tiny(algorithm=algorithm)))[0].return_bounds == pytest.approx(
        bounds
    )


def test_td3_steps_its_actor_once_in_policy_delay_updates():
    trainer = trainer_for(tiny(algorithm="td3", policy_delay=3, n_batches=7))
    trainer.run_cycle()
    assert trainer.replica.learner.state_dict()["optimizer"]["steps"].tolist() == [2, 7]


def test_the_first_critic_follows_the_first_twin_as_it_learns():
    trainer = trainer_for(tiny(algorithm="td3"))
    trainer.run_cycle()
    networks, (batch,) = trainer.replica.learner.networks, first_batches(trainer)
    first, second = networks.critic(batch.inputs, batch.actions)
    values = networks.value(batch.inputs, batch.actions)
    assert torch.equal(values, first)
    assert not torch.equal(values, second)
    assert not values.requires_grad


def test_sacs_policy_file_holds_the_mean_action(tmp_path):
    trainer = trainer_for(tiny(algorithm="sac"))
    trainer.run_cycle()
    (tmp_path / "saved").write_bytes(policy_bytes(trainer.replica.result))
    observations = some_observations(5)
    states = np.concatenate(list(observations.values()), axis=1)
    policy = trainer.replica.policy
    mean, _ = policy.actor.sample(policy.tensor_of(states), torch.zeros(5, 2))
    np.testing.assert_allclose(her.load_policy("saved")(observations), mean, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["td3", "sac"])
def test_each_algorithm_learns(algorithm):
    settings = {"n_cycles": 40, "n_batches": 21, "batch_size": 64, "buffer_size": 2000}
    rates = {"lr_actor": 0.005, "lr_critic": 0.005, "polyak": 0.5, "gamma": 0.8, "action_l2": 0.1}
    folder = her.train(tiny(algorithm=algorithm, n_test_rollouts=20, **settings, **rates))
    assert float(log_of(folder)[-1]["success_rate"]) >= 0.9


@pytest.mark.parametrize("flags", ["--policy-delay 3", "--target-entropy -1", "--no-q-filter"])
def test_a_setting_that_would_do_nothing_is_refused(refusal, flags):
    assert " is for " in refusal("train", *flags.split())
