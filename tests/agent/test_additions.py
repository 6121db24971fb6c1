"""The metric critic, the slower actor and the penalty on a saturated tanh."""

import pytest
import torch
from support import some_observations, tiny, trainer_for

import her
from her.agent.critics import MetricCritic
from her.store.stored_networks import read_networks


def test_the_metric_critic_is_a_bias_minus_two_distances():
    critic = MetricCritic(her.Shapes(3, 2, (8, 8), False, state=[0, 2], goal=[1]), features=2)
    with torch.no_grad():
        for tower in (critic.start.inner.body, critic.end):
            tower.layers[-1].weight.zero_()
        critic.end.layers[-1].bias.fill_(1)
        for outputs, value in (([4, 5, 3, -9, 11], 10 - 5 - 2), ([1, 1, 0, -9, 1], 0)):
            critic.start.inner.body.layers[-1].bias.copy_(torch.tensor(outputs))
            found = critic(torch.randn(4, 3), torch.randn(4, 2)).tolist()
            assert found == pytest.approx([value] * 4, abs=1e-3)


def test_its_action_tower_is_blind_to_the_goal():
    critic = MetricCritic(her.Shapes(3, 2, (8, 8), True, state=[0, 2], goal=[1]), features=4)
    inputs, actions = torch.tensor([[1.0, 2, 3], [1, 9, 3], [1, 2, 9]]), torch.ones(3, 2)
    first, other_goal, other_state = critic.start(inputs, actions).T
    assert torch.allclose(first, other_goal)
    assert not torch.allclose(first, other_state)


def test_it_is_loaded_and_inherited():
    source = her.train(tiny(metric_features=3))
    frozen = her.train(tiny(init_from=str(source), lr_critic=1e-12, n_epochs=1, n_cycles=1))
    before, after = (read_networks(one).weights for one in (source, frozen))
    name = "critic.end.layers.1.weight"
    assert before[name].shape == (7, 16)
    assert after[name] == pytest.approx(before[name], abs=1e-6)
    seen = some_observations(5)
    assert len(set(her.load_critic(frozen)(seen, seen["observation"]))) == 5


def test_the_actor_learns_once_in_its_interval():
    trainer = trainer_for(tiny(actor_interval=3, n_batches=7))
    trainer.run_cycle()
    assert trainer.learner.optimizer.state_dict()["steps"].tolist() == [2, 7]


def test_only_the_saturation_penalty_pulls_on_a_saturated_action():
    def slope(**penalties):
        before = torch.tensor([[4.0]], requires_grad=True)
        algorithm = trainer_for(tiny(**penalties)).algorithm
        algorithm.action_penalty(before.tanh()).backward()
        return before.grad.item()

    assert slope(relative_action_l2=1) < 0.01
    assert slope(relative_action_l2=0, saturation_penalty=0.5) == pytest.approx(4, rel=0.01)


class Squashed(torch.nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs).tanh()


class OwnTanh(her.Plugin):
    def actor(self, shapes):
        return Squashed(shapes.inputs, shapes.actions)


class OwnTanhLayer(her.Plugin):
    def actor(self, shapes):
        return torch.nn.Sequential(torch.nn.Linear(shapes.inputs, shapes.actions), torch.nn.Tanh())


@pytest.mark.parametrize("plugins", [[], [OwnTanh], [OwnTanhLayer]])
@pytest.mark.parametrize("size", [4, 12, 100])
def test_that_penalty_pulls_at_any_size(plugins, size, capsys):
    settings = {"saturation_penalty": 1, "relative_action_l2": 0, "optimizer": "sgd"}
    trainer = trainer_for(tiny(plugins=plugins, **settings, lr_actor=1e-5, n_batches=3))
    model = trainer.model
    *_, weight, bias = model.trained["actor"].parameters()
    with model.editing():
        weight.zero_()
        bias.fill_(size)
    trainer.run_cycle()
    # The mean square of two entries has the slope `size` in each.
    assert (size - bias).tolist() == pytest.approx([3e-5 * size] * 2, rel=0.05)
    assert "plain autograd" not in capsys.readouterr().err
