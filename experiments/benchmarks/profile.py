"""Where the time of a cycle goes."""

import time
from collections import Counter
from typing import Any

import torch

from benchmarks import subjects
from benchmarks.timing import heading
from her.agent.speed.calls import Call
from her.agent.speed.tape import record

_SMALLEST_SIDE_OF_A_LARGE_PRODUCT = 128


def measure(rounds: int) -> None:
    for preset in ("reference", "fast"):
        trainer = subjects.trainer(preset=preset, num_workers=1)
        trainer.run_cycle()
        before = dict(trainer.counters.seconds)
        for _ in range(rounds):
            trainer.run_cycle()
        spent = {name: one - before[name] for name, one in trainer.counters.seconds.items()}
        parts = _of_the_updates(trainer, rounds)
        parts["all else of the updates"] = spent["update"] - parts.total()
        parts["episodes: physics, the actor, storing"] = spent["collect"]
        heading(f"A cycle of the preset {preset}, with 1 worker")
        for name, seconds in parts.most_common():
            print(f"  {name:<58} {1e3 * seconds / rounds:7.1f} ms")


def _of_the_updates(trainer: Any, rounds: int) -> Any:
    learner, parts = trainer.replica.learner, Counter[str]()

    def timed(name: str, function: Any) -> Any:
        start, result = time.perf_counter(), function()
        parts[name] += time.perf_counter() - start  # type: ignore[assignment]
        return result

    def cycle_of_batches() -> list[Any]:
        sizes = trainer.batcher.updates_per_sample(trainer.settings.n_batches)
        return [one for n in sizes for one in trainer.batcher.sample(n).updates]

    (batch,) = trainer.batcher.sample(1).updates[0]
    tape: Any
    tape, _ = record(
        lambda: learner.compute_gradient(tuple(learner.losses), batch), is_watched=False
    )
    kinds = list(map(_kind_of, tape.calls))
    for _ in range(rounds):
        for _ in timed("sampling and relabelling", cycle_of_batches):
            with torch.inference_mode():
                for kind, step in zip(kinds, tape.steps, strict=True):
                    timed(kind, step)
            timed("Adam", learner.optimizer.step)
    return parts


def _kind_of(call: Call) -> str:
    if call.operator.overloadpacket.__name__ in ("mm", "addmm"):
        sides = [side for one in call.arguments[-2:] for side in one.shape]
        is_large = all(side >= _SMALLEST_SIDE_OF_A_LARGE_PRODUCT for side in sides)
        return "large products, with their biases" if is_large else "thin products"
    return "ReLUs, losses and the gradient's other operators"
