"""TD3, SAC, TQC, and algorithms that users write."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from made_up import BATCH, Fakes, algorithm_with
from support import (
    collected,
    first_batches,
    log_of,
    python_example,
    some_observations,
    timeless_log,
    tiny,
    tiny_flags,
    trainer_for,
)
from torch.distributions import Normal, TanhTransform, TransformedDistribution

import her
from her.agent.algorithms.sac import SAC
from her.agent.algorithms.td3 import TD3
from her.agent.networks import GaussianActor, Temperature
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
    td3 = algorithm_with(TD3, target_noise=0.2, target_noise_clip=0.5)
    assert td3.critic_loss(TWINS, NOISY) == pytest.approx(expected)


def test_sac_losses():
    networks, sac = Fakes(**vars(TWINS), actor=FixedActor()), algorithm_with(SAC, target_entropy=1)
    # Entropy costs 0.5 * 2. The first target is -1 + 0.5 * (-2 + 5 - 1 - 1).
    assert sac.critic_loss(networks, NOISY) == pytest.approx((0.5**2 + 1 + 4) / 3)
    networks.critic = twins
    assert sac.actor_loss(networks, NOISY).item() == pytest.approx(3 + 1)
    loss = sac.temperature_loss(networks, NOISY)
    # The entropy of -2 is 3 short, so the temperature must rise.
    assert torch.autograd.grad(loss, networks.temperature.logarithm)[0] == pytest.approx(-3)


def test_tqc_drops_the_highest_pooled_quantiles_and_takes_the_quantile_huber_loss():
    tqc = algorithm_with(her.TQC, 2, 1, action_l2=4)
    networks = Fakes(
        actor=Fakes(sample=lambda inputs, noise: (torch.tensor([0.5]), torch.tensor([2.0]))),
        critic=lambda *_: torch.tensor([[[-3.0], [-1]], [[-3], [-1]]]),
        target=Fakes(critic=lambda *_: torch.tensor([[[-1.0], [9]], [[5], [-3]]])),
        temperature=lambda: 0.5,
    )
    batch = replace(BATCH, rewards=torch.tensor([-1.0]), discounts=torch.tensor([0.5]))
    # -3 and -1 are kept, and the targets are -3 and -2. The levels are 1/4 and 3/4.
    assert tqc.critic_loss(networks, batch) == pytest.approx((0 + 0.5 + 1.5 + 0.5) / 4 / 4)
    assert tqc.actor_loss(networks, batch) == pytest.approx(2 + 1 + 4 * 0.25)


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
    assert trainer.learner.state_dict()["optimizer"]["steps"].tolist() == [2, 7]


def test_the_first_critic_follows_the_first_twin_as_it_learns():
    trainer = trainer_for(tiny(algorithm="td3"))
    trainer.run_cycle()
    networks, (batch,) = trainer.model.networks, first_batches(trainer)
    first, second = networks.critic(batch.inputs, batch.actions)
    values = networks.value(batch.inputs, batch.actions)
    assert torch.equal(values, first)
    assert not torch.equal(values, second)
    assert not values.requires_grad


@pytest.mark.parametrize("algorithm", ["sac", "tqc"])
def test_a_gaussian_actors_policy_file_holds_the_mean_action(tmp_path, algorithm):
    trainer = trainer_for(tiny(algorithm=algorithm))
    trainer.run_cycle()
    (tmp_path / "saved").write_bytes(policy_bytes(trainer.result))
    observations = some_observations(5)
    states = np.concatenate(list(observations.values()), axis=1)
    policy = trainer.policy
    mean, _ = policy.actor.sample(policy.tensor_of(states), torch.zeros(5, 2))
    np.testing.assert_allclose(her.load_policy("saved")(observations), mean, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["td3", "sac", "tqc"])
def test_each_algorithm_learns(algorithm):
    options = {"quantiles": 5, "dropped": 1} if algorithm == "tqc" else {}
    settings = {"n_cycles": 40, "n_batches": 21, "batch_size": 64, "buffer_size": 2000}
    rates = {"lr_actor": 0.005, "lr_critic": 0.005, "polyak": 0.5, "gamma": 0.8, "action_l2": 0.1}
    folder = her.train(
        tiny(algorithm=algorithm, algorithm_kwargs=options, n_test_rollouts=20, **settings, **rates)
    )
    assert float(log_of(folder)[-1]["success_rate"]) >= 0.9


@pytest.mark.parametrize("flags", ["--policy-delay 3", "--target-entropy -1", "--no-q-filter"])
def test_a_setting_that_would_do_nothing_is_refused(refusal, flags):
    assert " is for " in refusal("train", *flags.split())


@pytest.fixture
def gcsl(monkeypatch):
    """The guide's algorithm, which has an actor of its own and no critic."""
    Path("gcsl.py").write_text(python_example("algorithms.md"))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "gcsl", raising=False)
    return {"algorithm": "gcsl:Gcsl", "algorithm_kwargs": {"width": 16}}


