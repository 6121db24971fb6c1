"""Timings in one process."""

import her
from benchmarks import subjects
from benchmarks.timing import heading, interleave, report
from her.envs.task import build_env


def cycle(rounds: int) -> None:
    heading("A reference cycle on one core: 100 steps, 40 updates of 256, 3x256")
    auto = subjects.trainer(precision="auto")
    auto_name = f"her, auto ({auto.config.precision})"
    timed = {
        "Stable-Baselines3": subjects.stable_baselines3_cycle(),
        "her, fp32": subjects.trainer().run_cycle,
        auto_name: auto.run_cycle,
        "bare physics": subjects.bare_physics(),
        "bare fp32 products": subjects.bare_products(),
    }
    seconds = interleave(timed, rounds)
    for name, values in seconds.items():
        report(name, 1e3 * values, "ms")
    peer, fp32, fastest, physics, products = seconds.values()
    report("fp32: speed against Stable-Baselines3", peer / fp32)
    report("fp32: time against the floor", fp32 / (physics + products))
    report("auto: speed against Stable-Baselines3", peer / fastest)
    report("auto: speed against fp32", fp32 / fastest)


def step(rounds: int) -> None:
    heading("A Push step, with its share of the reset")
    timed = {
        "the library": subjects.random_steps(her.make_env(subjects.TASK)),
        "her": subjects.random_steps(build_env(subjects.TASK, {})),
        "bare physics": subjects.bare_physics(),
    }
    seconds = interleave(timed, rounds)
    for name, values in seconds.items():
        report(name, 1e6 * values / subjects.STEPS, "us")
    report("her: time against bare physics", seconds["her"] / seconds["bare physics"])


def full_buffer(rounds: int) -> None:
    heading("A cycle as the buffer of 1,000,000 fills")
    tenth, full = subjects.trainer(), subjects.trainer()
    subjects.fill_buffers(tenth, 0.1)
    subjects.fill_buffers(full, 1.0)
    seconds = interleave({"tenth": tenth.run_cycle, "full": full.run_cycle}, rounds)
    report("full: time against a tenth", seconds["full"] / seconds["tenth"])
