"""Cores and memory, as containers and schedulers limit them."""

import gc
import sys
from pathlib import Path

import psutil
import pytest
import torch
from support import MPICH, TESTS, tiny, tiny_flags

import her
from her.job import resources
from her.replay.buffer import ReplayBuffer

V1, V2 = "4:memory:/job/step\n1:cpu,cpuacct:/job/step\n0::/\n", "0::/job/step\n"
PERIOD = {"cpu/job/cpu.cfs_period_us": 100000}


@pytest.fixture
def cgroups(monkeypatch):
    """Puts this process on a host of 8 cores, in cgroups with the given files."""

    def enter(own, files):
        for name, content in {"own": own, **files}.items():
            Path("cgroup", name).parent.mkdir(parents=True, exist_ok=True)
            Path("cgroup", name).write_text(str(content))
        monkeypatch.setattr(resources, "_OWN_CGROUPS", Path("cgroup/own"))
        monkeypatch.setattr(resources, "_CGROUP_ROOT", Path("cgroup"))
        monkeypatch.setattr(resources, "allowed_cores", lambda: set(range(8)))

    return enter


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        (V2, {"job/step/cpu.max": "max 100000", "job/cpu.max": "250000 100000"}, 2),
        (V2, {"cpu.max": "50000 100000"}, 1),
        (V2, {"cpu.max": "1600000 100000"}, 8),
        (V1, {"cpu/job/cpu.cfs_quota_us": 300000, **PERIOD}, 3),
        (V1, {"cpu/job/cpu.cfs_quota_us": -1, **PERIOD}, 8),
    ],
)
def test_a_cpu_quota_limits_the_cores(cgroups, own, files, cores):
    cgroups(own, files)
    assert resources.usable_cores() == cores


@pytest.mark.parametrize(
    ("own", "files", "limit"),
    [
        (V2, {"job/step/memory.max": "max", "job/memory.max": 2**20}, 2**20),
        (V1, {"memory/job/step/memory.limit_in_bytes": 2**21}, 2**21),
        (V1, {"memory/memory.limit_in_bytes": 2**63 - 4096}, psutil.virtual_memory().total),
    ],
    ids=["v2", "v1", "none"],
)
def test_a_cgroup_limits_the_memory(cgroups, own, files, limit):
    cgroups(own, files)
    assert resources.memory_limit() == limit


def test_more_threads_than_the_quota_get_a_warning(cgroups, cli):
    cgroups(V2, {"cpu.max": "100000 100000"})
    _, _, err = cli("train", *tiny_flags(threads=2, max_minutes=1e-9))
    assert "1 ranks of 2 thread(s) share 1 cores" in err


def test_ranks_share_the_quota_of_a_common_cgroup_and_separate_quotas_add_up():
    done = MPICH.run(3, [sys.executable, TESTS / "on_ranks/quotas.py"])
    assert done.returncode == 0, done.stderr
    one_cgroup, one_each, under_a_parent = done.stdout.splitlines()
    assert one_cgroup.startswith("3 ranks of 1 thread(s) share 2 cores")
    assert one_each == "None"
    assert under_a_parent.startswith("3 ranks of 1 thread(s) share 2 cores")


def test_a_run_that_a_traceback_still_holds_has_given_back_its_buffers():
    def buffers():
        return {one for one in gc.get_objects() if type(one) is ReplayBuffer}

    def interrupt(_):
        own.update(buffers() - others)
        assert all(one.states.nbytes for one in own)
        raise ZeroDivisionError

    own, others = set(), buffers()
    with pytest.raises(ZeroDivisionError):
        her.train(tiny(num_workers=2), on_epoch=interrupt)
    assert [one.states.nbytes for one in own] == [0, 0]


@pytest.mark.parametrize("precisions", [("tf32", "tf32"), ("ieee", "tf32")])
def test_cudnn_is_repeatable_and_in_fp32_only_during_a_run(monkeypatch, precisions):
    def flags():
        chosen = cudnn.deterministic, cudnn.benchmark
        return *chosen, cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision

    cudnn, during = torch.backends.cudnn, []
    monkeypatch.setattr(cudnn, "benchmark", True)
    cudnn.conv.fp32_precision = precisions[0]
    her.train(tiny(n_epochs=1), on_epoch=lambda _: during.extend([*flags(), cudnn.allow_tf32]))
    after = flags()
    cudnn.conv.fp32_precision = "tf32"
    assert during == [True, False, "ieee", "ieee", False]
    assert after == (False, True, *precisions)
    assert cudnn.allow_tf32
