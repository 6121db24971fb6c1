"""Waypoints: the routes, when they are on, and that they are part of the policy everywhere."""

import json
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from corridors import GAP, PACE, WALL, Corridors
from support import (
    MPICH,
    assert_same_run,
    log_of,
    python_example,
    started,
    timeless_log,
    tiny,
    trainer_for,
)

import her
from her.agent.waypoints import Landmarks
from her.envs.scales import UNNOTICED
from her.store.demos import demos_bytes
from her.training.planner import Trial
from her.training.routes import Routes, have_been_passed

TASK = {"env_name": "corridors:Corridors-v0", "buffer_size": 50_000, "random_eps": 1}
# Random episodes, and enough of them in the first cycle to map the square.
MAPPED = {**TASK, "episodes_per_worker": 300, "num_envs": 50, "n_cycles": 1, "n_epochs": 1}


@cache
def mapped(waypoints="auto", **options):
    trainer = trainer_for(tiny(**MAPPED, waypoints=waypoints, env_kwargs=options))
    trainer.run_cycle()
    return trainer


def walk(policy, start, goal, **options):
    """The path of an actor that heads straight for whatever goal it is given."""
    env = Corridors(**options)
    env.position, env.goal = np.array(start), np.array(goal)
    layout = policy.layout
    path = []
    for _ in range(60):
        state = policy.waypoints.guided(layout.state_of(env.observe())[None], layout)[0]
        offset = (state[layout.desired] - state[layout.achieved])[:2] / env.scale / PACE
        env.step(offset / max(abs(offset).max(), 1))
        path.append(env.position)
    return np.array(path)


