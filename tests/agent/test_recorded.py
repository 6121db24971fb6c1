"""A recorded gradient is plain autograd's, and nothing in it is frozen."""

import dataclasses

import pytest
import torch
from made_up import joined_batch, learner_for
from support import ROOT, timeless_log, tiny
from torch import nn

import her
from her.agent import products, recorded
from her.agent.recorded import Recorded
from her.base.stopwatch import Stopwatch

IDEAS = ["bilinear:Bilinear", "tqc:Tqc", "td_priority:TdPriority", "imitation:HindsightImitation"]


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
    **{name: {"algorithm": name} for name in ("ddpg", "td3", "sac")},
    "layer norm, exact": {"layer_norm": True, "exact": True, "num_workers": 2},
    "bf16": {"precision": "bf16", "layer_norm": True},
    **{idea: {"plugins": [f"{ROOT}/experiments/ideas/{idea}"]} for idea in IDEAS},
    **{name: {"plugins": [f"toy_plugins:{name}"]} for name in ("Curious", "OwnActor")},
    "exotic": {"plugins": [WithExotic]},
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_a_run_has_the_bits_of_plain_autograd(monkeypatch, name):
    config, tapes, record = tiny(n_epochs=1, n_cycles=2, **CASES[name]), [], recorded.record
    monkeypatch.setattr(
        recorded, "record", lambda *a, **k: tapes.append(record(*a, **k)) or tapes[-1]
    )
    replayed = her.train(config)
    assert tapes[-1]
    monkeypatch.setattr(recorded, "record", lambda *_, **__: None)
    assert timeless_log(replayed) == timeless_log(her.train(config))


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
    out, calls = torch.zeros(()), []

    def writing(batch):
        calls.append(1)
        out.copy_(function(batch.rewards))

    replay = Recorded(writing, torch.device("cpu"), is_foreign=True)
    for worker in range(4):
        replay(joined_batch([worker]))
        assert out == function(joined_batch([worker]).rewards)
    assert (len(calls) == 1) == is_recorded


def test_new_bounds_and_shapes_take_effect():
    out = torch.zeros(())
    function = lambda batch: out.copy_(batch.rewards.clamp(*batch.return_bounds).sum())  # noqa: E731
    replay = Recorded(function, torch.device("cpu"), is_foreign=False)
    for workers, bounds, expected in (([0], (2, 3), 16), ([0], (3, 4), 24), ([0, 1], (3, 4), 48)):
        replay(dataclasses.replace(joined_batch(workers), return_bounds=bounds))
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


def test_the_other_routine_for_products_gives_the_same_gradient(monkeypatch):
    gradients = []
    monkeypatch.setattr(products, "_SMALLEST_ONEDNN_PRODUCT", 1000)
    for is_faster in (False, products._has_onednn()):
        monkeypatch.setattr(products, "onednn_is_faster", lambda answer=is_faster: answer)
        learner = learner_for(tiny(optimizer="sgd"))
        for worker in range(2):
            learner.update([joined_batch([worker, 3])], Stopwatch())
        gradients.append(learner.gradient)
    torch.testing.assert_close(*gradients)


def test_bf16_is_close_to_fp32():
    gradients = []
    for precision in ("fp32", "bf16"):
        learner = learner_for(tiny(precision=precision))
        learner.update([joined_batch(range(4))], Stopwatch())
        gradients.append(learner.gradient)
    assert 0 < (gradients[0] - gradients[1]).norm() < 0.1 * gradients[0].norm()
