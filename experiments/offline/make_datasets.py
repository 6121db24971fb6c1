"""Makes OGBench's datasets again with its oracles, in its layout, as runs/ogbench/NAME-v0.npz.

The procedures are those of Park et al. 2025. The random numbers are others, so the files are not
the published ones. With `--download`, `ogbench` fetches those instead.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, cast

import gymnasium
import numpy as np
import ogbench
from numpy.random import Generator

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tasks.ogbench_tasks import Seeded

Cell = tuple[int, int]
Rows = Iterator[tuple[Any, Any]]  # observations, each with the action that was taken in it

_MAZE_NOISE = 0.5
_CELLS_OF_A_STITCH = 4
_CUBE_RANDOM_SHARE = 0.1
_CUBE_LARGEST_NOISE = 0.1
_CUBE_NOISE_BY_ENTRY = np.array([1, 1, 1, 3, 10])


class Maze:
    """A point maze whose episodes never end, and its oracle."""

    def __init__(self, size: str) -> None:
        self.env = Seeded(gymnasium.make(f"pointmaze-{size}-v0", terminate_at_goal=False))
        self.inner = cast(Any, self.env.unwrapped)
        self.cells: list[Cell] = [(i, j) for i, j in np.argwhere(self.inner.maze_map == 0)]
        self.junctions = [cell for cell in self.cells if not self._is_straight_corridor(cell)]
        self.oracle = cache(self._ask_oracle)  # it searches the whole maze on each call

    def walk(self, start: Cell, goals: Iterator[Cell], rng: Generator) -> Rows:
        """Head for each goal in turn, and stay at the last."""
        goal = next(goals)
        options = {"task_info": {"init_ij": start, "goal_ij": goal}}
        position, _ = self.env.reset(seed=int(rng.integers(2**32)), options=options)
        while True:
            subgoal, _ = self.oracle(self.inner.xy_to_ij(position), goal)
            direction = (subgoal - position) / (np.linalg.norm(subgoal - position) + 1e-6)
            action = rng.normal(direction, _MAZE_NOISE).clip(-1, 1)
            yield position, action
            position, *_, info = self.env.step(action)
            if info["success"] and (following := next(goals, None)):
                goal = following
                self.inner.set_goal(goal_ij=goal)

    def _ask_oracle(self, cell: Cell, goal: Cell) -> Any:
        """Return the centre of the next cell, and the length of each cell's path to the goal."""
        return self.inner.get_oracle_subgoal(self.inner.ij_to_xy(cell), self.inner.ij_to_xy(goal))

    def _is_straight_corridor(self, cell: Cell) -> bool:
        i, j = cell
        up, down, left, right = self.inner.maze_map[[i - 1, i + 1, i, i], [j, j, j - 1, j + 1]]
        return bool(up == down != left == right)


maze_of = cache(Maze)


def navigate(size: str, rng: Generator) -> Rows:
    maze = maze_of(size)
    goals = iter(partial(_one_of, maze.junctions, rng), None)
    return maze.walk(_one_of(maze.cells, rng), goals, rng)


def stitch(size: str, rng: Generator) -> Rows:
    maze = maze_of(size)
    start = _one_of(maze.cells, rng)
    _, lengths = maze.oracle(start, start)
    candidates = [cell for cell in maze.cells if lengths[cell] == _CELLS_OF_A_STITCH]
    return maze.walk(start, iter([_one_of(candidates, rng)]), rng)


def _one_of(cells: list[Cell], rng: Generator) -> Cell:
    return cells[rng.integers(len(cells))]


@cache
def _cube() -> Any:
    return Seeded(gymnasium.make("cube-single-v0", terminate_at_goal=False, mode="data_collection"))


def move_cube(rng: Generator) -> Rows:
    from ogbench.manipspace.oracles.markov.cube_markov import CubeMarkovOracle

    env = _cube()
    oracle = CubeMarkovOracle(env=env, min_norm=0.4)
    noise = rng.uniform(0, _CUBE_LARGEST_NOISE) * _CUBE_NOISE_BY_ENTRY
    seen, info = env.reset(seed=int(rng.integers(2**32)))
    oracle.reset(seen, info)
    while True:
        if rng.random() < _CUBE_RANDOM_SHARE:
            action = rng.uniform(-1, 1, len(noise))
        else:
            action = rng.normal(oracle.select_action(seen, info), noise).clip(-1, 1)
        yield seen, action
        seen, *_, info = env.step(action)
        if oracle.done:
            oracle.reset(*env.unwrapped.set_new_target())


class Recipe(NamedTuple):
    act: Callable[[Generator], Rows]
    episodes: int
    rows: int  # of each


RECIPES = {
    "pointmaze-medium-navigate": Recipe(partial(navigate, "medium"), 1000, 1001),
    "pointmaze-large-navigate": Recipe(partial(navigate, "large"), 1000, 1001),
    "pointmaze-giant-navigate": Recipe(partial(navigate, "giant"), 500, 2001),
    "pointmaze-large-stitch": Recipe(partial(stitch, "large"), 5000, 201),
    "cube-single-noisy": Recipe(move_cube, 1000, 1001),
}


def episode(name: str, number: int) -> list[Any]:
    """Return its observations and its actions. They do not depend on who makes the others."""
    recipe = RECIPES[name]
    rows = islice(recipe.act(np.random.default_rng(number)), recipe.rows)
    return [np.array(column, np.float32) for column in zip(*rows, strict=True)]


def write(name: str, path: Path, n_episodes: int, jobs: int | None) -> None:
    with ProcessPoolExecutor(jobs) as pool:
        episodes = pool.map(partial(episode, name), range(n_episodes), chunksize=4)
        observations, actions = map(np.concatenate, zip(*episodes, strict=True))
    terminals = np.arange(1, len(actions) + 1) % RECIPES[name].rows == 0
    np.savez(path, observations=observations, actions=actions, terminals=terminals)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(RECIPES)}; or all")
    parser.add_argument("--output", type=Path, default=Path("runs/ogbench"))
    parser.add_argument("--episodes", type=int, help="if not as many as OGBench has")
    parser.add_argument("--jobs", type=int, help="how many processes, if not one for each core")
    parser.add_argument("--download", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(RECIPES):
        parser.error(f"There is no {min(unknown)}; there are {', '.join(RECIPES)}.")
    arguments.output.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or RECIPES:
        path = arguments.output / f"{name}-v0.npz"
        if path.exists():
            print(f"{path} exists, and is kept.")
        elif arguments.download:
            ogbench.download_datasets([path.stem], str(arguments.output))
        else:
            write(name, path, arguments.episodes or RECIPES[name].episodes, arguments.jobs)
            print(f"Wrote {path}.")