@pytest.mark.parametrize(
    "options", [{}, {"scale": 0.001}, {"scale": 300.0, "offset": 1e7}, {"copies": 20}]
)
def test_waypoints_lead_round_a_wall_in_any_units_and_for_a_goal_of_any_size(options):
    for side in (1, -1):
        goal = [0.7 * side, -0.7]
        path = walk(mapped(**options).result, [-0.7 * side, -0.7], goal, **options)
        assert path[:, 1].max() >= GAP
        np.testing.assert_allclose(path[-1], goal, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("door", ["rightwards", "thin, rightwards"])
def test_a_one_way_passage_is_taken_only_in_its_direction(door):
    """The landmarks straddle the door, so it takes episodes that stick there to find it."""
    small = {
        "hidden_sizes": (32, 32),
        "total_steps": 15_000,
        "n_test_rollouts": 0,
        "waypoints": 300,
    }
    task = {"env_name": TASK["env_name"], "env_kwargs": {"wall": door}}
    policy = her.load_policy(her.train(her.Config.from_preset("tuned", **task, **small)))
    there = walk(policy, [-0.7, -0.7], [0.7, -0.7], wall=door)
    back = walk(policy, [0.7, -0.7], [-0.7, -0.7], wall=door)
    assert there[:, 1].max() < 0 < GAP <= back[:, 1].max()
    np.testing.assert_allclose([there[-1], back[-1]], [[0.7, -0.7], [-0.7, -0.7]], atol=1e-3)


@pytest.mark.parametrize(("moves", "is_tried"), [(2, True), (3, False)])
def test_the_way_back_is_a_last_resort_until_a_passage_has_shown_itself_one_way(moves, is_tried):
    landmarks = Landmarks(2 * np.arange(6.0)[:, None], np.ones(1))
    stops = Routes(landmarks, 1.0, moves * np.eye(6, k=1, dtype=int), []).waypoints().stops
    assert (stops[0, 5], stops[5, 0]) == (1, 4 if is_tried else -1)


def test_a_route_leads_to_a_place_where_episodes_have_only_begun():
    landmarks = Landmarks(2 * np.arange(6.0)[:, None], np.ones(1))
    moves = 9 * (landmarks.distances() <= 2)
    moves[1, 0] = 0
    stops = Routes(landmarks, 1.0, moves, []).waypoints().stops
    assert stops[:, 0].tolist() == [-1, -1, 1, 2, 3, 4]


def test_a_route_keeps_to_the_middle_of_a_corridor():
    grid = np.array([(x, y) for x in range(40) for y in range(5)]) / 2
    landmarks = Landmarks(grid, np.ones(2))
    moves = 9 * (landmarks.distances() < 0.8)
    stops = Routes(landmarks, 0.5, moves, []).waypoints().stops
    along_the_wall = stops[5 * np.arange(5, 25), 5 * 39]
    assert (grid[along_the_wall, 1] == 1).all()


@pytest.mark.parametrize(
    ("corners", "is_passed"),
    [
        ([(-2, 0), (3, 0.5)], True),
        ([(3, 0), (-2, 0)], False),  # the other way
        ([(0.5, 0), (3, 0)], False),  # it began beyond the stall
        ([(-2, 0), (1.5, 0)], False),  # it fell short
        ([(0, 0), (0, 9), (2, 9), (2, 0)], False),  # the long way round
    ],
)
def test_a_stall_is_refuted_only_by_an_episode_that_gets_through_there(corners, is_passed):
    path = np.concatenate([np.linspace(*leg, 30) for leg in pairwise(corners)])
    assert have_been_passed(np.array([[[0.0, 0], [2, 0]]]), path).tolist() == [is_passed]


def test_auto_is_on_only_where_goals_need_a_detour():
    assert mapped().result.waypoints
    assert mapped(wall="none").result.waypoints is None
    assert mapped(300, wall="none").result.waypoints


@pytest.mark.parametrize(("is_a_code", "needs_detour"), [(True, False), (False, True)])
def test_a_chain_of_codes_has_no_detour_and_a_chain_round_a_bend_has(is_a_code, needs_detour):
    angles = np.linspace(0, 5, 20)
    goals = 2 * np.eye(20) if is_a_code else 5 * np.stack([np.cos(angles), np.sin(angles)], 1)
    landmarks = Landmarks(goals, np.ones(goals.shape[1]))
    routes = Routes(landmarks, 0.7, np.eye(20, k=1, dtype=int), np.zeros((0, 2, goals.shape[1])))
    assert [*routes.survey(goals[:1], goals[-1:])] == [True, needs_detour]


def test_no_landmark_is_a_place_that_was_never_achieved():
    x, y = mapped().result.waypoints.arrays()["landmarks"].T
    assert 50 < len(x) <= 300
    assert not ((abs(x) < WALL) & (y < GAP)).any()


def test_an_entry_that_the_reward_ignores_keeps_the_real_goals_value():
    trainer = trainer_for(tiny(env_name="toy_tasks:JudgedBy-v0", waypoints=50, random_eps=1))
    for _ in range(20):
        trainer.run_cycle()
    assert trainer.task.scales.tolerances[1] == UNNOTICED
    layout = trainer.task.layout
    states = np.random.default_rng(0).uniform(-1, 1, (200, layout.state_size))
    changed = trainer.result.waypoints.guided(states, layout) != states
    assert changed.any(axis=0).tolist() == [False] * (layout.state_size - 2) + [True, False]


def test_training_follows_them_with_some_controls_and_the_buffer_keeps_the_tasks_goal():
    settings = {**MAPPED, "noise_eps": 0, "waypoints": "auto"}
    trainer = trainer_for(tiny(**settings))
    trainer.run_cycle()
    trainer.noise.random_eps = 0
    (episodes,) = trainer.roll_out()
    assert np.mean([one.was_guided for one in episodes]) == pytest.approx(7 / 8, abs=0.06)
    env = Corridors()
    for episode in episodes[:40]:
        policy = trainer.result if episode.was_guided else trainer.policy
        np.testing.assert_allclose(policy.act(episode.states[:-1]), episode.actions, atol=1e-5)
        goal = env.reset(seed=episode.seed)[0]["desired_goal"]
        assert (episode.states[:, trainer.task.layout.desired] == goal).all()


@pytest.mark.parametrize(
    ("asked", "outcomes", "stays_on"),
    [
        # Failures and successes without waypoints, and then with them.
        ("auto", [10, 40, 12, 38], True),
        ("auto", [10, 40, 40, 10], False),
        ("auto", [8, 2, 56, 14], True),  # too few to tell
        ("auto", [80, 20, 560, 140], False),  # no gain, as on the hand's block
        ("auto", [80, 20, 490, 210], True),
        ("auto", [5, 95, 21, 679], True),  # a small gain, but much of what is left
        (9, [10, 40, 50, 0], True),
    ],
)
def test_auto_gives_way_if_the_controls_rule_out_a_gain(asked, outcomes, stays_on):
    trainer = mapped.__wrapped__(asked)
    trial = Trial(np.array([outcomes]), np.full((1, 4), np.nan), np.zeros((1, 0)))
    trainer.planner.add_round(0, trial)
    assert bool(trainer.result.waypoints) == stays_on
    is_guided = trainer.planner.choose_guided(1000, np.random.default_rng(0))
    assert (np.mean(is_guided) > 0.5, any(is_guided)) == (stays_on, True)


def test_the_log_says_which_and_no_evaluation_has_a_say(capsys):
    logs = [
        log_of(her.train(tiny(**MAPPED | {"n_epochs": 2}, waypoints="auto", n_test_rollouts=count)))
        for count in (0, 8)
    ]
    facts = [[(row["landmarks"], row["replica_hash"]) for row in log] for log in logs]
    assert facts[0] == facts[1]
    assert float(logs[0][0]["landmarks"]) > 50
    assert capsys.readouterr().out.count("Waypoints are on, with") == 2


@pytest.fixture
def folder():
    return her.train(tiny(**MAPPED, waypoints="auto"))


def observations(count=100, **options):
    env = Corridors(**options)
    rows = [env.reset(seed=seed)[0] for seed in range(count)]
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ({}, {"goal_offset": True, "offset_only": True}),
        ({"scale": 300.0, "offset": 1e7}, {}),
        ({"discrete": True}, {"actor_keys": ["achieved_goal", "desired_goal"], "n_batches": 300}),
    ],
)
def test_the_file_and_the_onnx_graph_have_them(cli, options, settings):
    folder = her.train(tiny(**MAPPED, waypoints=100, env_kwargs=options, **settings))
    seen = observations(**options)
    actions = {}
    for is_guided, flags in ((True, []), (False, ["--waypoints", 0])):
        assert cli("export", folder, "-o", "policy.onnx", *flags)[0] == 0
        graph = onnxruntime.InferenceSession("policy.onnx")
        types = {"tensor(float)": np.float32, "tensor(double)": np.float64}
        inputs = {one.name: seen[one.name].astype(types[one.type]) for one in graph.get_inputs()}
        actions[is_guided] = her.load_policy(folder, waypoints=is_guided)(seen)
        np.testing.assert_allclose(graph.run(None, inputs)[0], actions[is_guided], atol=1e-4)
    assert not np.allclose(actions[True], actions[False], atol=1e-3)


