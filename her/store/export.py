"""A policy as an ONNX graph, from the observation's entries to the action for `env.step`."""

import contextlib
import io
import logging
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from her.agent.encoder import with_features
from her.agent.policy import Policy
from her.base.errors import InputError
from her.envs.spaces.forms import shape_of, size_of
from her.envs.spaces.layout import GOALS, Leaf

_OPSET = 18  # the oldest that torch writes


class _WholePolicy(nn.Module):
    """What `Policy` does in NumPy, in torch."""

    def __init__(self, policy: Policy, entries: dict[str, Leaf]) -> None:
        super().__init__()
        self._policy, self._entries = policy, list(entries.values())
        self.actor, self.encoder = policy.actor, policy.encoder

    def forward(self, *entries: Tensor) -> Tensor:
        policy, pairs_of_entries = self._policy, zip(self._entries, entries, strict=True)
        given = [(leaf, _newest_frame(leaf, one)) for leaf, one in pairs_of_entries]
        layout, inputs, normalizer = policy.layout, policy.inputs, policy.normalizer
        numbers = [(leaf, one) for leaf, one in given if "planes" not in leaf.form]
        # A column of zeros comes first, for the entries that only the critic sees.
        zeros = entries[0].flatten(1)[:, :1].float() * 0
        state = torch.cat([zeros, *(one for _, one in numbers)], dim=1)
        at = {x: n + 1 for n, x in enumerate(x for leaf, _ in numbers for x in leaf.columns)}
        pairs = [(one, -1) for one in inputs.columns] + list(inputs.differences)
        left, right = ([at.get(pair[side], 0) for pair in pairs] for side in (0, 1))
        x = (state[:, left] - state[:, right]).clamp(-inputs.clip, inputs.clip)
        x = (x - x.new_tensor(normalizer.mean.tolist())) / x.new_tensor(normalizer.std.tolist())
        x = x.clamp(-normalizer.clip, normalizer.clip).float()
        if images := [(leaf, one) for leaf, one in given if "planes" in leaf.form]:
            x = with_features(x, self.encoder, self._pixels(images))
        actions: Tensor = self.actor(nn.functional.pad(x, (0, len(inputs.sources) - x.shape[1])))
        if form := layout.discrete_actions:
            choices = [one.argmax(1) for one in actions.split(form["counts"], dim=1)]  # type: ignore[no-untyped-call]
            return (torch.stack(choices, 1) + torch.tensor(form["starts"])).reshape(
                -1, *form["shape"]
            )
        low, high = torch.tensor(layout.action_ends)
        actions = actions * ((high - low) / 2) + (high + low) / 2
        least, most = torch.tensor([layout.action_low, layout.action_high])
        return actions.maximum(least).minimum(most)

    def _pixels(self, images: list[tuple[Leaf, Tensor]]) -> Tensor:
        seen, planes = self._policy.inputs.images, dict[int, Tensor]()
        height, width = self._policy.layout.image_size(seen)
        for (_, form, columns), one in images:
            one = (one.movedim(-1, -3) if form["channels_last"] else one).reshape(
                -1, *form["planes"]
            )
            padding = (0, width - one.shape[-1], 0, height - one.shape[-2])
            one = nn.functional.pad(one.float(), padding)
            if "range" in form:
                black, white = form["range"]
                one = (one - black) * (255 / (white - black))
            planes |= zip(columns, one.unbind(1), strict=True)
        return torch.stack([planes[column] for column in seen], dim=1)


def _newest_frame(leaf: Leaf, values: Tensor) -> Tensor:
    if "frames" not in leaf.form:
        return values
    return values[:, -1] if "planes" in leaf.form else values[:, -len(leaf.columns) :]


def _entries_of(policy: Policy) -> dict[str, Leaf]:
    """The graph's inputs: the arrays that the actor reads, or each entry of a flat task whole."""
    layout = policy.layout
    has_stacked_parts = "parts" in layout.goal_form and layout.goal_form != layout.forms[GOALS[0]]
    if policy.keys or layout.image_shapes or has_stacked_parts:
        return policy.reads
    ends = np.cumsum([size_of(form) for form in layout.forms.values()]).tolist()
    whole = zip(layout.forms.items(), ends, strict=True)
    return {x: Leaf((x,), form, range(end - size_of(form), end)) for (x, form), end in whole}


def onnx_bytes(policy: Policy) -> bytes:
    entries = _entries_of(policy)
    # float32 would round an input that lies this far from 0 to a ten-thousandth of its spread.
    is_far = (abs(policy.normalizer.mean) > 1000 * policy.normalizer.std).any()
    dtype = torch.float64 if is_far else torch.float32
    examples = [
        torch.zeros(2, *shape_of(form), dtype=torch.float32 if "range" in form else torch.uint8)
        if "planes" in form
        else torch.zeros(2, form.get("frames", 1) * len(columns), dtype=dtype)
        for _, form, columns in entries.values()
    ]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                _WholePolicy(policy, entries).eval(),
                tuple(examples),
                input_names=list(entries),
                output_names=["action"],
                dynamic_shapes={"entries": ({0: "batch"},) * len(entries)},
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise InputError(f"torch cannot export this actor: {cause}") from error
    assert program is not None
    for value in (one for node in program.model.graph for one in node.outputs):
        if value.name in entries and not value.is_graph_output():  # a key may be an operator's name
            value.name = f"{value.name}.inner"
    return bytes(program.model_proto.SerializeToString())
