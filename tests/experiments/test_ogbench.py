"""OGBench's tasks, and the script that makes its datasets."""

import sys
from importlib.util import find_spec

import numpy as np
import pytest
from support import ROOT, run

import her

pytestmark = [
    pytest.mark.skipif(not find_spec("ogbench"), reason="needs ogbench"),
    pytest.mark.filterwarnings("ignore:.*precision lowered"),
]
TASK = f"{ROOT}/experiments/tasks/ogbench_tasks.py:make"


@pytest.mark.parametrize(
    ("name", "rows"), [("pointmaze-large-stitch", 201), ("cube-single-noisy", 1001)]
)
def test_a_remade_dataset_is_learnt_from_as_its_task_splits_it(name, rows):
    script = ROOT / "experiments/offline/make_datasets.py"
    done = run([sys.executable, script, name, "--episodes", 2, "--output", "."])
    assert done.returncode == 0, done.stderr
    assert np.flatnonzero(np.load(f"{name}-v0.npz")["terminals"]).tolist() == [
        rows - 1,
        2 * rows - 1,
    ]
    agent = her.Agent(TASK, env_kwargs={"name": name}, dataset=f"{name}-v0.npz", n_test_rollouts=0)
    assert her.load_runs(agent.learn(50).folder)["updates"].tolist() == [50]


def test_a_maze_rewards_what_ogbench_calls_a_success():
    env = her.make_env(TASK, name="pointmaze-medium-navigate", task_id=1)
    seen, _ = env.reset(seed=0)
    for distance, reward in ((1.05, -1), (0.95, 0)):
        env.unwrapped.set_xy(seen["desired_goal"] + [distance, 0])
        _, earned, *_, info = env.step(np.zeros(2))
        assert (earned, info["success"]) == (reward, reward + 1)
