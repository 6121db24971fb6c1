"""A recorded gradient is plain autograd's, and nothing in it is frozen."""

import dataclasses
import random

import pytest
import torch
from loss_pool import MODES, OPERATORS
from made_up import joined_batch, learner_for
from support import ROOT, timeless_log, tiny
from torch import nn

import her
from her.agent.speed import products, tape
from her.agent.speed.recorded import Checked, Recorded
from her.base.seeding import seeded_torch
from her.plugins.loading import PluginSpec

IDEAS = [
    "bilinear:Bilinear",
    "metric_residual:MetricResidual",
    "td_priority:TdPriority",
    "imitation:HindsightImitation",
]


class Exotic(nn.Module):
    """Operators of many kinds: with several results, in place, on views, and with no `out`."""

    def __init__(self, shapes):
        super().__init__()
        self.lift, self.norm = nn.Linear(1, 4), nn.LayerNorm(4)
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.conv, self.cell = nn.Conv1d(4, 3, 2), nn.GRUCell(3, 5)

    def forward(self, inputs, actions):
        tokens = self.norm(self.lift(torch.cat([inputs, actions], 1)[..., None]))
        mixed = self.conv(nn.functional.gelu(self.attention(tokens, tokens, tokens)[0]).mT)
        hidden = self.cell(mixed.max(dim=2).values)
        total = torch.zeros(len(inputs), 2)
        total[:, 0] += torch.einsum("ij,ij->i", hidden, hidden.flip(1))
        total[:, 1] = (hidden @ torch.linspace(0, 1, 5)).where(hidden[:, 0] > 0, 0.5)
        return total.logsumexp(1).neg().add_(hidden.topk(2).values.var(1)) * torch.tensor(1.0).mul_(
            2
        )


class WithExotic(her.Plugin):
    def critic(self, shapes):
        return Exotic(shapes)


