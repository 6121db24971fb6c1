"""Tiny agents, and what their checkpoints hold."""

import numpy as np
from gymnasium.wrappers import TimeLimit
from toy_tasks import Point

import her
from her.store.checkpoint import read_part

SMALL = {
    "hidden_sizes": (16, 16),
    "n_batches": 3,
    "n_cycles": 2,
    "steps_per_cycle": 40,
    "n_test_rollouts": 4,
}


def point(kind=Point, **options):
    return TimeLimit(kind(**options), 15)


def small(env="toy_tasks:Point-v0", **settings):
    return her.Agent(env, **{"verbose": False, **SMALL, **settings})


def learnt_state(folder):
    """The networks, the optimiser, the normaliser, the plugins and the buffers, as flat data."""
    parts = {"replica": read_part(folder, "shared")["replica"]}
    parts |= {name: read_part(folder, name) for name in ("worker-0", "worker-1")}
    return dict(_leaves(parts, ""))


def _leaves(value, path):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{path}/{key}")
    else:
        yield path, value.tobytes() if isinstance(value, np.ndarray) else value


def stored_states(agent):
    return [buffer.states[buffer.rows_in_order()] for buffer in agent.buffers]
