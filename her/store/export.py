"""A policy as an ONNX graph, from the observation's entries to the action for `env.step`."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from her.agent.policy import Policy
from her.envs.layout import ENTRIES

# Old enough for runtimes of several years, which all have the few operators used here.
_OPSET, _IR_VERSION = 17, 8


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *operands: Any, name: str = "", **attributes: Any) -> str:
        """A node. An operand is the name of an earlier result, or a constant."""
        name = name or f"{operator.lower()}{len(self.nodes)}"
        inputs = [one if isinstance(one, str) else self._constant(one) for one in operands]
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant{len(self.constants)}"
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def onnx_bytes(policy: Policy) -> bytes:
    layout, inputs, normalizer, graph = policy.layout, policy.inputs, policy.normalizer, _Graph()
    state = graph.add("Concat", *ENTRIES, axis=1)
    x = graph.add("Gather", state, inputs.columns, axis=1)
    if inputs.differences:
        sides = [
            graph.add("Gather", state, one, axis=1) for one in np.transpose(inputs.differences)
        ]
        x = graph.add("Concat", x, graph.add("Sub", *sides), axis=1)
    x = graph.add("Clip", x, -float(inputs.clip), float(inputs.clip))
    x = graph.add("Div", graph.add("Sub", x, normalizer.mean), normalizer.std)
    x = graph.add("Clip", x, -float(normalizer.clip), float(normalizer.clip))

    weights = [weight.detach().numpy() for weight in policy.actor.parameters()]
    for first in range(0, len(weights), 2):
        x = graph.add("Gemm", x, *weights[first : first + 2], transB=1)
        x = graph.add("Relu" if first + 2 < len(weights) else "Tanh", x)
    low, high = np.array(layout.action_low), np.array(layout.action_high)
    x = graph.add("Add", graph.add("Mul", x, (high - low) / 2), (high + low) / 2)
    graph.add("Min", graph.add("Max", x, low), high, name="action")

    sizes = (layout.observation_size, layout.goal_size, layout.goal_size, layout.action_size)
    *given, action = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size])
        for name, size in zip((*ENTRIES, "action"), sizes, strict=True)
    )
    model = helper.make_model(
        helper.make_graph(graph.nodes, policy.env_name, given, [action], graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="her",
    )
    return bytes(model.SerializeToString())
