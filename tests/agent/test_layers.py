"""Random and stateful layers. tests/plugins/test_exactness.py has them on ranks."""

import numpy as np
import pytest
import torch
from made_up import INPUTS, joined_batch, learner_for
from support import some_observations, tiny, trainer_for

import her
from her.plugins.loading import PluginSpec


def learner_with(kind, **settings):
    return learner_for(tiny(**settings), plugins=[PluginSpec(kind, {}, "a:Idea")])


class Normalising(her.Plugin):
    def networks(self, shapes):
        return {"norm": torch.nn.BatchNorm1d(INPUTS, momentum=0.5)}

    @her.loss(trains="norm")
    def norm_loss(self, networks, batch):
        return networks["norm"](batch.inputs).square().mean()


@pytest.mark.parametrize("exact", [False, True])
def test_running_statistics_move_once_an_update_by_the_mean_over_workers(exact):
    learner = learner_with(Normalising, num_workers=3, exact=exact)
    batches = [joined_batch([worker]) for worker in range(3)]
    for _ in range(2):
        learner.update(batches)
    learner.move_targets(0.95)
    means = torch.stack([batch.inputs.mean(0) for batch in batches]).mean(0)
    variances = torch.stack([batch.inputs.var(0) for batch in batches]).mean(0)
    for norm in (learner.model.trained["norm"], learner.model.targets["norm"]):
        torch.testing.assert_close(norm.running_mean, 0.75 * means)
        torch.testing.assert_close(norm.running_var, 0.25 + 0.75 * variances)
        assert norm.num_batches_tracked == 2


def test_each_worker_and_update_has_its_own_random_numbers_and_the_callers_stay():
    drawn = []

    class Drawing(her.Plugin):
        @her.loss(trains=())
        def number(self, networks, batch):
            drawn.append(torch.rand(()))
            return drawn[-1]

    before = torch.get_rng_state()
    for seed in (1, 2, 1):
        learner = learner_with(Drawing, num_workers=2, seed=seed, eager=True)
        for _ in range(2):
            learner.update([joined_batch([0])] * 2)
    assert len({one.item() for one in drawn}) == 8
    assert drawn[:4] == drawn[8:]
    assert torch.equal(before, torch.get_rng_state())


def test_each_loss_starts_in_train_mode_and_all_else_is_in_eval_mode():
    class Modes(her.Plugin):
        @her.loss(trains=())
        def switched(self, networks, batch):
            return torch.tensor(float(networks.critic.eval().training))

        @her.loss(trains=())
        def in_training(self, networks, batch):
            return torch.tensor(float(networks.critic.training and networks.target.actor.training))

    learner = learner_with(Modes)
    losses = learner.update([joined_batch([0])])
    assert (losses["switched"], losses["in_training"]) == (0, 1)
    everything = (
        learner.model.trained,
        learner.model.targets,
        learner.model.acting,
        learner.model.averaged,
    )
    assert not any(module.training for one in everything for module in one.modules())


def test_acting_uses_the_running_statistics_and_no_dropout():
    trainer = trainer_for(tiny(algorithm="toy_plugins:Layered"))
    trainer.run_cycle()
    policy, seen = trainer.policy, some_observations(6)
    assert policy.actor[1].num_batches_tracked == 4
    one_by_one = [policy({key: one[row] for key, one in seen.items()}) for row in range(6)]
    np.testing.assert_allclose(policy(seen), one_by_one, atol=1e-6)
