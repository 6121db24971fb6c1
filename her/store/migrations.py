"""Brings what an older format stored up to the current one, in memory."""

import math
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from her.base.arrays import State
from her.config.settings import CAMERA_SHIFT, PAPER_UNITS, Config
from her.envs.spaces.layout import ENTRIES
from her.store.archive import load_state
from her.store.log import table_of

_NETWORKS_OF_3 = {"network_format": 3}  # among the scales


def upgraded_manifest(content: State) -> State:
    """config.json, without its format number."""
    written_format = content.pop("format")
    if written_format == 1:
        content = PAPER_UNITS | content  # those that it does not name were constants
    if written_format <= 2:
        content = {"dead_end_cost": False, **content}
        content["scales"] = _scales_from_2(content.get("scales", {}), content.get("gamma"))
        content |= _cloning_weight_from_2(content, content["scales"])
        with suppress(LookupError, TypeError):
            copies = content["sources"]["--demos"]
            copies[f"the run's copy of {content['demos']}"] = copies.pop("the run's copy")
        task = content.get("task", {})
        outline = {name: task[name] for name in ("spaces", "horizon") if name in task}
        content["task"] = {**outline, "keys": ENTRIES}
    if written_format <= 3:
        content["scales"] = content.get("scales", {}) | _NETWORKS_OF_3
        content |= _iql_options_from_3(content)
        task = content.setdefault("task", {})
        images = task.get("spaces", {}).get("images", {})
        task["image_axes"] = {name: _axes_from_3(shape) for name, shape in images.items()}
        if not images and content.get("image_shift") == CAMERA_SHIFT:
            content["image_shift"] = "auto"  # the same default, which has no effect here
    return content


def upgraded_policy(description: State, arrays: State) -> tuple[State, State]:
    if description["format"] <= 2:
        forms = description["inputs"].get("forms")
        description["inputs"]["entries"] = (
            zip(ENTRIES, [*forms, forms[1]], strict=True) if forms else ()
        )
        description = {"env_wrappers": (), "facts": {}, **description}
        _upgrade_network(description["architecture"])
    if description["format"] <= 3:
        description = {**description, "network_format": 3}
        description["architecture"].get("scales", {}).update(_NETWORKS_OF_3)
        encoder = description["architecture"].get("encoder")
        if isinstance(encoder, dict):
            encoder["scales"].update(_NETWORKS_OF_3)
        arrays = {
            **arrays,
            "action_bounds": np.stack([arrays["action_low"], arrays["action_high"]]),
        }
    return description, arrays


def upgraded_part(name: str, state: State, written_format: int, snapshot: Path) -> State:
    """A file of a checkpoint."""
    if written_format == 1:
        state = _shared_from_1(state) if name == "shared" else _worker_from_1(state)
    if written_format <= 2:
        state = _shared_from_2(state, snapshot) if name == "shared" else _worker_from_2(state)
    if written_format <= 3 and name == "shared":
        state["replica"]["scales"] |= _NETWORKS_OF_3
        state["experiment"] |= _iql_options_from_3(state["experiment"])
        state["experiment"].pop("image_shift", None)  # config.json has it, perhaps as auto
    if name == "shared":  # without annealing, every cycle has the same number of updates
        cycles = state["counters"]["position"][-1] // state["experiment"]["n_batches"]
        state["counters"].setdefault("cycles", cycles)
    return state


def _axes_from_3(shape: list[int]) -> str:
    """Format 3 took the shorter end for the channels."""
    return "HWC" if len(shape) > 2 and shape[-1] < shape[-3] else "HW"


def _iql_options_from_3(settings: State) -> State:
    """Its cloning weight was 2, whatever the goals."""
    if settings.get("algorithm") == "iql" and settings.get("desired_share"):
        return {"algorithm_kwargs": {"cloning": 2.0, **settings["algorithm_kwargs"]}}
    return {}


