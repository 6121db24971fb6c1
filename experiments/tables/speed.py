"""The tables of docs/results/speed.md."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from tables import tuned
from tables.benchmark import Benchmark
from tables.cells import table

BENCHMARK = "benchmark-xeon.txt"
DATASETS = "benchmark-datasets-zen5.txt"
# The headings of the benchmark's sections begin so.
CYCLE = "A reference cycle on one core"
FAST = "A cycle of the fast preset on one core, with"
PLUGIN = "The 80 updates of a cycle"
RANKS = "A cycle in fp32 on two cores"
TO_SUCCESS = "The tuned preset on one core"
RELEASE = "be78dcd"
COMMANDS = {
    "`her train`": ("start-up on Reach", "start-up on the block"),
    "`her eval`": ("eval of 1 episode", "eval of 500 episodes"),
    "`her export`": ("export for Reach", "export for the block"),
    "`her plot`": ("plot of 1 run", "plot of 160 runs"),
    "`her study --report-only`": ("report on 9 runs", "report on 160 runs"),
}
# Its labels, and those of the page.
PARTS = {
    "large products, with their biases": "Large matrix products, with their biases",
    "episodes: physics, the actor, storing": "Episodes: physics, the actor and storing",
    "ReLUs, losses and the gradient's other operators": (
        "ReLUs, losses and the gradient's other operators"
    ),
    "thin products": "Thin matrix products",
    "Adam": "Adam",
    "sampling and relabelling": "Sampling and relabelling",
    "all else of the updates": "The rest of the updates",
}
LAYOUTS = {
    "2 workers, 1 rank": "2 workers on 1 rank",
    "2 workers, 2 ranks": "2 workers on 2 ranks",
    "4 workers, 2 ranks": "4 workers on 2 ranks",
    "4 workers, 2 ranks, exact": "the same with `--exact`",
}


def against_others(folder: Path) -> str:
    cycle = partial(Benchmark(folder / BENCHMARK).median, CYCLE)
    rows = [["her", _ms(cycle("her"))]]
    for peer in ("Stable-Baselines3", "SBX"):
        rows.append([peer, _ms(cycle(peer)), f"{cycle(f'speed against {peer}'):.2f} times"])
    floor = cycle("bare physics") + cycle("bare fp32 products")
    slowness = f"{cycle('time against the floor'):.2f} times as slow"
    rows.append(["The lower bound", _ms(floor), slowness])
    return table(["", "a reference cycle on one core", "her's speed against it"], rows)


def times(folder: Path) -> str:
    median = Benchmark(folder / BENCHMARK).median
    # The label has the steps that were timed, so a benchmark of other steps is refused.
    steps = np.median(tuned.reached_at(tuned.by_task(folder)["Push"], 0.9))
    to_success = median(TO_SUCCESS, f"her, {steps / 1000:.0f},000 steps")
    demo = median("The README's first run", "her") / 1000
    start_up = median("The same in one process", "her") / 1000
    rows = [
        [
            "The tuned preset on one core, for [its median steps to 90%]"
            "(tuned.md#steps-to-success), without evaluation",
            f"{to_success:.0f} s",
        ],
        [
            "A cycle of the fast preset on one core, with its 2 workers",
            _ms(median(f"{FAST} 2", "her")),
        ],
        ["The same with 1 worker", _ms(median(f"{FAST} 1", "her"))],
        [
            "80 updates with [a plugin's critic](../../experiments/ideas/bilinear.py) of 3x128, "
            "including the recording",
            _ms(median(PLUGIN, "her")),
        ],
        [
            "The same with plain autograd",
            f"{_ms(median(PLUGIN, 'plain autograd'))}, or "
            f"{median(PLUGIN, 'speed against plain autograd'):.2f} times as long",
        ],
        [
            "`make demo`, which trains Push for 30,000 steps on 2 ranks, from launch to exit",
            f"{demo:.0f} s",
        ],
        ["Start-up and exit alone", f"{start_up:.1f} s"],
    ]
    return table(["on FetchPush-v4, in fp32", "time"], rows)


def against_the_release(folder: Path) -> str:
    median = Benchmark(folder / BENCHMARK).median
    launch = "The first 5,000 steps of the tuned preset"
    ratios = {
        "An update, with its sampling": median("An update of", f"time against {RELEASE}"),
        "5,000 steps on 2 ranks, from launch to exit": 1
        / median(launch, f"speed against {RELEASE}"),
        "The median steps to 90% of each, on one core": median(
            TO_SUCCESS, f"time against {RELEASE}"
        ),
    }
    rows = [[name, f"{ratio:.2f}"] for name, ratio in ratios.items()]
    return table(["the tuned preset on Push", "time against 0.3.0"], rows)


def commands(folder: Path) -> str:
    median = partial(Benchmark(folder / BENCHMARK).median, "Commands")
    rows = [
        [command, *(f"{median(label) / 1000:.1f} s: {label}" for label in labels)]
        for command, labels in COMMANDS.items()
    ]
    return table(["from launch to exit", "small", "large"], rows)


def datasets(folder: Path) -> str:
    median = partial(Benchmark(folder / DATASETS).median, "Loading a dataset")
    cases = {
        "long episodes, 1": "1 million steps of 28 + 5 numbers, in episodes of 1,000",
        "long episodes, 10": "10 million of those",
        "short episodes, 1": "1 million of 25 + 4 numbers, in episodes of 50",
        "a maze, 1": "1 million of 2 + 2 numbers, in episodes of 1,000",
    }
    rows = [
        [
            title,
            f"{median(f'{case} million steps: time') / 1000:.1f} s",
            f"{median(f'{case} million steps: memory'):.1f} times",
        ]
        for case, title in cases.items()
    ]
    return table(["a dataset", "time to load it", "peak memory, against its file"], rows)


def actions(folder: Path) -> str:
    median = partial(Benchmark(folder / BENCHMARK).median, "A loaded policy")
    rows = [
        [title, *(f"{median(f'{task}, {size}'):,.0f} µs" for size in ("1 row", "4096 rows"))]
        for task, title in (("FetchPush-v4", "Push"), ("PointMaze_Large-v3", "With 300 landmarks"))
    ]
    return table(["a loaded policy's action", "1 observation", "4,096"], rows)


def steps(folder: Path) -> str:
    benchmark = Benchmark(folder / BENCHMARK)
    rows = []
    for task in ("FetchPush-v4", "HandReach-v3", "HandManipulateBlockRotateZ-v1"):
        ratio = benchmark.median(f"A step of {task}", "her: time against bare physics")
        rows.append([task, f"{ratio:.2f} times"])
    return table(["task", "time of a step, against its physics"], rows)


def profile(folder: Path) -> str:
    benchmark = Benchmark(folder / BENCHMARK)
    presets = ["reference", "fast"]
    rows = []
    for label, part in PARTS.items():
        exact = [benchmark.median(f"A cycle of the preset {preset}", label) for preset in presets]
        rows.append([part, *(math.floor(time + 0.5) for time in exact)])
    return table(["milliseconds of a cycle with 1 worker", *presets], rows)


def two_ranks(folder: Path) -> str:
    benchmark = Benchmark(folder / BENCHMARK)
    rows = [
        [layout, *map(_ms, benchmark.figures(RANKS, label)[:4])]
        for label, layout in LAYOUTS.items()
    ]
    return table(["a cycle in fp32", "collect", "update", "Allreduce", "in all"], rows)


def gain_of_two_ranks(folder: Path) -> str:
    median = partial(Benchmark(folder / BENCHMARK).median, RANKS)
    idle = median("2 workers: speed on 2 ranks against 1")
    busy = median("2 workers, beside a busy process: speed on 2 ranks against 1")
    return (
        f"With 2 workers, two ranks are {idle:.2f} times as fast as one. "
        f"Beside a busy process, they are {busy:.2f} times as fast."
    )


def _ms(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms"


TABLES = [
    against_others,
    times,
    against_the_release,
    steps,
    commands,
    actions,
    datasets,
    profile,
    two_ranks,
    gain_of_two_ranks,
]
