"""`--anneal-after`: fewer updates, lower learning rates and fewer random actions as a run ages."""

import numpy as np
import pytest
from support import log_of, tiny, trainer_for

import her
from her.job.estimates import usual_cycles, usual_updates
from her.training.counters import pace_after

ONE_EPISODE = {"num_workers": 1, "episodes_per_worker": 1, "n_cycles": 1}  # of 15 steps, an epoch


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (0, (100, 0.7, 1, 1)),
        (1000, (100, 0.7, 1, 1)),
        (4000, (50, 0.7**0.5, 0.5**0.5, 0.25)),
        (10**7, (25, 0.7**0.25, 0.1, 0.1)),
    ],
)
def test_the_values_at_an_age(steps, expected):
    config = her.Config(anneal_after=1000, n_batches=100, polyak=0.7)
    assert pace_after(config, steps) == pytest.approx(expected)
    assert pace_after(her.Config(n_batches=100, polyak=0.7), steps) == (100, 0.7, 1, 1)


def test_a_run_makes_those_updates_at_those_learning_rates():
    config = tiny(**ONE_EPISODE, anneal_after=15, n_batches=12, n_epochs=4, optimizer="sgd")
    log = log_of(her.train(config))
    assert np.diff([0, *(int(row["updates"]) for row in log)]).tolist() == [12, 8, 7, 6]
    rates = [float(row["critic_step_size"]) / float(row["critic_grad_norm"]) for row in log]
    assert rates == pytest.approx(0.001 * np.arange(1, 5) ** -0.25, rel=1e-4)
    assert usual_updates(config, 15, 4) == 33
    assert [usual_cycles(tiny(**vars(config) | {"total_updates": n}), 15) for n in (33, 34)] == [
        4,
        5,
    ]


def test_random_actions_become_rarer():
    trainer = trainer_for(tiny(anneal_after=100, noise_eps=0, random_eps=1, episodes_per_worker=40))
    trainer.counters.env_steps = 400
    (episodes,) = trainer.roll_out()
    policy = trainer.policy
    misses = np.vstack([one.actions - policy.act(one.states[:-1]) for one in episodes])
    assert (abs(misses) > 1e-4).any(axis=1).mean() == pytest.approx(0.25, abs=0.06)


def test_a_plugin_sees_the_updates_of_finished_cycles():
    class Reports(her.Plugin):
        def end_cycle(self, controls):
            return {"seen": self.run.updates}

    config = tiny(**ONE_EPISODE, anneal_after=15, n_batches=12, n_epochs=3, plugins=[Reports])
    assert [float(row["seen"]) for row in log_of(her.train(config))] == [12, 20, 27]


def test_an_extended_run_equals_a_long_one():
    settings = {"anneal_after": 30, "steps_per_cycle": 20, "n_batches": 9, "actor_interval": 2}
    short = her.train(tiny(**settings, total_steps=100))
    extended = her.resume(short, allow_import=True, total_steps=300)
    logs = log_of(extended), log_of(her.train(tiny(**settings, total_steps=300)))
    assert logs[0][1]["updates"] != logs[1][1]["updates"]  # the first budget cut an epoch short
    assert logs[0][-1]["replica_hash"] == logs[1][-1]["replica_hash"]
