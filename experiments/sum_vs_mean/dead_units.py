"""Prints, for each run, the units of its latest actor that fire on no state in its buffers.

python experiments/sum_vs_mean/dead_units.py runs/single_process/*/seed1
"""

import argparse
from pathlib import Path

import numpy as np
import torch

import her
from her.agent.policy import Policy
from her.base.arrays import Array
from her.base.errors import InputError
from her.store.archive import load_state
from her.store.checkpoint import current_snapshot

STATES_AT_ONCE = 10_000


def stored_states(run: Path) -> Array:
    files = sorted(current_snapshot(run).glob("worker-*.npz"))
    return np.concatenate([load_state(file)[file.stem]["buffer"]["states"] for file in files])


def dead_units(policy: Policy, states: Array) -> list[int]:
    """A count for each hidden layer."""
    *hidden, _ = (one for one in policy.actor.modules() if isinstance(one, torch.nn.Linear))
    fired = [torch.zeros(layer.out_features, dtype=torch.bool) for layer in hidden]
    inputs = policy.tensor_of(states)
    for values in torch.split(inputs, STATES_AT_ONCE):
        for layer, has_fired in zip(hidden, fired, strict=True):
            values = layer(values).relu()
            has_fired |= (values > 0).any(dim=0)
    return [int((~has_fired).sum()) for has_fired in fired]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="run folders, with their checkpoints")
    for run in parser.parse_args().runs:
        try:
            counts = dead_units(her.load_policy(run), stored_states(run))
        except InputError as error:
            parser.error(str(error))
        print(f"{run}: {', '.join(map(str, counts))}")


if __name__ == "__main__":
    main()
