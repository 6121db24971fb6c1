"""A plugin's mistake is reported by name, before there is a run folder."""

import random
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from support import tiny, tiny_flags
from torch import nn

import her


class Joined(nn.Sequential):
    def forward(self, inputs, actions):
        return super().forward(torch.cat([inputs, actions], dim=1))


class Dropping(nn.Linear):
    def forward(self, inputs):
        return nn.functional.dropout(super().forward(inputs)).tanh()


def loss(function, trains="actor"):
    return her.loss(trains=trains)(function)


def setting(name, value):
    return lambda self, *_: setattr(self, name, value)


def counting_loss(self, networks, batch):
    self.calls = getattr(self, "calls", 0) + 1
    return networks.actor(batch.inputs).mean()


MISTAKES = [
    ({"relable": lambda self, steps, rng: 0}, "Idea.relable is not a hook.*Did you mean relabel"),
    ({"critic_loss": lambda self, networks, batch: 0}, "Mark a loss with @her.loss"),
    ({"draw": lambda self, buffer: 0}, r"Idea.draw must take \(self, buffer, count, rng\)"),
    ({"draw": lambda self, b, n, rng: b.draw(3, rng)}, "Idea.draw must give 64 steps"),
    ({"draw": lambda self, b, n, rng: np.arange(n)}, "Idea.draw must return Steps"),
    (
        {"draw": lambda self, b, n, rng: b.draw(n, rng, by="x")},
        "Idea.draw.*No per-step data is named 'x'",
    ),
    ({"relabel": lambda self, steps, rng: steps.t}, r"Idea.relabel must.*shape \(\d+, 2\)"),
    ({"choose_goal": lambda self, state, rng: state}, r"Idea.choose_goal.*\(2,\), not.*\(6,\)"),
    ({"steer": lambda self, rng: lambda t, s, a: a * np.nan}, "Idea.steer.*not NaN"),
    ({"store": lambda self, e, rng: {"x": e.states}}, "Idea.store must give 'x' for each step"),
    (
        {"store": lambda self, e, rng: {}["x"]},
        r"Idea.store \(test_mistakes.py, line \d+\): KeyError",
    ),
    ({"reshape": lambda self, step: step.rewards + 1}, "Idea.reshape must change its argument"),
    ({"reshape": lambda self, step: step.discounts.fill(2)}, "discounts from 0 to 1"),
    ({"cut_return": lambda self, step: 0}, "Idea.cut_return needs --n-step"),
    ({"columns": lambda self: {"success_rate": 1}}, "Idea.columns cannot log 'success_rate'"),
    ({"wrap": lambda self, env: None}, "Idea.wrap must return an environment"),
    (
        {"wrap": lambda self, env: gymnasium.wrappers.TransformReward(env, lambda r: 2 * r)},
        "With Idea.wrap: .*compute_reward",
    ),
    ({"inputs": lambda self, inputs: her.Inputs((9,), (), 1)}, "Idea.inputs must use columns"),
    ({"critic": lambda self, s: Joined(nn.Linear(8, 1))}, r"Idea.critic.*not.*\(7, 1\)"),
    ({"actor": lambda self, s: Dropping(6, 2)}, "Idea.actor.*random in eval mode"),
    ({"actor": lambda self, s: nn.Linear(6, 2)}, r"Idea.actor must keep actions in \[-1, 1\]"),
    ({"x_loss": loss(lambda self, n, b: b.rewards)}, r"Idea.x_loss must return its mean.*\(32,\)"),
    ({"x_loss": loss(lambda self, n, b: 0, "critc")}, "trains 'critc'.*Did you mean critic"),
    ({"x_loss": loss(lambda self, n, b: b.rewards.mean())}, "x_loss gives no gradient to actor"),
    (
        {"x_loss": loss(lambda self, n, b: b.rewards.mean() * random.random())},
        "x_loss uses a global.*torch.rand",
    ),
    ({"x_loss": loss(counting_loss)}, "Idea.x_loss changes self.calls"),
    ({"store": lambda self, *_: torch.rand(()) and None}, "store uses a global.*hook's rng"),
    ({"store": lambda self, *_: random.random() and None}, "store uses a global generator"),
    ({"store": setting("lock", threading.Lock())}, "state of Idea cannot be saved: 'lock'"),
    ({"state_dict": lambda self: {}}, "needs both state_dict and load_state_dict"),
    ({"end_cycle": lambda self, c: self.worker}, "Idea.end_cycle.*only in a worker's hooks"),
    ({"end_cycle": lambda self, c: c.rates.update(actr=1)}, "must set rates only for actor"),
    (
        {"seen": 0, "store": setting("seen", 1), "end_cycle": lambda self, c: {"x": self.seen}},
        "changes self.seen in a worker's hook.*of_workers",
    ),
    ({"settings": lambda self, env: {"gama": 0.5}}, "Idea.settings.*Did you mean gamma"),
    ({"settings": lambda self, env: {"n_epochs": 5}}, "Idea.settings cannot change n_epochs"),
]


@pytest.mark.parametrize(("members", "message"), MISTAKES, ids=[one for _, one in MISTAKES])
def test_a_mistake_is_named_before_any_file(members, message):
    with pytest.raises(her.InputError, match=message):
        her.train(tiny(plugins=[type("Idea", (her.Plugin,), members)]))
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("toy_plugins:OwnActr", "Did you mean OwnActor?"),
        ("toy_plugins", "such as my_file:Name"),
        ("toy_plugins:Noisy", "subclass of her.Plugin"),
        ("toy_plugins:OwnActor toy_plugins:OwnActor", "twice"),
        ('toy_plugins:OwnActor --plugin-kwargs {"OwnActor":{"widht":1}}', "Did you mean width?"),
        ('toy_plugins:OwnActor --plugin-kwargs {"width":1}', "goes by class name"),
        ("toy_plugins:OwnActor --algorithm sac", "OwnActor.actor: AttributeError"),
    ],
)
def test_wrong_flags_for_plugins_are_refused(refusal, flags, message):
    assert message in refusal("train", *tiny_flags(), "--plugins", *flags.split())


@pytest.mark.parametrize(
    ("members", "settings", "message"),
    [
        ({"critic": lambda self, shapes: None}, {}, "One and Other both define `critic`"),
        ({"draw": lambda *_: 0}, {"moving_share": 0.5}, "--moving-share and One both define"),
        ({"actor_loss": loss(lambda *_: 0)}, {}, "One and Other both have the loss 'actor_loss'"),
    ],
)
def test_rivals_for_one_answer_are_both_named(members, settings, message):
    rivals = [type(name, (her.Plugin,), members) for name in ("One", "Other")]
    with pytest.raises(her.InputError, match=message):
        her.train(tiny(plugins=rivals, **settings))


def test_a_wrap_that_gives_nan_is_named():
    class Nan(her.Plugin):
        def wrap(self, env):
            return gymnasium.wrappers.TransformReward(env, lambda reward: float("nan"))

    with pytest.raises(her.InputError, match=r"With Nan\.wrap: NaN or infinity"):
        her.train(tiny(plugins=[Nan]))
