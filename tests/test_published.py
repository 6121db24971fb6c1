"""The policies and logs that the repository ships."""

import json

import pytest
from support import ROOT

import her
from her.config import experiment_of


@pytest.mark.filterwarnings("ignore:.*the task may differ")
@pytest.mark.parametrize("name", ["FetchReach-v4", "FetchPush-v4", "FetchPickAndPlace-v4"])
def test_a_shipped_policy_solves_the_stock_task(name):
    policy = her.load_policy(ROOT / f"experiments/policies/{name}.safetensors")
    env, successes = her.make_env(name), 0
    for seed in range(15):
        observation, _ = env.reset(seed=seed)
        for _ in range(50):
            observation, *_, info = env.step(policy(observation))
        successes += info["is_success"]
    assert successes >= 13


@pytest.mark.parametrize(
    ("folder", "preset"),
    [
        ("reference/push", "reference"),
        ("fast/push/seed11", "fast"),
        ("fast/pick-and-place/seed11", "fast"),
    ],
)
def test_published_curves_were_made_with_todays_presets(folder, preset):
    folder = ROOT / "experiments/results" / folder
    stored = experiment_of(json.loads((folder / "config.json").read_text()))
    chosen = {name: stored[name] for name in ("env_name", "seed", "num_workers")}
    assert her.Config(**stored) == her.Config(
        **experiment_of(vars(her.Config.from_preset(preset, **chosen)))
    )
    assert her.load_runs(folder)["success_rate"].max() >= 0.9
