"""Each rank holds an environment of its own, and rank 1 alone asks to stop."""

from agents import point, small
from toy_tasks import Point

import her
from mpi_utils.world import World

rank = World.start().rank
env = point()
agent = small(env, run_dir="run", exact=True).learn(80)
agent.learn(400, lambda _, metrics: rank == 1 and metrics["updates"] == 9)
print(f"rank {rank} has stepped {env.unwrapped.t} times and holds {len(agent.buffers)} buffer")

robot = point(Point)
robot.unwrapped.single_instance = True
try:
    small(robot)
except her.InputError as error:
    print(error)
