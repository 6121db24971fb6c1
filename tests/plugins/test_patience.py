"""Which training episodes are cut, on scripted courses of the achieved goal."""

import gymnasium
import numpy as np
import pytest
from made_up import Fakes
from support import collected, log_of, tiny, trainer_for

import her
from her.envs.scales import Scales
from her.plugins.built_in.patience import Patience

HORIZON = 100
GOAL = 50.0


class Scripted(gymnasium.Env):
    """`course(t)` is the achieved goal after t steps, on a line whose unit is the tolerance."""

    def __init__(self, course, goal=lambda t: GOAL):
        self.course, self.goal = course, goal

    def reset(self, **_):
        self.t = 0
        return np.array([self.course(0), self.goal(0)], float), {}

    def step(self, _):
        self.t += 1
        seen = np.array([self.course(self.t), self.goal(self.t)], float)
        return seen, 0.0, False, self.t == HORIZON, {"is_success": abs(seen[0] - seen[1]) < 1}


def plugin_with(patience):
    plugin = Patience.__new__(Patience)
    layout = Fakes(state_of=np.asarray, achieved=slice(0, 1), desired=slice(1, 2))
    config = Fakes(patience=patience, learns_patience=patience == "auto")
    plugin.run = Fakes(
        config=config, layout=layout, scales=Scales(tolerances=(1,)), horizon=HORIZON
    )
    plugin.__init__()
    return plugin


def lengths(plugin, episodes, *courses):
    env = plugin.wrap(Scripted(*courses))
    found = []
    for _ in range(episodes):
        env.reset()
        found.append(next(t for t in range(1, HORIZON + 1) if env.step(None)[3]))
    return np.array(found)


@pytest.mark.parametrize(
    ("course", "length"),
    [
        (lambda t: min(t, 10), 15),  # it gets stuck
        (lambda t: min(t, 10) - (t > 10) * (t % 2) * 3, 15),  # to and fro is no progress
        (lambda t: -min(t, 30), 35),  # a detour gains ground
        (lambda t: 0.1 * t, HORIZON),  # slow steps add up
        (lambda t: min(5 * t, GOAL), 14),  # the step that reaches the goal begins the wait
        (lambda t: np.clip(t - 3, 0, 10), 21),  # it took 3 steps to respond, and gets 3 more
        (lambda t: 0, HORIZON),  # what never responds is never cut
    ],
)
def test_a_fixed_patience_counts_from_the_latest_record(course, length):
    assert lengths(plugin_with(5), 1, course) == [length]


def test_a_new_goal_makes_the_way_back_count_as_progress():
    def there_and_back(t):
        return 20 - abs(20 - min(t, 38))

    assert lengths(plugin_with(5), 1, there_and_back) == [25]
    assert lengths(plugin_with(5), 1, there_and_back, lambda t: GOAL if t < 20 else -9) == [43]


@pytest.mark.parametrize("patience", [10, "auto"])
def test_a_tenth_of_the_steps_lie_past_a_cut_in_episodes_that_stay_whole(patience):
    found = lengths(plugin_with(patience), 300, lambda t: min(t, 10))[2:]
    assert set(found) == {20, HORIZON}
    assert 80 * (found == HORIZON).sum() / found.sum() == pytest.approx(0.1, abs=0.02)


def test_auto_waits_out_an_approach_and_cuts_nothing_until_something_has_moved():
    plugin = plugin_with("auto")
    assert set(lengths(plugin, 20, lambda t: 0)) == {HORIZON}
    assert lengths(plugin, 50, lambda t: np.clip(t - 40, 0, 3)).min() > 43
    assert plugin.columns()["allowed_wait"] == pytest.approx(1.3 * 41, abs=1)


def test_the_whole_episodes_lengthen_a_patience_that_has_become_too_short():
    plugin = plugin_with("auto")
    assert np.median(lengths(plugin, 100, lambda t: min(t, 3))) == 13
    later = lengths(plugin, 200, lambda t: min(t, 3) + np.clip(t - 30, 0, 10))
    assert later[0] in (13, HORIZON)
    assert later[-50:].min() > 40


@pytest.mark.parametrize(("lost_at", "usual_length"), [(HORIZON + 1, 13), (30, 40)])
def test_a_rest_at_the_goal_is_cut_only_if_the_goal_then_stays_held(lost_at, usual_length):
    plugin = plugin_with("auto")
    found = lengths(plugin, 60, lambda t: min(5 * t, GOAL) if t < lost_at else GOAL - 3)
    assert np.median(found) == usual_length
    assert plugin.columns()["holding_rate"] == (lost_at < HORIZON)


def test_a_cut_is_no_ending_and_costs_nothing():
    task = {"env_name": "toy_tasks:Delayed-v0", "env_kwargs": {"pause": [1, 8]}, "random_eps": 1}
    trainer = collected(tiny(**task, patience=3, truncation_cost=100, buffer_size=5000), 40)
    steps = trainer.buffer.steps_since(0)
    assert {4, 15} <= set(steps.length)
    sample = trainer.sample(500)
    assert sample.discounts.all()
    assert sample.rewards.min() > -3


def test_the_log_has_the_learnt_wait_and_a_batch_is_never_cut():
    task = {"env_name": "toy_tasks:Point-v0", "env_kwargs": {"max_episode_steps": 200}}
    _, second = log_of(her.train(tiny(**task, patience="auto", buffer_size=5000)))
    assert 10 <= float(second["allowed_wait"]) < 50
    assert int(second["env_steps"]) < 100 * int(second["episodes"])
    assert trainer_for(tiny(env_name="wide_tasks:synced", patience="auto")).config.patience == 0
