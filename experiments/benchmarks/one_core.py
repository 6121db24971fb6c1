"""Timings in one process."""

from contextlib import ExitStack
from typing import Any

import numpy as np

import her
from benchmarks import release, subjects
from benchmarks.release import COMMIT
from benchmarks.timing import Subject, heading, interleave, report
from her.agent.device import has_native_bf16

_STEPS_TO_90 = {COMMIT: 45_000, "her": 35_000}  # on Push, from each one's docs/results/tuned.md


def cycle(rounds: int) -> None:
    heading("A reference cycle on one core: 100 steps, 40 updates of 256, 3x256")
    with ExitStack() as cleanup:
        timed = {
            "her": subjects.trainer().run_cycle,
            "Stable-Baselines3": subjects.stable_baselines3_cycle(),
            "SBX": subjects.sbx_cycle(),
            COMMIT: cleanup.enter_context(release.cycles("reference", env_name=subjects.TASK)),
            "bare physics": subjects.bare_physics(),
            "bare fp32 products": subjects.bare_products(),
        }
        if has_native_bf16():
            timed["her, bf16"] = subjects.trainer(precision="bf16").run_cycle
            old = release.cycles("reference", env_name=subjects.TASK, precision="bf16")
            timed[f"{COMMIT}, bf16"] = cleanup.enter_context(old)
        seconds = interleave(timed, rounds)
    for name, values in seconds.items():
        report(name, 1e3 * values, "ms")
    for peer in ("Stable-Baselines3", "SBX", COMMIT):
        report(f"speed against {peer}", seconds[peer] / seconds["her"])
    floor = seconds["bare physics"] + seconds["bare fp32 products"]
    report("time against the floor", seconds["her"] / floor)
    if has_native_bf16():
        report("bf16: speed against fp32", seconds["her"] / seconds["her, bf16"])
        report(f"bf16: speed against {COMMIT}", seconds[f"{COMMIT}, bf16"] / seconds["her, bf16"])


def fast_cycle(rounds: int) -> None:
    for workers in (2, 1):
        heading(f"A cycle of the fast preset on one core, with {workers} worker(s)")
        with release.cycles("fast", env_name=subjects.TASK, num_workers=workers) as old:
            new = subjects.trainer(preset="fast", num_workers=workers).run_cycle
            seconds = interleave({COMMIT: old, "her": new}, rounds)
        for name, values in seconds.items():
            report(name, 1e3 * values, "ms")
        report(f"speed against {COMMIT}", seconds[COMMIT] / seconds["her"])


def tuned_to_90_percent(rounds: int) -> None:
    heading("The tuned preset on one core, for its median steps to 90%, without evaluation")

    def in_parts(run_cycle: Subject, steps: int) -> Subject:
        parts = iter(np.array_split(range(steps // subjects.STEPS), rounds))
        return lambda: [run_cycle() for _ in next(parts)]

    with release.cycles("tuned", env_name=subjects.TASK) as old:
        subject = {COMMIT: old, "her": subjects.trainer(preset="tuned").run_cycle}
        for run_cycle in subject.values():
            run_cycle()  # it waits for the start-up, and records the gradient
        timed = {name: in_parts(subject[name], steps) for name, steps in _STEPS_TO_90.items()}
        seconds = interleave(timed, rounds, warm_up=False)
    # Later cycles have fewer updates, so the figure is a ratio of sums and not a median.
    for name, values in seconds.items():
        print(f"  {f'{name}, {_STEPS_TO_90[name]:,} steps':<58} {values.sum():7.0f} s")
    print(f"  {f'time against {COMMIT}':<58} {seconds['her'].sum() / seconds[COMMIT].sum():7.2f} x")


def tuned_update(rounds: int) -> None:
    heading("An update of the tuned preset on one core, with its sampling")
    settings: dict[str, Any] = {"anneal_after": 0}  # so that every cycle has as many
    trainer = subjects.trainer(preset="tuned", **settings)

    def run_cycle() -> float:
        trainer.run_cycle()
        return trainer.counters.seconds["update"]

    with release.cycles("tuned", env_name=subjects.TASK, **settings) as old:
        totals = [(old(), run_cycle()) for _ in range(rounds + 1)]
    before, now = np.diff(totals, axis=0).T / trainer.settings.n_batches
    report(COMMIT, 1e6 * before, "us")
    report("her", 1e6 * now, "us")
    report(f"time against {COMMIT}", now / before)


def history(rounds: int) -> None:
    heading("A cycle of the tuned preset with a history, on one core")
    cases: dict[str, dict[str, Any]] = {
        "none": {},
        "--history 4": {"history": 4},
        "--memory gru --history 10": {"memory": "gru", "history": 10},
        "--memory gru": {"memory": "gru"},
    }
    # Whole episodes, so that every cycle has the same steps.
    common: dict[str, Any] = {"preset": "tuned", "patience": 0, "anneal_after": 0}
    timed = {name: subjects.trainer(**common, **case).run_cycle for name, case in cases.items()}
    seconds = interleave(timed, rounds)
    for name, values in seconds.items():
        report(name, 1e3 * values, "ms")
    for name in [*cases][1:]:
        report(f"{name}: time against none", seconds[name] / seconds["none"])


def plugin(rounds: int) -> None:
    heading("The 80 updates of a cycle with the bilinear critic, at 3x128 and a batch of 128")
    idea = f"{release.ROOT}/experiments/ideas/bilinear.py:Bilinear"

    def updates(*, are_recorded: bool) -> Subject:
        trainer = subjects.trainer(
            preset="fast", num_workers=1, plugins=[idea], eager=not are_recorded
        )
        trainer.run_cycle()
        learner, batches = trainer.replica.learner, trainer.batcher.sample(80).updates

        def run() -> None:
            for one in batches:
                learner.update(one)
            learner.move_targets(0.95)  # so that each round records afresh

        return run

    timed = {"plain autograd": updates(are_recorded=False), "her": updates(are_recorded=True)}
    seconds = interleave(timed, rounds)
    for name, values in seconds.items():
        report(name, 1e3 * values, "ms")
    report("speed against plain autograd", seconds["plain autograd"] / seconds["her"])


def step(rounds: int) -> None:
    for task in (subjects.TASK, "HandReach-v3", "HandManipulateBlockRotateZ-v1"):
        heading(f"A step of {task}, with its share of the reset")
        envs = {"the library": subjects.library_task(task), "her": her.make_env(task)}
        timed = {name: subjects.random_steps(env) for name, env in envs.items()}
        seconds = interleave(timed | {"bare physics": subjects.bare_physics(task)}, rounds)
        for name, values in seconds.items():
            report(name, 1e6 * values / subjects.STEPS, "us")
        for name in envs:
            report(f"{name}: time against bare physics", seconds[name] / seconds["bare physics"])


def full_buffer(rounds: int) -> None:
    heading("A cycle as the buffer of 1,000,000 fills")
    tenth, full = subjects.trainer(), subjects.trainer()
    subjects.fill_buffers(tenth, 0.1)
    subjects.fill_buffers(full, 1.0)
    seconds = interleave({"tenth": tenth.run_cycle, "full": full.run_cycle}, rounds)
    report("full: time against a tenth", seconds["full"] / seconds["tenth"])