CASES = {
    **{name: {"algorithm": name} for name in ("ddpg", "td3", "sac", "tqc", "toy_plugins:Layered")},
    "layer norm, exact": {"layer_norm": True, "exact": True, "num_workers": 2},
    "bf16": {"precision": "bf16", "layer_norm": True},
    **{idea: {"plugins": [f"{ROOT}/experiments/ideas/{idea}"]} for idea in IDEAS},
    **{name: {"plugins": [f"toy_plugins:{name}"]} for name in ("Curious", "OwnActor")},
    "exotic": {"plugins": [WithExotic]},
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_a_run_has_the_bits_of_plain_autograd(monkeypatch, capsys, name):
    config, replays, play = tiny(n_epochs=1, n_cycles=2, **CASES[name]), [], tape._play
    monkeypatch.setattr(tape, "_play", lambda steps: replays.append(play(steps)))
    plain = her.train(dataclasses.replace(config, eager=True))
    assert not replays
    assert timeless_log(her.train(config)) == timeless_log(plain)
    assert len(replays) >= 8
    assert "plain autograd" not in capsys.readouterr().err


def updated_with(function, **settings):
    """The losses and the weights of two cycles of three updates, with this as a further loss."""
    kind = type("Idea", (her.Plugin,), {"own_loss": her.loss(trains="critic")(function)})
    learner = learner_for(
        tiny(hidden_sizes=(4,), **settings), plugins=[PluginSpec(kind, {}, "a:Idea")]
    )
    losses = []
    for workers in ([0, 1, 2], [3, 2, 0]):
        losses += [learner.update([joined_batch([x])]) for x in workers]
        learner.move_targets(0.95)
    return losses, learner.model.weights.tolist()


@pytest.mark.parametrize("first", OPERATORS)
def test_any_loss_trains_as_it_does_under_eager(first, capsys):
    """Each operator is applied in every mode, and with a gradient, between two random others."""
    rng = random.Random(first)
    replayable = [name for name in OPERATORS if not name.startswith("plain: ")]
    chain = [OPERATORS[name] for name in (rng.choice(replayable), first, rng.choice(replayable))]

    def function(self, networks, batch):
        values = networks.value(batch.inputs, batch.actions)[:, None] * batch.inputs
        targets = 0
        for mode in MODES:
            with mode():
                target = OPERATORS[first](batch.next_inputs - 0.5)
            targets = targets + target.float()
        for operator in chain:
            values = operator(values).float().tanh()
        return (values - targets).square().mean()

    assert updated_with(function) == updated_with(function, eager=True)
    said = capsys.readouterr().err
    assert said.count("plain autograd") == first.startswith("plain: ")
    assert "differed" not in said  # the tape is right by itself, without the check
    assert "raised" not in said


class ThroughList(torch.autograd.Function):
    """Its backward pass takes numbers out of torch where no recorder can see it."""

    forward = staticmethod(lambda ctx, values: values.clone())
    backward = staticmethod(lambda ctx, gradient: torch.tensor(gradient.tolist()))


@pytest.mark.parametrize("first_update", [1, 4])
def test_a_wrong_record_is_found_by_the_comparison_and_reported_once(capsys, first_update):
    def function(self, networks, batch):
        values = networks.value(batch.inputs, batch.actions)
        weight = float(self.run.networks.actor.cycles * 3 + 1 >= first_update)
        return weight * ThroughList.apply(values).square().mean()

    def weights(**settings):
        kind = type("Idea", (her.Plugin,), {"own_loss": her.loss(trains="critic")(function)})
        learner = learner_for(tiny(**settings), plugins=[PluginSpec(kind, {}, "a:Idea")])
        for learner.model.networks.actor.cycles in range(3):
            for worker in range(3):
                learner.update([joined_batch([worker])])
            learner.move_targets(0.95)
        return learner.model.weights

    assert torch.equal(weights(), weights(eager=True))
    assert capsys.readouterr().err.count("the replayed gradient differed") == 1


def test_a_record_that_stays_the_same_is_compared_again_now_and_then():
    out, faults, state = torch.zeros(()), [], {"is_wrong": False}

    def function(batch):
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            hidden = batch.rewards * state["is_wrong"]
        out.copy_((batch.rewards + hidden).sum())

    replay = Checked(function, torch.device("cpu"), False, out, faults.append)
    for _ in range(20):
        for worker in range(2):
            replay(joined_batch([worker]), 0)
        replay.forget()
        state["is_wrong"] = True
    assert faults == ["the replayed gradient differed from autograd's"]
    assert out == (2 * joined_batch([1]).rewards).sum()


def test_a_recording_that_crashes_gives_way_to_plain_autograd(monkeypatch, capsys):
    def function(self, networks, batch):
        return networks.value(batch.inputs, batch.actions).square().mean()

    monkeypatch.setattr(tape, "pruned", lambda calls: 1 / 0)
    assert updated_with(function) == updated_with(function, eager=True)
    assert capsys.readouterr().err.count("raised ZeroDivisionError") == 1


def test_a_gradient_penalty_is_replayed(capsys):
    def function(self, networks, batch):
        actions = batch.actions.requires_grad_()
        values = networks.value(batch.inputs, actions).sum()
        return torch.autograd.grad(values, actions, create_graph=True)[0].square().mean()

    assert updated_with(function) == updated_with(function, eager=True)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("function", "is_recorded"),
    [
        (lambda x: x[[0, 2]].sum() + x[x.argmax(keepdim=True, dim=0)].sum(), True),
        (lambda x: x.mul_(2).sum(), True),
        (lambda x: x.sum() * x[0].item(), False),
        (lambda x: x.sum() if x[0] > 0.5 else x.prod(), False),
        (lambda x: x[x > 0.5].sum(), False),
        (lambda x: x.sum() * x.tolist()[0], False),
        (lambda x: torch.from_numpy(x.numpy() ** 2).sum(), False),
        (lambda x: torch.tensor([x[0], x[1]]).sum(), False),
        (lambda x: (x > 0.5).nonzero().float().sum(), False),
        (lambda x: x.sum() * torch.equal(x > 0.9, x > 2), False),
    ],
)
def test_a_function_follows_each_batch_and_is_called_only_if_it_must_be(function, is_recorded):
    out, calls, faults = torch.zeros(()), [], []

    def writing(batch):
        calls.append(1)
        out.copy_(function(batch.rewards))

    replay = Checked(writing, torch.device("cpu"), False, out, faults.append)
    for worker in range(4):
        replay(joined_batch([worker]), 0)
        assert out == function(joined_batch([worker]).rewards)
    assert len(calls) == (3 if is_recorded else 5)  # to record it, and twice to compare
    assert [one.startswith("a loss reads") for one in faults] == [True] * (not is_recorded)