def test_the_manuals_numpy_recipe_follows_them(folder):
    names = {}
    exec(python_example("files.md"), names)
    seen = observations(20)
    rows = [{key: entry[row] for key, entry in seen.items()} for row in range(20)]
    actions = [names["act"](folder / "policy.safetensors", row) for row in rows]
    np.testing.assert_allclose(actions, her.load_policy(folder)(seen), atol=1e-5)


def test_eval_gives_the_bare_policy_on_request(cli, folder):
    def distance(*flags):
        _, out, _ = cli("eval", folder, "--allow-import", "--json", "--episodes", 4, *flags)
        return json.loads(out)["final_distance"]

    assert distance() == distance() != distance("--waypoints", 0)
    status, _, error = cli("eval", folder, "--waypoints", 50)
    assert (status, "chosen by `her train`" in error) == (2, True)


def test_a_warm_start_keeps_them_until_its_own_map_is_complete(folder, capsys):
    source = her.load_policy(folder)
    trainer = started(tiny(**TASK, waypoints=300, init_from=str(folder)))
    np.testing.assert_array_equal(trainer.result(observations()), source(observations()))
    for settings, is_kept in ((TASK, True), (MAPPED, False)):
        later = her.train(tiny(**settings, seed=1, waypoints=300, init_from=str(folder)))
        maps = [one.waypoints.arrays()["landmarks"] for one in (source, her.load_policy(later))]
        assert np.array_equal(*maps) == is_kept
    her.train(tiny(**TASK, init_from=str(folder)))
    assert "Add --waypoints auto to keep them" in capsys.readouterr().err


def test_a_dataset_gives_them_too():
    trainer = mapped()
    Path("log.npz").write_bytes(demos_bytes(trainer.roll_out()[0], trainer.task.layout))
    settings = {**TASK, "random_eps": 0.3, "dataset": "log.npz", "waypoints": "auto"}
    assert her.load_policy(her.train(tiny(**settings, n_epochs=1))).waypoints


GROWING = {**TASK, "num_workers": 2, "episodes_per_worker": 40, "n_cycles": 2}


@pytest.mark.slow
@pytest.mark.parametrize("waypoints", ["auto", 300])
def test_a_resume_is_exact(waypoints):
    whole = her.train(tiny(**GROWING, waypoints=waypoints, n_epochs=3))
    second = log_of(whole)[1]
    assert float(second["detour_rate"]) > 0.2
    # Random actions gain nothing by them, so `auto` goes on trying them in a few episodes only.
    assert bool(float(second["landmarks"])) == (waypoints == 300)
    shorter = her.train(tiny(**GROWING, waypoints=waypoints))
    assert_same_run(her.resume(shorter, allow_import=True, n_epochs=3), whole)


def test_two_ranks_make_the_map_that_one_does():
    settings = GROWING | {"exact": True, "waypoints": 300}
    (spread,) = MPICH.train_each(2, [settings])
    assert float(log_of(spread)[-1]["landmarks"]) > 0
    assert timeless_log(spread) == timeless_log(her.train(tiny(**settings)))


def test_they_are_off_or_refused_where_the_actor_sees_no_achieved_goal():
    blind = {**TASK, "actor_keys": ["observation", "desired_goal"]}
    assert trainer_for(tiny(**blind, waypoints="auto")).config.waypoints == 0
    with pytest.raises(her.InputError, match="--actor-keys hides"):
        her.train(tiny(**blind, waypoints=50))
