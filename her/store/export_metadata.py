"""What an ONNX file says of itself, so that a robot's code needs nothing else to call it."""

from typing import Any

import numpy as np
from torch import Tensor

from her.agent.policy import Policy
from her.envs.spaces.layout import Leaf

_OF_THE_TASK = "as the task's reset and step return them, not normalised"


def metadata_of(
    policy: Policy, entries: dict[str, Leaf], examples: dict[str, Tensor]
) -> dict[str, Any]:
    """`examples` has a batch for each input of the graph, beginning with the `entries`."""
    inputs = {name: _form_of(example) for name, example in examples.items()}
    for described, (entry, leaf) in zip(inputs.values(), entries.items(), strict=False):
        described |= {"entry": entry, "units": _OF_THE_TASK, **_bounds_of(leaf, policy)}
    outputs = {"action": _action_of(policy)}
    if policy.has_state:
        inputs["state"]["units"] = "zeros at an episode's start, and then the latest next_state"
        outputs["next_state"] = _form_of(examples["state"])
    return {
        "env_name": policy.env_name,
        "env_kwargs": policy.env_kwargs,
        "env_wrappers": policy.env_wrappers,
        "history": policy.inputs.history.length if policy.inputs.history else 1,
        "inputs": inputs,
        "outputs": outputs,
    }


def _form_of(batch: Tensor) -> dict[str, Any]:
    return {"shape": ["batch", *batch.shape[1:]], "dtype": str(batch.numpy().dtype)}


def _bounds_of(leaf: Leaf, policy: Policy) -> dict[str, Any]:
    """Beyond these, the actor sees no change. They are None where it sees no plain value."""
    if "planes" in leaf.form:
        black, white = leaf.form.get("range", (0, 255))
        return {"low": black, "high": white}
    normalizer = policy.normalizer
    widths = normalizer.clip * normalizer.deviations
    ends = np.array([normalizer.mean - widths, normalizer.mean + widths])
    ends = ends.clip(-policy.inputs.clip, policy.inputs.clip)
    bounds = {}
    for name, by_place in zip(("low", "high"), ends.tolist(), strict=True):
        by_column = dict(zip(policy.inputs.columns, by_place, strict=False))
        bounds[name] = [by_column.get(column) for column in leaf.columns]
    return bounds


def _action_of(policy: Policy) -> dict[str, Any]:
    layout = policy.layout
    described = {"shape": ["batch", *layout.action_shape], "units": "as the task's step takes them"}
    form = layout.discrete_actions
    if not form:
        bounds = {"low": layout.action_low, "high": layout.action_high}
        return described | {"dtype": "float32", **bounds}
    highest = np.add(form["starts"], form["counts"]) - 1
    return described | {"dtype": "int64", "low": form["starts"], "high": highest.tolist()}