def test_an_algorithm_with_no_critic_learns(gcsl):
    settings = {"n_cycles": 20, "n_batches": 10, "lr_actor": 0.01, "n_test_rollouts": 20}
    folder = her.train(tiny(**gcsl, **settings, eager=True))
    assert float(log_of(folder)[-1]["success_rate"]) >= 0.7
    assert not {"mean_q", "critic_loss"} & {*log_of(folder)[-1]}
    with pytest.raises(her.InputError, match="has no critic"):
        her.load_critic(folder, allow_import=True)


def test_a_users_algorithm_resumes_only_with_consent_and_unedited(gcsl, refusal):
    her.train(tiny(**gcsl, run_dir="run", n_epochs=1))
    del sys.modules["gcsl"]
    resume = ("train", "--resume", "run", "--env-name", "toy_tasks:Point-v0")
    assert "--algorithm gcsl:Gcsl" in refusal(*resume)
    assert "gcsl" not in sys.modules
    her.resume("run", allow_import=True, n_epochs=2, eager=True)
    assert timeless_log("run") == timeless_log(her.train(tiny(**gcsl)))
    Path("gcsl.py").write_text(Path("gcsl.py").read_text().replace("GELU", "ReLU"))
    assert "another version of gcsl:Gcsl" in refusal(*resume, "--allow-import")


@pytest.mark.slow
def test_a_users_greedy_policy_loads_in_eval_mode_and_is_evaluated_and_exported(gcsl, cli, refusal):
    trainer = trainer_for(config := tiny(**gcsl, n_epochs=1, n_cycles=1))
    trainer.run_cycle()
    folder, seen = her.train(config), some_observations(5)
    expected = trainer.policy(seen)
    np.testing.assert_array_equal(her.load_policy(folder, allow_import=True)(seen), expected)
    assert "--allow-import" in refusal("eval", folder, "--env-name", "toy_tasks:Point-v0")
    assert json.loads(cli("eval", folder, "--allow-import", "--json")[1])["episodes"] == 100
    assert cli("export", folder, "-o", "own.onnx", "--allow-import")[0] == 0
    feed = {entry: values.astype(np.float32) for entry, values in seen.items()}
    (actions,) = onnxruntime.InferenceSession("own.onnx").run(None, feed)
    np.testing.assert_allclose(actions, expected, atol=1e-5)
    warm = her.train(replace(config, init_from=str(folder / "policy.safetensors"), lr_actor=1e-9))
    weights = [
        her.load_policy(x, allow_import=True).actor[0].weight.detach() for x in (folder, warm)
    ]
    np.testing.assert_allclose(*weights, atol=1e-6)


def test_a_subclass_keeps_the_stock_policy_file_and_its_unmarked_override_is_a_loss():
    class Doubled(her.TQC):
        n_critics = 3

        def critic_loss(self, networks, batch):
            return 0 * super().critic_loss(networks, batch) + 7

    folder = her.train(tiny(algorithm=Doubled, algorithm_kwargs={"quantiles": 3}, n_epochs=1))
    assert float(log_of(folder)[0]["critic_loss"]) == 7
    seen = some_observations(3)
    actions = her.load_policy(folder)(seen)
    assert her.load_critic(folder, plugins=[Doubled])(seen, actions).shape == (3,)
    with pytest.raises(her.InputError, match="allow-import"):
        her.load_critic(folder)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("tqcc", "Did you mean tqc?"),
        ("toy_plugins:OwnActor", "subclass of her.Algorithm"),
        ("her:Algorithm", "has no loss"),
        ('tqc --algorithm-kwargs {"quantile":3}', "Did you mean quantiles?"),
        ('tqc --algorithm-kwargs {"quantiles":2}', "dropped < quantiles"),
        ('ddpg --algorithm-kwargs {"quantiles":2}', "Its options are: none"),
    ],
)
def test_a_wrong_algorithm_is_refused_before_any_file(refusal, flags, message):
    assert message in refusal("train", *tiny_flags(), "--algorithm", *flags.split())
    assert not list(Path().iterdir())