def test_new_bounds_and_shapes_take_effect():
    out = torch.zeros(())
    function = lambda batch: out.copy_(batch.rewards.clamp(*batch.return_bounds).sum())  # noqa: E731
    replay = Recorded(function, torch.device("cpu"), is_eager=False)
    for workers, bounds, expected in (([0], (2, 3), 16), ([0], (3, 4), 24), ([0, 1], (3, 4), 48)):
        replay(dataclasses.replace(joined_batch(workers), return_bounds=bounds), 0)
        assert out == expected


def test_a_schedule_takes_effect_in_the_next_cycle():
    class Scheduled(her.Plugin):
        weight = 1.0

        @her.loss(trains=())
        def seen(self, networks, batch):
            return torch.ones(()) * (self.weight + self.run.updates)

        def end_cycle(self, controls):
            self.weight *= 10

    table = her.load_runs(her.train(tiny(plugins=[Scheduled], n_cycles=1, n_epochs=3)))
    assert list(table["seen"]) == [1, 14, 108]


@pytest.fixture(params=["oneDNN", "OpenBLAS"])
def other_products(request, monkeypatch):
    """Makes another routine that of all products, and lists the steps that it gives."""
    if not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        pytest.skip("needs oneDNN")
    steps = []
    monkeypatch.setattr(products, "_FEWEST_FOR_ONEDNN", 1)
    monkeypatch.setattr(products, "_FEWEST_FOR_OPENBLAS", 1)
    monkeypatch.setattr(products, "_onednn_is_faster", lambda: request.param == "oneDNN")
    monkeypatch.setattr(products, "_openblas_on_amd", lambda: "Haswell")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    faster = products.faster_product
    monkeypatch.setattr(tape, "faster_product", lambda x: steps.append(faster(x)) or steps[-1])
    return steps


def test_another_routine_for_products_gives_the_same_gradient(other_products):
    gradients = []
    for eager in (True, False):
        learner = learner_for(tiny(optimizer="sgd", eager=eager))
        for worker in range(2):
            learner.update([joined_batch([worker, 3])])
        gradients.append(learner.gradient)
    assert sum(map(callable, other_products)) > 10
    torch.testing.assert_close(*gradients)


def test_the_rounding_of_another_routine_is_not_taken_for_a_wrong_record(other_products, capsys):
    def function(self, networks, batch):
        products = batch.inputs @ batch.next_inputs.T
        return networks.value(batch.inputs, batch.actions).mean() * (products * 1e7).sin().mean()

    updated_with(function)
    assert any(other_products)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("stride", [1, 2])
def test_a_product_is_right_whatever_the_stride_of_its_bias(other_products, stride):
    left, right, bias = torch.rand(8, 4), torch.rand(4, 3), torch.arange(3.0 * stride)[::stride]
    out = torch.zeros(8, 3)
    recorded, _ = tape.record(lambda: out.copy_(torch.addmm(bias, left, right)), is_watched=True)
    left.mul_(2)
    recorded.replay()
    torch.testing.assert_close(out, left @ right + bias)
    assert any(other_products) == (stride == 1)


@pytest.mark.parametrize(
    ("function", "n_steps"),
    [
        (lambda x: x.exp().sin()[1:] + x.exp().sin()[:-1], 3),
        (lambda x: x[1:].exp() + x[:-1].exp(), 3),
        (lambda x: (x * 2)[1:] + (x * 3)[1:], 3),
        (lambda x: x.exp().mul_(2)[1:] + x.exp()[1:], 4),
        (lambda x: x.exp()[1:] + x.mul_(2).exp()[1:], 4),
        (lambda x: torch.rand_like(x)[1:] - torch.rand_like(x)[1:], 3),
    ],
)
def test_work_is_done_once_only_if_it_would_give_the_same(function, n_steps):
    values, out = torch.rand(5), torch.zeros(4)
    recorded, _ = tape.record(lambda: out.copy_(function(values)), is_watched=False)
    values.copy_(torch.arange(5.0))
    with seeded_torch(1):
        expected = function(values.clone())
    with seeded_torch(1):
        recorded.replay()
    assert torch.equal(out, expected)
    assert len(recorded.steps) == n_steps + 1


def test_bf16_is_close_to_fp32():
    gradients = []
    for precision in ("fp32", "bf16"):
        learner = learner_for(tiny(precision=precision))
        learner.update([joined_batch(range(4))])
        gradients.append(learner.gradient)
    assert 0 < (gradients[0] - gradients[1]).norm() < 0.1 * gradients[0].norm()