def _scales_from_2(old: State, gamma: Any) -> State:
    scales = {
        name: old[name] for name in old.keys() - {"goal_value", "ends_at_goal", "moving_steps"}
    }
    levels = old.get("hit_and_miss")
    if levels:
        scales |= {"goal_reward": levels[0], "goal_is_absorbing": not old["ends_at_goal"]}
    if old.get("tolerances") and old["moving_steps"] <= 0.5:
        scales["idle_entries"] = list(range(len(old["tolerances"])))
    return {**scales, "gamma": gamma}


def _cloning_weight_from_2(settings: State, scales: State) -> State:
    """Its `auto` was 1,000 reward units on every task."""
    is_auto = settings.get("demos") and settings.get("bc_weight") == "auto"
    return {"bc_weight": PAPER_UNITS["bc_weight"] * scales.get("reward", 1)} if is_auto else {}


def _upgrade_network(spec: State | None) -> None:
    if spec and "plugin" in spec:
        spec["scales"] = _scales_from_2(spec["scales"], spec["settings"]["gamma"])


def _shared_from_2(state: State, snapshot: Path) -> State:
    replica = state["replica"]
    worker = load_state(snapshot / "worker-0.npz")["worker-0"]
    scales = _scales_from_2(replica["scales"], state["experiment"]["gamma"])
    extremes = worker["reward_range"]["extremes"].tolist()
    ending, going_on = extremes[2:4]
    miss = (scales.get("hit_and_miss") or [0, -math.inf])[1]
    endings = {"lowest_ending_in_success": ending, "highest_going_on": going_on}
    _upgrade_network(replica["own_critic"])
    state["experiment"] |= _cloning_weight_from_2(state["experiment"], scales)
    learner = replica["learner"]
    learner["buffers"] = learner["constants"]
    learner["actor_frozen_for"] = learner["actor_rests_for"]
    replica |= {"scales": scales, "reward_range": _range_from_2(extremes)}
    return {**state, "replica": {**replica, "endings": {**endings, "lowest_going_on": miss}}}


def _worker_from_2(state: State) -> State:
    return {**state, "reward_range": _range_from_2(state["reward_range"]["extremes"].tolist())}


def _range_from_2(extremes: list[float]) -> State:
    lowest, highest, _, _, *reshaped = extremes
    return {"lowest": min([lowest, *reshaped]), "highest": max([highest, *reshaped])}


def _shared_from_1(state: State) -> State:
    learner = state["learner"]
    normalizer = state["normalizer"]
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
        "plugins": {"--replay-strategy": {"own": _tagged(own)}}
        if "own" in state["strategy"]
        else {},
        "wrappers": [],
    }


def _tagged(value: Any) -> Any:
    """A strategy's state, with the tags for types that a plugin's state has."""
    if isinstance(value, dict):
        return {"dict": [[key, _tagged(item)] for key, item in value.items()]}
    if isinstance(value, list):
        return {"list": [*map(_tagged, value)]}
    return {"array": [value.ravel(), value.shape]} if isinstance(value, np.ndarray) else value


def _stock_shapes(config: Config, normalizer: State, n_weights: int) -> dict[str, Any]:
    """Format 1 has only the stock networks, and only the size of an action is not in the file."""
    n_inputs = len(normalizer["totals"]) // 2
    is_sac = config.algorithm == "sac"
    critics = ["critic"] if config.algorithm == "ddpg" else ["critic.twins.0", "critic.twins.1"]

    def shapes_with(n_actions: int) -> dict[str, Any]:
        ends = {"actor": (n_inputs, n_actions * (1 + is_sac))}
        ends |= dict.fromkeys(critics, (n_inputs + n_actions, 1))
        shapes = {
            f"{network}.body.layers.{depth}.{name}": shape
            for network, (first, last) in ends.items()
            for depth, (n_in, n_out) in enumerate(pairwise([first, *config.hidden_sizes, last]))
            for name, shape in (("weight", (n_out, n_in)), ("bias", (n_out,)))
        }
        return shapes | ({"temperature.logarithm": ()} if is_sac else {})

    def size_with(n_actions: int) -> int:
        return sum(map(math.prod, shapes_with(n_actions).values()))

    per_action = size_with(2) - size_with(1)
    return shapes_with(1 + (n_weights - size_with(1)) // per_action)
