"""Draws the map of a maze's policy, and one episode with and without it. The notebook calls it."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import her
from her.agent.policy import Policy
from her.agent.waypoints import DIRECT

POLICY = Path(__file__).resolve().parents[1] / "policies/PointMaze_Large-v3.safetensors"
_STARTS = 50  # of which the episode with the furthest goal is shown


def draw() -> Figure:
    policy = her.load_policy(POLICY)
    assert policy.waypoints
    env = her.make_env(policy.env_name)
    figure = Figure(figsize=(10, 4), layout="constrained")
    on_the_left, on_the_right = figure.subplots(1, 2)
    _draw_walls(on_the_left, env.unwrapped, "The map")
    _draw_walls(on_the_right, env.unwrapped, "One episode")

    arrays = policy.waypoints.arrays()
    landmarks, stops = arrays["landmarks"], arrays["stops"]
    starts, ends = np.nonzero(stops != DIRECT)
    legs = np.unique(np.column_stack([starts, stops[starts, ends]]), axis=0)
    on_the_left.add_collection(LineCollection(landmarks[legs], linewidths=0.3, alpha=0.5))
    on_the_left.plot(*landmarks.T, "k.", markersize=3)

    seed = max(range(_STARTS), key=lambda seed: _distance(env.reset(seed=seed)[0]))
    bare = her.load_policy(POLICY, waypoints=False)
    on_the_right.plot(*_path(policy, env, seed).T, label="with waypoints")
    on_the_right.plot(*_path(bare, env, seed).T, "--", label="the actor alone")
    first, _ = env.reset(seed=seed)
    on_the_right.plot(*first["achieved_goal"], "ko", label="start")
    on_the_right.plot(*first["desired_goal"], "k*", markersize=12, label="goal")
    figure.legend(loc="outside lower right", ncols=4, frameon=False)
    return figure


def _draw_walls(axes: Axes, env: Any, title: str) -> None:
    x, y = env.maze.x_map_center, env.maze.y_map_center
    is_wall = np.array(env.maze.maze_map) == 1
    axes.imshow(is_wall, cmap="Greys", vmax=4, extent=(-x, x, -y, y))
    axes.set(title=title, xticks=[], yticks=[])


def _distance(observation: dict[str, her.Array]) -> float:
    return float(np.linalg.norm(observation["desired_goal"] - observation["achieved_goal"]))


def _path(policy: Policy, env: her.Env, seed: int) -> her.Array:
    observation, _ = env.reset(seed=seed)
    places = [observation["achieved_goal"]]
    is_over = False
    while not is_over:
        observation, _, terminated, truncated, _ = env.step(policy(observation))
        places.append(observation["achieved_goal"])
        is_over = terminated or truncated
    return np.array(places)
