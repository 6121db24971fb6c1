"""Brings what an older format stored up to the current one, in memory."""

from typing import Any

import numpy as np
import torch
from torch import nn

from her.agent.algorithms import algorithm_for
from her.agent.networks import Critic, Shapes
from her.base.arrays import State
from her.config.settings import PAPER_UNITS, Config
from her.store.log import table_of


def upgraded_part(name: str, state: State, written_format: int) -> State:
    """A file of a checkpoint."""
    if written_format == 1:
        state = _shared_from_1(state) if name == "shared" else _worker_from_1(state)
    return state


def _shared_from_1(state: State) -> State:
    learner, normalizer = state["learner"], state["normalizer"]
    shapes = _stock_shapes(Config(**state["experiment"]), normalizer, len(learner["weights"]))
    optimizer = {**learner["optimizer"], "rates": {}}
    replica = {
        "learner": {
            **learner,
            "optimizer": optimizer,
            "shapes": shapes,
            "constants": {},
            "actor_rests_for": 0,
        },
        "normalizer": {**normalizer, "scales": [0, PAPER_UNITS["std_floor"], 0]},
        "scales": {},
        "noise": {},
        "plugins": {},
        "own_critic": None,
    }
    table = np.frombuffer(table_of(state["record"]["rows"]), np.uint8)
    log = {"table": table, "policies": state["record"]["policies"]}
    return {**state, "replica": replica, "counters": state["tally"], "log": log}


def _worker_from_1(state: State) -> State:
    own = state["strategy"].get("own")
    return {
        **state,
        "buffer": {**state["buffer"], "notes": {}},
        "reward_range": {"extremes": np.append(state["reward_range"]["extremes"], [0, 0])},
        "plugins": {"--replay-strategy": {"own": {"as_it_is": own}}}
        if "own" in state["strategy"]
        else {},
        "wrappers": [],
        "audit": None,
    }


def _stock_shapes(config: Config, normalizer: State, n_weights: int) -> dict[str, Any]:
    """Format 1 has only the stock networks, and only the size of an action is not in the file."""
    algorithm, n_inputs = algorithm_for(config), len(normalizer["totals"]) // 2

    def shapes_with(n_actions: int) -> dict[str, Any]:
        sizes = (n_inputs, n_actions, config.hidden_sizes)
        with torch.random.fork_rng(devices=[]):
            actor = algorithm.stock_actor(Shapes(*sizes, config.layer_norm, [], []))
            networks = nn.ModuleDict(algorithm.networks(actor, lambda: Critic(*sizes)))
        return {name: one.shape for name, one in networks.named_parameters()}

    one, two = (sum(shape.numel() for shape in shapes_with(n).values()) for n in (1, 2))
    return shapes_with(1 + (n_weights - one) // (two - one))
