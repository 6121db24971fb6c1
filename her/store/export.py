"""A policy as an ONNX graph, from the observation's entries to the action for `env.step`."""

import contextlib
import io
import logging
import warnings

import torch
from torch import Tensor, nn

from her.agent.policy import Policy
from her.base.errors import InputError
from her.envs.spaces.forms import size_of

_OPSET = 18  # the oldest that torch writes


class _WholePolicy(nn.Module):
    """What `Policy` does in NumPy, in torch."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._policy, self.actor = policy, policy.actor

    def forward(self, *entries: Tensor) -> Tensor:
        policy = self._policy
        layout, inputs, normalizer = policy.layout, policy.inputs, policy.normalizer
        state = torch.cat(entries, dim=1)
        x = state[:, list(inputs.columns)]
        if inputs.differences:
            left, right = map(list, zip(*inputs.differences, strict=True))
            x = torch.cat([x, state[:, left] - state[:, right]], dim=1)
        x = x.clamp(-inputs.clip, inputs.clip) - x.new_tensor(normalizer.mean.tolist())
        x = (x / x.new_tensor(normalizer.std.tolist())).clamp(-normalizer.clip, normalizer.clip)
        low, high = torch.tensor(layout.action_low), torch.tensor(layout.action_high)
        actions: Tensor = self.actor(x.float()) * ((high - low) / 2) + (high + low) / 2
        return actions.maximum(low).minimum(high)


def onnx_bytes(policy: Policy) -> bytes:
    sizes = [size_of(form) for form in policy.layout.forms.values()]
    # float32 would round an input that lies this far from 0 to a ten-thousandth of its spread.
    is_far = (abs(policy.normalizer.mean) > 1000 * policy.normalizer.std).any()
    dtype = torch.float64 if is_far else torch.float32
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                _WholePolicy(policy).eval(),
                tuple(torch.zeros(2, size, dtype=dtype) for size in sizes),
                input_names=list(policy.layout.forms),
                output_names=["action"],
                dynamic_shapes={"entries": ({0: "batch"},) * len(sizes)},
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise InputError(f"torch cannot export this actor: {cause}") from error
    assert program is not None
    return bytes(program.model_proto.SerializeToString())
