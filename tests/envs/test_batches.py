"""Batched simulators: every autoreset mode and array library stores the true transitions."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch
from support import ROOT, check_task, collected, log_of, python_example, tiny

import her
from her.envs.building.nests import like
from her.envs.episodes import run_episodes

MODES = ["NextStep", "SameStep", "Disabled"]


@pytest.mark.parametrize("library", ["numpy", "torch", "jax.numpy"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["Counting", "counting_wrapped"])
def test_each_row_stores_its_episode_up_to_its_true_end(name, mode, library):
    kwargs = {"mode": mode, "library": library}
    trainer = collected(
        tiny(env_name=f"wide_tasks:{name}", env_kwargs=kwargs, episodes_per_worker=1)
    )
    counts, buffer = trainer.collect(), trainer.buffer
    assert counts[:3] == (2 + 3 + 4 + 5, 4, 4)
    steps = buffer.steps_since(0)
    np.testing.assert_array_equal(steps.achieved_at(steps.t + 1)[:, 0], steps.t + 1)
    np.testing.assert_array_equal(steps.desired_at(steps.t + 1)[:, 0], steps.length)
    assert not steps.is_dead_end.any()
    assert not buffer.has_step_data("reward residual")


def test_the_ended_rows_of_a_batch_that_cannot_reset_them_alone_wait():
    steps = collected(tiny(env_name="wide_tasks:Maskless")).buffer.steps_since(0)
    assert len(steps) == 2 + 3 + 4 + 5
    np.testing.assert_array_equal(steps.achieved_at(steps.t + 1)[:, 0], steps.t + 1)


def test_a_batch_that_can_neither_step_nor_reset_an_ended_row_is_refused():
    with pytest.raises(her.InputError, match="cannot reset that row alone"):
        collected(tiny(env_name="wide_tasks:Maskless", env_kwargs={"insists": True}))


@pytest.mark.parametrize("mode", MODES)
def test_gymnasiums_own_batch_gives_the_episodes_of_plain_environments(mode):
    def episodes(task, seeds):
        steer = lambda _t, _rows, x: (4 * (x[:, 4:] - x[:, 2:4]) * [0.3, 1]).clip(-1, 1)  # noqa: E731
        return run_episodes(task, task.build_some(8), seeds, steer)

    batched = episodes(check_task("wide_tasks:synced", {"num_envs": 8, "mode": mode}), [5] * 8)
    plain = episodes(check_task("wide_tasks:Ending-v0", {}), range(5, 13))
    assert len({len(one) for one in plain}) > 3
    for found, expected in zip(batched, plain, strict=True):
        assert found.terminated == expected.terminated
        for name in ("states", "actions", "rewards", "successes", "infos"):
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


@pytest.mark.parametrize(
    ("name", "num_envs", "rows", "envs"),
    [
        ("wide_tasks:OnlyCounting-v0", 5, 5, 1),
        ("wide_tasks:Either-v0", 5, 5, 1),
        ("wide_tasks:Either-v0", None, 0, 2),
        ("wide_tasks:synced", None, 3, 1),
        ("toy_tasks:Point-v0", 7, 0, 7),
    ],
)
def test_num_envs_sizes_a_batch_of_either_kind(name, num_envs, rows, envs):
    trainer = collected(tiny(env_name=name, num_envs=num_envs))
    (worker,) = trainer.workers
    assert (trainer.task.batch_rows, len(worker.envs)) == (rows, envs)
    assert len(trainer.roll_out()[0]) == max(rows, envs)


def test_a_round_larger_than_the_buffer_leaves_its_newest_episodes():
    small, large = (
        collected(
            tiny(env_name="wide_tasks:synced", num_envs=20, buffer_size=size, random_eps=1), 2
        ).buffer
        for size in (70, 1000)
    )
    kept, every = (one.steps_since(0) for one in (small, large))
    assert 55 < len(kept) <= 70
    assert kept.t[0] == 0
    np.testing.assert_array_equal(
        kept.states_at(kept.t + 1), every.states_at(every.t + 1)[-len(kept) :]
    )


def test_whole_numbers_reach_torch_as_whole_numbers():
    floats, whole = like({"a": torch.zeros(1)}, (np.ones(2), np.ones(2, int)))
    assert (floats.dtype, whole.dtype) == (torch.float32, torch.int64)


@pytest.mark.process
def test_a_batch_in_other_processes_trains():
    assert (
        log_of(her.train(tiny(env_name="wide_tasks:in_processes", n_epochs=1)))[0]["env_steps"]
        == "90"
    )


def test_the_wrapper_of_one_environment_names_that_of_a_batch():
    with pytest.raises(her.InputError, match="VectorGoalWrapper"):
        her.GoalWrapper(her.make_env("wide_tasks:Counting"), achieved=[0], desired=[1], tolerance=1)


@pytest.mark.slow
def test_the_guide_learns():
    exec(python_example("batches.md"), space := {"__name__": "notebook"})
    assert float(log_of(space["folder"])[-1]["success_rate"]) > 0.8


needs_envpool = pytest.mark.skipif(not find_spec("envpool"), reason="needs envpool")


@pytest.mark.parametrize(
    "name", [pytest.param("envpool_parking.py:Parking", marks=needs_envpool), "mjx_reacher.py:make"]
)
@pytest.mark.slow
def test_a_real_batched_simulator_trains_and_repeats(name):
    config = tiny(env_name=f"{ROOT}/experiments/tasks/{name}", n_epochs=1, buffer_size=5000)
    first, second = (log_of(her.train(config))[0] for _ in range(2))
    assert first["replica_hash"] == second["replica_hash"]
