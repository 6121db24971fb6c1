"""The tuned preset: what it reads from a task, and the ingredients that only it uses."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from made_up import Fakes, filled, write_demos
from support import collected, log_of, timeless_log, tiny, tiny_flags, trainer_for

import her
from her.config.settings import DERIVED, PAPER_UNITS
from her.envs.scales import UNNOTICED, Scales
from her.plugins.built_in.draws import WantedShare, _density
from her.plugins.built_in.goals import DesiredGoals, GoalNoise

BRIEF = {"n_epochs": 1, "n_cycles": 2, "n_batches": 2, "n_test_rollouts": 2, "buffer_size": 5000}


def tuned(name="toy_tasks:Point-v0", **changes):
    return her.Config.from_preset("tuned", env_name=name, **(BRIEF | changes))


def derived_for(name, **changes):
    config = trainer_for(tuned(name, **changes)).config
    return {name: getattr(config, name) for name in DERIVED}


@pytest.mark.slow
def test_a_slower_goal_gets_a_longer_view_and_an_idle_one_a_bonus():
    hand, push, maze = map(derived_for, ("HandReach-v3", "FetchPush-v4", "PointMaze_Medium-v3"))
    assert hand["gamma"] < push["gamma"] < maze["gamma"] < 1
    assert hand["n_step"] < push["n_step"] < maze["n_step"]
    assert hand["noise_eps"] < push["noise_eps"] < maze["noise_eps"]
    assert [one["move_bonus"] > 0 for one in (hand, push, maze)] == [False, True, False]
    assert [one["metric_features"] > 0 for one in (hand, push, maze)] == [False, True, False]
    assert [one["hidden_sizes"][0] for one in (hand, push, maze)] == [256, 128, 128]
    assert [one["nudge"] > 0 for one in (hand, push, maze)] == [False, True, False]
    assert [one["goal_noise"] > 0 for one in (hand, push, maze)] == [False, True, False]


@pytest.mark.slow
def test_a_task_gives_the_same_bits_under_another_name():
    her.make_env("FetchReach-v4").close()
    spec = gymnasium.spec("FetchReach-v4")
    gymnasium.register("Nameless-v0", spec.entry_point, max_episode_steps=50, kwargs=spec.kwargs)
    known, nameless = (her.train(tuned(name)) for name in ("FetchReach-v4", "Nameless-v0"))
    assert log_of(known)[0]["replica_hash"] == log_of(nameless)[0]["replica_hash"]


def test_the_values_are_the_same_in_any_units():
    class Slower(gymnasium.ActionWrapper):
        def action(self, action):
            return action / 8

    def derived_in(units, wrappers):
        kwargs = {"units": units, "max_episode_steps": 400}  # so that the horizon decides nothing
        return derived_for("toy_tasks:InUnits-v0", env_kwargs=kwargs, env_wrappers=wrappers)

    plain, *others = (derived_in(units, [Slower]) for units in (None, 1, 2))
    assert others == [plain, plain]
    assert derived_in(None, [])["gamma"] < plain["gamma"] - 0.02


@pytest.mark.parametrize(
    ("workers", "changes", "rows"),
    [(1, {}, 64), (2, {}, 64), (8, {}, 16), (19, {}, 8), (8, {"algorithm": "iql"}, 16)],
)
def test_further_workers_share_the_batch_of_two(workers, changes, rows):
    derived = derived_for("toy_tasks:Point-v0", num_workers=workers, **changes)
    assert derived["batch_size"] == rows


def test_demonstrations_keep_their_share_of_the_batch_on_many_workers():
    assert derived_for("toy_tasks:Point-v0", num_workers=8, **write_demos())["batch_size"] == 64


def test_the_summary_shows_what_was_derived_and_a_flag_overrides_it(cli):
    flags = tiny_flags(n_epochs=1, gamma=0.5, run_dir="run")
    _, out, _ = cli("train", "--preset", "tuned", *flags)
    stored = json.loads(Path("run/config.json").read_text())
    (line,) = (line for line in out.splitlines() if line.startswith("derived"))
    assert stored["gamma"] == 0.5
    assert "gamma" not in line
    for name in set(DERIVED) - {"gamma", "n_batches", "hidden_sizes", "batch_size"}:
        assert (f"{name} {stored[name]}" in line) == (stored[name] not in (0, "auto"))
    assert "--preset tuned" not in out


def test_the_widths_can_be_asked_for_as_auto_and_such_a_run_resumes(cli):
    command = ["train", *tiny_flags(run_dir="run"), "--hidden-sizes", "auto", "--resume-if-exists"]
    assert "hidden_sizes (128, 128, 128)" in cli(*command, "--n-epochs", 1)[1]
    assert cli(*command, "--n-epochs", 2)[0] == 0
    assert list(her.load_runs("run")["epoch"]) == [1, 2]


def test_a_plain_run_names_the_recipe_in_one_line(cli):
    assert cli("train", *tiny_flags(n_epochs=1))[1].count("--preset tuned") == 1


def test_a_run_resumes_to_the_bit_under_its_own_command(cli):
    settings = {"env_kwargs": {"max_episode_steps": 120}, "buffer_size": 5000}
    for name, epochs in (("whole", 2), ("cut", 1), ("cut", 2)):
        flags = tiny_flags(**settings, n_epochs=epochs, run_dir=name, resume_if_exists=True)
        assert cli("train", "--preset", "tuned", *flags)[0] == 0
    assert timeless_log("cut") == timeless_log("whole")


def test_a_run_in_given_units_resumes_and_one_of_another_recipe_is_refused(cli):
    units = {**PAPER_UNITS, "n_epochs": 1}
    assert cli("train", "--preset", "tuned", *tiny_flags(**units, run_dir="new"))[0] == 0
    assert len(log_of(her.resume("new", allow_import=True, n_epochs=2))) == 2
    old = her.train(tiny(**units))
    status, _, error = cli("train", "--resume", old, "--preset", "tuned", "--allow-import")
    assert (status, "--gamma 0.98 to auto" in error) == (2, True)


class OwnDraw(her.Plugin):
    def draw(self, buffer, count, rng):
        return buffer.draw(count, rng)


@pytest.mark.parametrize(
    ("own", "left"),
    [
        ({"replay_strategy": "final"}, "desired_share"),
        ({"replay_strategy": "final"}, "goal_noise"),
        ({"moving_share": 0.5}, "wanted_share"),
        ({"plugins": [OwnDraw]}, "wanted_share"),
    ],
)
def test_a_stage_with_one_answer_is_left_to_the_user(own, left):
    longer = {"env_kwargs": {"max_episode_steps": 50}}
    assert derived_for("toy_tasks:Stuck-v0", **longer)[left] > 0
    assert derived_for("toy_tasks:Stuck-v0", **longer, **own)[left] == 0


def test_a_plugin_reads_derived_values_and_may_ask_for_a_measured_ingredient():
    class Asks(her.Plugin):
        def settings(self, env):
            return {"gamma": self.run.config.gamma / 2, "near_miss": 0.5}

    usual = derived_for("toy_tasks:Point-v0")["gamma"]
    assert derived_for("toy_tasks:Point-v0", plugins=[Asks])["gamma"] == usual / 2
    trainer = collected(tiny(env_name="FetchReach-v4", plugins=[Asks]))
    assert len(set(trainer.sample(100).rewards)) > 2


@pytest.mark.parametrize(("per_cycle", "steps"), [(100, [210, 405]), (4, [15, 30]), (0, [30, 60])])
def test_cycles_keep_to_their_steps_and_each_epoch_has_an_episode(per_cycle, steps):
    settings = {"num_workers": 1, "episodes_per_worker": 1, "n_cycles": 2, "n_epochs": 2}
    log = log_of(her.train(tiny(steps_per_cycle=per_cycle, **settings)))
    assert [int(row["env_steps"]) for row in log] == steps


@pytest.mark.slow
def test_a_task_that_truncates_at_its_edge_is_learnt():
    small = {"hidden_sizes": (32, 32), "n_cycles": 25, "n_epochs": 1, "n_test_rollouts": 30}
    folder = her.train(her.Config.from_preset("tuned", env_name="toy_tasks:Fenced-v0", **small))
    assert float(log_of(folder)[0]["success_rate"]) >= 0.8


@pytest.mark.parametrize("noise", [0, 0.002])
def test_a_block_at_rest_is_found_beside_a_hand_that_moves(noise):
    trainer = trainer_for(tuned("toy_tasks:WithBlock-v0", env_kwargs={"noise": noise}))
    assert (trainer.task.scales.idle_entries, trainer.config.move_bonus) == ((1,), 0.5)
    moves = np.array([[0.2, 0], [0, 2 * noise], [0, 0.05]])
    assert trainer.task.scales.has_moved(0 * moves, moves).tolist() == [False, False, True]


def test_an_offset_is_hidden_only_if_it_is_declared_not_to_count():
    for tolerance, offsets in ((None, 2), ([0.15, np.inf], 1)):
        trainer = trainer_for(tuned("toy_tasks:JudgedBy-v0", goal_tolerance=tolerance))
        assert len(trainer.policy.inputs.differences) == offsets


def test_hindsight_leaves_an_entry_alone_only_while_the_reward_ignores_it():
    (worker, _) = collected(tuned("toy_tasks:JudgedBy-v0", desired_share=0)).workers

    def fraction_left_alone():
        batch = worker.sample(500)
        is_real = batch.states[:, 5] == batch.steps.desired_at(batch.steps.t)[:, 1]
        return is_real[batch.is_hindsight].mean()

    assert fraction_left_alone() == 1
    worker.envs[0].unwrapped.rule = "always"
    assert fraction_left_alone() < 0.5


@pytest.mark.parametrize("rule", ["as a ceiling", "instead", "always"])
def test_a_tolerance_is_of_the_size_of_the_real_one(rule):
    scales = trainer_for(tuned("toy_tasks:JudgedBy-v0", env_kwargs={"rule": rule})).task.scales
    assert all(0.05 < one < 2 for one in scales.tolerances)


@pytest.mark.slow
def test_each_entry_of_a_quaternion_gets_the_tolerance_of_its_angle():
    tolerances = trainer_for(tuned("HandManipulateBlockRotateZ-v1")).task.scales.tolerances
    assert tolerances[:3] == (UNNOTICED,) * 3  # the block's position
    assert all(0.5 < one / np.sin(0.1 / 2) < 2 for one in tolerances[3:])


@pytest.mark.slow
def test_a_dense_reward_needs_a_shorter_view():
    sparse, dense = map(derived_for, ("PointMaze_Medium-v3", "PointMaze_MediumDense-v3"))
    assert dense["gamma"] < sparse["gamma"]
    assert dense["near_miss"] == 0


@pytest.mark.parametrize(("miss", "hit"), [(-1, 0), (0, 1)])
def test_a_near_miss_costs_less_but_never_nothing(miss, hit):
    config = tiny(env_kwargs={"miss": miss, "hit": hit}, near_miss=0.8, random_eps=1)
    trainer = collected(config, cycles=3)
    batch, layout = trainer.sample(2000), trainer.task.layout
    offsets = batch.next_states[:, layout.achieved] - batch.next_states[:, layout.desired]
    distances, costs = np.linalg.norm(offsets, axis=1), hit - batch.rewards
    assert set(costs[distances < 0.15]) == {0}
    assert set(costs[distances > 0.85]) == {1}
    assert 0.3 < costs[(distances > 0.15) & (distances < 0.2)].mean() < 0.5


@pytest.mark.parametrize(("miss", "hit", "charged"), [(-1, 0, -3), (0, 1, 0), (1, 2, 3)])
def test_a_fall_is_worth_no_more_than_missing_for_ever(miss, hit, charged):
    task = {"env_name": "toy_tasks:Cliff-v0", "env_kwargs": {"miss": miss, "hit": hit}}
    plain, costly = (
        collected(tiny(**task, gamma=0.75, random_eps=1, dead_end_cost=flag), cycles=5).sample(500)
        for flag in (False, True)
    )
    falls = plain.discounts == 0
    assert falls.any()
    np.testing.assert_allclose(costly.rewards - plain.rewards, charged * falls)


@pytest.mark.parametrize("penalty", [0, 2, 50])
def test_a_fall_under_a_dense_reward_costs_the_larger_of_its_penalty_and_lying_there(penalty):
    task = {"env_name": "toy_tasks:DenseCliff-v0", "env_kwargs": {"penalty": penalty}}
    trainer = collected(tiny(**task, gamma=0.75, replay_k=0, random_eps=1), 9)
    batch, layout = trainer.sample(500), trainer.task.layout
    after = batch.next_states[falls := batch.discounts == 0]
    distances = np.linalg.norm(after[:, layout.achieved] - after[:, layout.desired], axis=1)
    assert len(set(distances)) > 2
    worst = -trainer.run.endings.lowest_going_on
    expected = -distances - np.maximum(3 * distances.clip(max=worst), penalty)
    np.testing.assert_allclose(batch.rewards[falls], expected, atol=1e-4)


def test_desired_goals_get_their_share():
    buffer, rng = filled([5, 5], 100), np.random.default_rng(0)
    buffer.states[:, buffer.layout.desired] = -7
    plugin = DesiredGoals()
    plugin.run = Fakes(config=Fakes(desired_share=0.3))
    goals = plugin.relabel(buffer.draw(10_000, rng), rng)
    assert (goals == -7).all(axis=1).mean() == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize(
    ("tolerance", "spread", "deviation"),
    [(0.1, 1, 0.2), (0.1, 0.05, 0.05), (0.1, 0, 0), (0.001, 1, 0), (UNNOTICED, 1, 0)],
)
def test_goal_noise_follows_the_tolerance_and_stays_within_the_tasks_spread(
    tolerance, spread, deviation
):
    buffer, rng = filled([5] * 100, 1000), np.random.default_rng(0)
    buffer.states[:, buffer.layout.achieved] = 0
    buffer.states[:, buffer.layout.desired] = rng.normal(100, spread, (len(buffer.states), 2))
    plugin = GoalNoise()
    plugin.run = Fakes(config=Fakes(goal_noise=2, desired_share=0.25))
    plugin.run.scales = Scales(tolerances=(tolerance, tolerance))
    goals = plugin.relabel(buffer.draw(10_000, rng), rng)[:, 0]
    assert (goals > 50).mean() == pytest.approx(0.25, abs=0.02)
    assert goals[goals < 50].std() == pytest.approx(0.6**0.5 * deviation, rel=0.15)


def test_the_rare_episode_that_moves_towards_the_wanted_goals_is_replayed_often():
    buffer, plugin = filled([], 1000), WantedShare()
    for direction in [1] + [-1] * 19:
        states = np.zeros((6, 6))
        states[:, buffer.layout.achieved] = direction * np.linspace(1, 1.5, 6)[:, None]
        states[:, buffer.layout.desired] = 1.25
        buffer.add(states, np.zeros((5, 2)))
    plugin.run = Fakes(scales=Scales(min_move=0.001, tolerances=(0.2, 0.2)))
    plugin.run.config = Fakes(wanted_share=0.5)
    steps = plugin.draw(buffer, 10_000, np.random.default_rng(0))
    # Half are uniform. In the other half it weighs 20 times as much as each of the 19 others.
    assert (steps.first_row == 0).mean() == pytest.approx(0.5 / 20 + 0.5 * 20 / 39, abs=0.03)


def test_a_density_is_a_sum_of_gaussian_kernels():
    centres, points = np.array([[0.0, 0], [3, 4]]), np.array([[0.0, 1], [3, 4], [1e6, 0]])
    expected = [np.exp(-1 / 2) + np.exp(-9), 1 + np.exp(-25 / 2), 0]
    assert _density(points, centres) == pytest.approx(expected, rel=1e-5)


def test_each_actor_critic_gets_the_whole_recipe_and_one_action_penalty_is_always_on():
    names = ("anneal_after", "actor_interval", "saturation_penalty", "relative_action_l2")
    for changes, expected in (
        ({}, [5000, 2, 0.04, 0]),
        ({"saturation_penalty": 0}, [5000, 2, 0, 0.2]),
        *(({"algorithm": name}, [5000, 2, 0.04, 0]) for name in ("sac", "td3", "tqc", "iql")),
    ):
        derived = derived_for("toy_tasks:Point-v0", **changes)
        assert [derived[name] for name in names] == expected
