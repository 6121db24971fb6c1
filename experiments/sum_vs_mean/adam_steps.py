"""Trains a run, and prints after each epoch how far Adam's step under the mean is from the sum's.

python experiments/sum_vs_mean/adam_steps.py runs/steps --preset reference --epochs 50

Both steps come from the same moments: the sum of N workers is their mean with epsilon / N.
"""

import argparse
import math
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np

import her
from her.agent.optimizer import BETA2
from her.base.arrays import Array
from her.base.errors import InputError
from her.store.archive import load_state
from her.store.checkpoint import current_snapshot

NO_MOMENTUM = 1e-30  # what is left some hundreds of updates after a weight's last gradient
COLUMNS = "updates,network,live_share,median_gap,gap_at_99_percent,gap_of_whole_step"


def gaps(momentum: Array, scales: Array, eps: float, workers: int) -> list[float]:
    """The fraction of live weights, and by what part of the sum's step the mean's falls short."""
    live = np.abs(momentum) > NO_MOMENTUM
    summed, averaged = (momentum[live] / (scales[live] + one) for one in (eps, workers * eps))
    whole = float(np.linalg.norm(summed - averaged) / np.linalg.norm(summed))
    return [live.mean(), *np.quantile(1 - averaged / summed, [0.5, 0.99]), whole]


def rows_of(run: Path, config: her.Config) -> Iterator[str]:
    assert config.num_workers
    learner = load_state(current_snapshot(run) / "shared.npz")["shared"]["replica"]["learner"]
    shapes, optimizer = learner["shapes"], learner["optimizer"]
    owners = np.repeat([one.split(".")[0] for one in shapes], [*map(math.prod, shapes.values())])
    for name, steps in zip(dict.fromkeys(owners), optimizer["steps"].tolist(), strict=True):
        momentum, squares = optimizer["moments"][:, owners == name].astype(float)
        scales = np.sqrt(squares / (1 - BETA2**steps))
        found = gaps(momentum, scales, config.adam_eps, config.num_workers)
        yield ",".join([f"{steps:.0f}", name, *(f"{one:.3g}" for one in found)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a new folder for the run")
    parser.add_argument("--preset", default="reference")
    parser.add_argument("--env-name", default="FetchPush-v4")
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--n-cycles", type=int, default=50)
    parser.add_argument("--seed", type=int, default=102)
    given = parser.parse_args()
    try:
        settings = {name: getattr(given, name) for name in ("env_name", "n_cycles", "seed")}
        config = her.Config.from_preset(
            given.preset, run_dir=str(given.run), num_workers=2, precision="fp32", **settings
        )
        print(COLUMNS)
        for epoch in range(1, given.epochs + 1):
            with redirect_stdout(sys.stderr):
                her.train(replace(config, n_epochs=epoch, resume_if_exists=epoch > 1))
            print(*rows_of(given.run, config), sep="\n", flush=True)
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
