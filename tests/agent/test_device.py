"""The learner on a device."""

import gc
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from made_up import BATCH, joined_batch, write_demos
from support import MPICH, ROOT, timeless_log, tiny, trainer_for
from torch.overrides import TorchFunctionMode

import her
from her.agent.device import device_for
from her.agent.speed import recorded
from her.training import replica
from mpi_utils.world import World

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CAMERA = {
    "env_name": "wide_tasks:Seen-v0",
    "actor_keys": ("grey", "desired_goal"),
    "critic_keys": ("observation", "desired_goal"),
    "state_prediction": 1,
}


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
        lambda: {"algorithm": "tqc"},
        lambda: {"dataset": write_demos()["demos"]},
        lambda: {"env_name": f"{ROOT}/experiments/tasks/combination_lock.py:make"},
        lambda: {"history": 3},
        lambda: {"memory": "gru"},
        lambda: {"metric_features": 4, "goal_offset": True, "waypoints": 8, "n_step": 2},
    ],
    ids=[
        "ddpg",
        "td3",
        "sac",
        "sgd",
        "bf16",
        "demos",
        "tqc",
        "dataset",
        "dqn",
        "history",
        "gru",
        "additions",
    ],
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


def test_a_camera_run_indexes_with_no_list_which_a_graph_could_not_hold():
    class Indices(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func is torch.Tensor.__getitem__:
                kinds.update(map(type, args[1] if isinstance(args[1], tuple) else args[1:]))
            return func(*args, **(kwargs or {}))

    trainer, kinds = trainer_for(tiny(**CAMERA)), set()
    trainer.run_cycle()
    learner, (batch,) = trainer.learner, trainer.batches(1)[0]
    with Indices():
        learner.compute_gradient(tuple(learner.losses), batch)
    assert "prediction_loss" in learner.losses
    assert (slice in kinds, list in kinds) == (True, False)


@needs_gpu
def test_a_camera_run_on_a_gpu_keeps_its_graphs_and_repeats(monkeypatch):
    waits, ask = [], recorded._waits_for_values
    monkeypatch.setattr(recorded, "_waits_for_values", lambda x: waits.append(ask(x)) or waits[-1])
    first, second = (her.train(tiny(**CAMERA, device="cuda")) for _ in range(2))
    assert set(waits) == {False}
    assert timeless_log(first) == timeless_log(second)


@pytest.fixture
def pretended_gpu(monkeypatch):
    """Takes the path of a GPU with the CPU's tensors. A graph's replay calls `gpu.function`."""
    gpu = SimpleNamespace(device=torch.device("cuda", 0), waits=False, collects_in_captures=[])

    @contextmanager
    def capture(*_, **__):
        gpu.collects_in_captures.append(gc.isenabled())
        yield

    def kept(batch, _):
        gpu.batch = to(batch, torch.device("cpu"))
        return gpu.batch

    to, graph = her.Batch.to, SimpleNamespace(replay=lambda: gpu.function(gpu.batch))
    for name in ("Stream", "synchronize", "stream", "device"):
        monkeypatch.setattr(torch.cuda, name, nullcontext)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: graph)
    monkeypatch.setattr(her.Batch, "to", kept)
    monkeypatch.setattr(recorded, "seeded_torch", lambda *_: nullcontext(lambda: None))
    monkeypatch.setattr(recorded, "_waits_for_values", lambda _: gpu.waits)
    monkeypatch.setattr(gc, "collect", lambda *_: pytest.fail("A full collection is slow."))
    return gpu


def test_a_users_graph_is_checked_as_seldom_as_a_tape(pretended_gpu, monkeypatch):
    def checked_cycles(device):
        replay, cycles = recorded.Checked(function, device, False, out, pytest.fail), []
        monkeypatch.setattr(torch, "allclose", lambda *_, **__: cycles.append(cycle) or True)
        for cycle in range(1, 26):
            state["weight"] = 1 + (cycle >= 5)
            for _ in range(3):
                replay(joined_batch([0]), 0)
            replay.forget()
        return cycles

    def function(batch):
        out.copy_(batch.rewards.sum() * state["weight"])

    out, state, pretended_gpu.function = torch.zeros(()), {}, function
    assert checked_cycles(pretended_gpu.device) == [1, 1, 5, 5, 20, 20]
    assert checked_cycles(torch.device("cpu")) == [1, 1, 5, 5, 20, 20]
    assert (pretended_gpu.collects_in_captures, gc.isenabled()) == ([False] * 25, True)


def test_a_stock_loss_that_loses_its_graph_reports_it_once(pretended_gpu):
    pretended_gpu.waits, calls, reasons = True, [], []
    replay = recorded.Recorded(calls.append, pretended_gpu.device, False, reasons.append)
    for _ in range(3):
        replay(BATCH, 0)
    assert [one.startswith("a loss reads a number") for one in reasons] == [True]
    assert len(calls) == 1 + 3  # to warm up, and for each batch
