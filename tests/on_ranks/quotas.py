"""Prints the warning of crowding on a host of 8 cores, for three arrangements of cgroups."""

from pathlib import Path

from her.job import resources
from mpi_utils.world import World

world = World.start()
task = f"job/task{world.rank}"
resources.allowed_cores = lambda: set(range(8))
for name, own, quotas in [
    ("one cgroup", "job", {"job": 2}),
    ("one each", task, {task: 1}),
    ("under a parent", task, {task: 1, "job": 2}),
]:
    Path(name, own).mkdir(parents=True, exist_ok=True)
    for group, cores in quotas.items():
        Path(name, group, "cpu.max").write_text(f"{cores}00000 100000")
    resources._CGROUP_ROOT, resources._OWN_CGROUPS = Path(name), Path(name, f"own{world.rank}")
    resources._OWN_CGROUPS.write_text(f"0::/{own}\n")
    world.wait()
    warning = resources.crowding(world, threads=1)
    if world.is_root:
        print(warning)
