"""The learner on a device."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from made_up import BATCH, write_demos
from support import MPICH, timeless_log, tiny

import her
from her.agent import recorded
from her.agent.device import device_for
from her.training import replica
from mpi_utils.world import World

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("algorithm", ["ddpg", "td3", "sac", "toy_plugins:Layered"])
@pytest.mark.slow
def test_updates_in_memory_of_their_own_give_the_same_run(monkeypatch, algorithm):
    # "cpu:0" is not "cpu", so the learner keeps copies on it as it does on a GPU.
    plain = her.train(tiny(algorithm=algorithm, n_epochs=3))
    folder = her.train(tiny(algorithm=algorithm, n_epochs=1))
    with monkeypatch.context() as patch:
        patch.setattr(replica, "device_for", lambda *_: torch.device("cpu", 0))
        her.resume(folder, allow_import=True, n_epochs=2)
    her.resume(folder, allow_import=True, n_epochs=3)
    assert timeless_log(folder) == timeless_log(plain)


def test_ranks_take_their_hosts_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    world, found = World(), []
    world.hosts = ["a", "b", "a", "a", "b"]
    for world.rank in range(5):
        found.append(device_for(tiny(device="cuda"), world).index)
    assert found == [0, 0, 1, 0, 1]


def test_cuda_without_a_gpu_is_refused(refusal, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "finds no GPU" in refusal("train", "--cuda")
    assert not list(tmp_path.iterdir())


@needs_gpu
@pytest.mark.parametrize("waits", [False, True])
def test_a_graph_follows_each_batch_and_its_bounds_without_calling_the_function(waits):
    calls, out = [], torch.zeros(3, device="cuda")

    def clipped(batch):
        calls.append(1)
        rewards = batch.rewards[batch.rewards < 99] if waits else batch.rewards
        out.copy_(rewards.clamp(*batch.return_bounds))

    def graphed(batch):
        replay(batch, 0)
        return out

    replay = recorded.Recorded(clipped, torch.device("cuda", 0), is_eager=False)
    batch = replace(BATCH, rewards=torch.tensor([-3.0, 0, 3]), return_bounds=(-2, 2))
    assert graphed(batch).tolist() == [-2, 0, 2]
    calls.clear()
    assert graphed(replace(batch, rewards=torch.tensor([1.0, 5, -1]))).tolist() == [1, 2, -1]
    assert len(calls) == waits
    assert graphed(replace(batch, return_bounds=(-1, 0))).tolist() == [-1, 0, 0]


@needs_gpu
@pytest.mark.parametrize(
    "settings",
    [
        dict,
        lambda: {"algorithm": "td3"},
        lambda: {"algorithm": "sac"},
        lambda: {"optimizer": "sgd", "num_workers": 2, "grad_reduce": "mean"},
        lambda: {"layer_norm": True, "precision": "bf16"},
        write_demos,
    ],
    ids=["ddpg", "td3", "sac", "sgd", "bf16", "demos"],
)
def test_a_gpu_gives_one_run_with_or_without_graphs_and_nearly_the_cpus(settings):
    cpu, graphed = (her.train(tiny(**settings(), device=one)) for one in ("cpu", "cuda"))
    assert timeless_log(her.train(tiny(**settings(), device="cuda", eager=True))) == timeless_log(
        graphed
    )
    columns = ["critic_loss", "actor_loss", "critic_grad_norm", "critic_step_size"]
    found, expected = (her.load_runs(run)[columns] for run in (graphed, cpu))
    np.testing.assert_allclose(found, expected, rtol=0.03 if "precision" in settings() else 1e-3)


@needs_gpu
def test_an_exact_run_on_a_gpu_does_not_depend_on_its_ranks_or_on_a_stop():
    settings = {"device": "cuda", "exact": True, "num_workers": 2}
    MPICH.train(2, "run", **settings, n_epochs=1)
    her.resume("run", allow_import=True, n_epochs=2)
    assert timeless_log("run") == timeless_log(her.train(tiny(**settings)))


@needs_gpu
@pytest.mark.parametrize("algorithm", ["ddpg", "td3", "sac"])
def test_a_run_moves_between_gpu_and_cpu(algorithm):
    MPICH.train(2, "run", algorithm=algorithm, device="cuda", n_epochs=1)
    her.resume("run", allow_import=True, device="cpu", n_epochs=2)
    moved, plain = map(her.load_runs, ["run", her.train(tiny(algorithm=algorithm, num_workers=2))])
    np.testing.assert_allclose(moved["critic_loss"], plain["critic_loss"], rtol=0.01)


class ReadsAndKeeps(her.Plugin):
    """It reads a number in a loss, keeps a tensor on the device, and samples there."""

    def end_cycle(self, controls):
        self.offset = torch.randn((), device=self.run.device)

    @her.loss(trains="critic")
    def noisy_loss(self, networks, batch):
        offset = getattr(self, "offset", batch.rewards[0])
        values = networks.value(batch.inputs, batch.actions + torch.randn_like(batch.actions))
        return torch.cat([values, offset[None]]).square().mean() * batch.discounts.mean().item()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_a_plugin_may_read_numbers_keep_tensors_and_sample_on_the_device(device):
    settings = {"plugins": [ReadsAndKeeps], "device": device, "n_cycles": 2}
    folder = her.train(tiny(**settings, n_epochs=1))
    her.resume(folder, allow_import=True, plugins=[ReadsAndKeeps], n_epochs=2)
    assert timeless_log(folder) == timeless_log(her.train(tiny(**settings)))
