"""Sum and mean are defined over workers: here 4 of them, on 3 ranks."""

import sys

import numpy as np
import pytest
import torch
from made_up import WORKERS, joined_batch, learner_for
from on_ranks.reductions import ALGORITHMS
from support import TESTS, tiny

from mpi_utils.world import share_of


@pytest.fixture(scope="module")
def all_results(mpi, tmp_path_factory):
    path = tmp_path_factory.mktemp("reductions") / "results.npz"
    done = mpi.run(3, [sys.executable, TESTS / "on_ranks/reductions.py", path])
    assert done.returncode == 0, done.stderr
    with np.load(path) as saved:
        return dict(saved)


@pytest.fixture(params=ALGORITHMS)
def algorithm(request):
    return request.param


@pytest.fixture
def results(all_results, algorithm):
    return {name.removeprefix(f"{algorithm}: "): value for name, value in all_results.items()}


@pytest.mark.parametrize("case", ["mean", "mean, exact"])
def test_mean_over_workers_is_the_gradient_of_the_joined_batch(results, algorithm, case):
    config = tiny(algorithm=algorithm)
    learner = learner_for(config)
    batch = joined_batch(range(WORKERS))
    losses = []
    for function, trains in learner.losses.values():
        with learner.model.learning(trains):
            losses.append(function(learner.model.networks, batch))
            losses[-1].backward()
    weights = learner.model.trained.parameters()
    expected = torch.cat([weight.grad.flatten() for weight in weights])
    np.testing.assert_allclose(results[f"{case} gradient"], expected, rtol=1e-4, atol=1e-7)
    np.testing.assert_allclose(results[f"{case} losses"], [x.item() for x in losses], rtol=1e-5)


def test_under_sgd_sum_is_mean_with_n_times_the_rate(results):
    np.testing.assert_allclose(results["sgd sum"], results["sgd mean, linear"], atol=1e-7)
    assert np.abs(results["sgd sum"] - results["sgd mean"]).max() > 1e-4


def test_under_adam_sum_is_mean_with_epsilon_over_n_to_the_bit(results):
    np.testing.assert_array_equal(results["adam sum"], results["adam mean, eps/N"])
    assert np.abs(results["adam sum"] - results["adam mean"]).max() > 1e-4


@pytest.mark.parametrize(("scaling", "factor"), [("none", 1), ("sqrt", 3), ("linear", 9)])
def test_learning_rates_scale_with_the_workers(scaling, factor):
    config = tiny(num_workers=9, lr_scaling=scaling, lr_actor=0.5, lr_critic=0.25)
    assert learner_for(config).optimizer.rates == {"actor": 0.5 * factor, "critic": 0.25 * factor}


def test_shares_are_contiguous_and_as_even_as_can_be():
    for workers in range(1, 20):
        for ranks in range(1, workers + 1):
            shares = [share_of(workers, ranks, rank) for rank in range(ranks)]
            assert [worker for share in shares for worker in share] == list(range(workers))
            assert max(map(len, shares)) - min(map(len, shares)) <= 1
