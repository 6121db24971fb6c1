"""`--max-grad-norm`, and the values that a loss logs."""

import pytest
import torch
from made_up import WORKERS, joined_batch, learner_for
from meeting_tasks import write_log
from support import MPICH, assert_same_run, log_of, tiny
from toy_tasks import Point

import her

LIMIT, RATE = 0.01, 0.5


def steps_of(**settings):
    """For each network, what one step of SGD does to its weights, and its logged norm."""
    rates = {"lr_actor": RATE, "lr_critic": RATE}
    config = her.Config(
        num_workers=WORKERS, optimizer="sgd", hidden_sizes=(8,), **rates, **settings
    )
    learner = learner_for(config)
    flat = torch.nn.utils.parameters_to_vector
    before = {name: flat(net.parameters()) for name, net in learner.model.trained.items()}
    learner.update([joined_batch(range(WORKERS))])
    steps = {
        name: flat(net.parameters()) - before[name] for name, net in learner.model.trained.items()
    }
    return steps, learner.columns()


@pytest.mark.parametrize(("reduce", "factor"), [("mean", 1), ("sum", WORKERS)])
def test_each_network_is_clipped_by_the_norm_of_its_mean_gradient(reduce, factor):
    free, free_columns = steps_of(grad_reduce=reduce)
    clipped, columns = steps_of(grad_reduce=reduce, max_grad_norm=LIMIT)
    for name, step in clipped.items():
        assert free[name].norm() > 2 * factor * RATE * LIMIT
        expected = factor * RATE * LIMIT * free[name] / free[name].norm()
        torch.testing.assert_close(step, expected, atol=1e-7, rtol=1e-3)
        assert columns[f"{name}_grad_norm"] == free_columns[f"{name}_grad_norm"]
        assert columns[f"{name}_step_size"] == pytest.approx(factor * RATE * LIMIT, rel=1e-4)


@pytest.mark.parametrize("reduce", ["mean", "sum"])
def test_a_limit_just_above_the_mean_gradient_changes_nothing(reduce):
    _, of_the_mean = steps_of(grad_reduce="mean")
    limit = 1.01 * max(of_the_mean["actor_grad_norm"], of_the_mean["critic_grad_norm"])
    free, _ = steps_of(grad_reduce=reduce)
    clipped, _ = steps_of(grad_reduce=reduce, max_grad_norm=limit)
    assert all(torch.equal(free[name], clipped[name]) for name in free)


class Telling(her.DDPG):
    @her.loss(trains="actor")
    def actor_loss(self, networks, batch):
        loss = super().actor_loss(networks, batch)
        never = batch.rewards.mean() * torch.nan
        return loss, {"twice": 2 * loss, "cycle": self.run.updates, "never": never}


class Quiet(her.DDPG):
    @her.loss(trains="actor")
    def actor_loss(self, networks, batch):
        return super().actor_loss(networks, batch)


@pytest.mark.parametrize("more", [{}, {"eager": True}, {"exact": True, "actor_interval": 2}])
def test_a_loss_logs_values_as_means_and_learns_as_without_them(capsys, more):
    settings = {"num_workers": 2, "n_epochs": 2, "n_cycles": 1, "n_batches": 4, **more}
    told = log_of(her.train(tiny(algorithm=Telling, **settings)))
    assert "plain autograd" not in capsys.readouterr().err
    quiet = log_of(her.train(tiny(algorithm=Quiet, **settings)))
    assert [row["replica_hash"] for row in told] == [row["replica_hash"] for row in quiet]
    assert [float(row["cycle"]) for row in told] == [0, 4]
    for row in told:
        assert float(row["twice"]) == pytest.approx(2 * float(row["actor_loss"]), rel=1e-4)
        assert "never" not in row


class Logging(her.Plugin):
    def __init__(self, kind):
        self.kind = kind

    @her.loss(trains=())
    def further_loss(self, networks, batch):
        mean = batch.rewards.mean()
        values = {
            "own": {"success_rate": mean},
            "rows": {"each": batch.rewards},
            "list": [mean],
            "loss": {"further_loss": mean},
            "hook": {"of_a_hook": mean},
            "many": {f"value_{index}": mean for index in range(33)},
            "varying": {str(batch.actions.sum().item()): mean},
        }
        return mean, values[self.kind]

    def columns(self):
        return {"of_a_hook": 1}


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("own", "her has that column"),
        ("rows", "'each' as a number"),
        ("list", "a dict of values"),
        ("loss", "another loss has taken"),
        ("hook", "both log 'of_a_hook'"),
        ("many", "at most 32"),
        ("varying", "the same names"),
    ],
)
def test_values_that_cannot_be_logged_are_refused_by_name(kind, words):
    with pytest.raises(her.InputError, match=words):
        her.train(tiny(plugins=[Logging], plugin_kwargs={"Logging": {"kind": kind}}))


TOGETHER = {
    "a batch": {"env_name": "wide_tasks:synced", "num_envs": 2},
    "images": {"env_name": "wide_tasks:Pictured-v0"},
    "a dataset": {"dataset": "log.npz"},
    "a warm start": {"init_from": "source"},
}
LOGGED_AND_CLIPPED = {
    "plugins": "toy_plugins:LogsRewards",
    "max_grad_norm": LIMIT,
    "num_workers": 2,
}


def assert_logged_and_clipped(folder):
    for row in log_of(folder):
        reward = float(row["batch_reward"])
        assert reward < 0
        assert float(row["twice_the_reward"]) == pytest.approx(2 * reward, rel=1e-4)
        assert float(row["critic_grad_norm"]) > 2 * LIMIT
        assert float(row["critic_step_size"]) == pytest.approx(0.001 * 2 * LIMIT, rel=1e-3)


@pytest.mark.parametrize("name", TOGETHER)
def test_logging_and_clipping_hold_together_with(name):
    write_log("log.npz", Point())
    her.train(tiny(run_dir="source", n_epochs=1))
    assert_logged_and_clipped(
        her.train(tiny(optimizer="sgd", **LOGGED_AND_CLIPPED, **TOGETHER[name]))
    )


@pytest.mark.process
def test_logging_and_clipping_are_the_same_on_two_ranks(tmp_path):
    settings = {"optimizer": "sgd", "exact": True, **LOGGED_AND_CLIPPED}
    MPICH.train(2, tmp_path / "spread", **settings)
    assert_logged_and_clipped(tmp_path / "spread")
    assert_same_run(tmp_path / "spread", her.train(tiny(**settings)))
