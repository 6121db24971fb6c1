"""A policy as an ONNX graph, from the observation's entries to the action for `env.step`."""

import contextlib
import io
import logging
import warnings

import torch
from torch import Tensor, nn

from her.agent.encoder import with_features
from her.agent.policy import Policy
from her.agent.waypoints import Waypoints
from her.base.errors import InputError
from her.envs.spaces.forms import shape_of, size_of
from her.envs.spaces.layout import GOALS, Leaf

_OPSET = 18  # the oldest that torch writes


class _WholePolicy(nn.Module):
    """What `Policy` does in NumPy, in torch."""

    def __init__(self, policy: Policy, entries: dict[str, Leaf]) -> None:
        super().__init__()
        self._policy = policy
        self._entries = list(entries.values())
        self.actor = policy.actor
        self.encoder = policy.encoder
        self.waypoints = policy.waypoints

    def forward(self, *entries: Tensor) -> Tensor:
        numbers = []
        images = []
        for leaf, values in zip(self._entries, entries, strict=True):
            newest = _newest_frame(leaf, values)
            if "planes" in leaf.form:
                images.append((leaf, newest))
            else:
                numbers.append((leaf, newest))
        zeros = entries[0].flatten(1)[:, :1].float() * 0  # a column, with the size of the batch
        inputs = self._normalized(self._raw_inputs(numbers, zeros))
        if images:
            inputs = with_features(inputs, self.encoder, self._pixels(images))
        missing = len(self._policy.inputs.sources) - inputs.shape[1]
        actions = self.actor(nn.functional.pad(inputs, (0, missing)))
        return self._in_env_units(actions)

    def _raw_inputs(self, numbers: list[tuple[Leaf, Tensor]], zeros: Tensor) -> Tensor:
        """Each input is a difference of two columns. A plain one has the zeros as its second.

        The zeros also stand for the entries that only the critic sees.
        """
        inputs = self._policy.inputs
        blocks = [zeros]
        places = {}  # for each column of a state, its place in `given`
        place = 0  # that of the zeros
        for leaf, values in numbers:
            blocks.append(values)
            for column in leaf.columns:
                place += 1
                places[column] = place
        given = torch.cat(blocks, dim=1)
        if self.waypoints:
            given, places = self._with_waypoints(self.waypoints, given, places)
        pairs = [(column, -1) for column in inputs.columns] + list(inputs.differences)
        left = [places.get(column, 0) for column, _ in pairs]
        right = [places.get(column, 0) for _, column in pairs]
        return (given[:, left] - given[:, right]).clamp(-inputs.clip, inputs.clip)

    def _with_waypoints(
        self, waypoints: Waypoints, given: Tensor, places: dict[int, int]
    ) -> tuple[Tensor, dict[int, int]]:
        """Append the actor's goal, and read that wherever the desired goal would be read."""
        layout = self._policy.layout
        state = range(layout.state_size)
        achieved = given[:, [places[column] for column in state[layout.achieved]]]
        desired = given[:, [places[column] for column in state[layout.desired]]]
        goals = waypoints(achieved.double(), desired.double()).to(given.dtype)
        moved = {
            column: place for place, column in enumerate(state[layout.desired], len(places) + 1)
        }
        return torch.cat([given, goals], dim=1), places | moved

    def _normalized(self, inputs: Tensor) -> Tensor:
        normalizer = self._policy.normalizer
        centred = inputs - inputs.new_tensor(normalizer.mean.tolist())
        scaled = centred / inputs.new_tensor(normalizer.std.tolist())
        return scaled.clamp(-normalizer.clip, normalizer.clip).float()

    def _pixels(self, images: list[tuple[Leaf, Tensor]]) -> Tensor:
        """The planes that the actor sees, padded to one size, with values from 0 to 255."""
        seen = self._policy.inputs.images
        height, width = self._policy.layout.image_size(seen)
        by_column: dict[int, Tensor] = {}
        for leaf, image in images:
            if leaf.form["channels_last"]:
                image = image.movedim(-1, -3)
            planes = image.reshape(-1, *leaf.form["planes"])
            padding = (0, width - planes.shape[-1], 0, height - planes.shape[-2])
            planes = nn.functional.pad(planes.float(), padding)
            if "range" in leaf.form:
                black, white = leaf.form["range"]
                planes = (planes - black) * (255 / (white - black))
            by_column.update(zip(leaf.columns, planes.unbind(1), strict=True))
        return torch.stack([by_column[column] for column in seen], dim=1)

    def _in_env_units(self, actions: Tensor) -> Tensor:
        layout = self._policy.layout
        form = layout.discrete_actions
        if form:
            blocks = actions.split(form["counts"], dim=1)  # type: ignore[no-untyped-call]
            best = [block.argmax(1) for block in blocks]
            choices = torch.stack(best, 1) + torch.tensor(form["starts"])
            return choices.reshape(-1, *form["shape"])
        low, high = torch.tensor(layout.action_ends)
        actions = actions * ((high - low) / 2) + (high + low) / 2
        least, most = torch.tensor([layout.action_low, layout.action_high])
        return actions.maximum(least).minimum(most)


def _newest_frame(leaf: Leaf, values: Tensor) -> Tensor:
    if "frames" not in leaf.form:
        return values
    if "planes" in leaf.form:
        return values[:, -1]
    return values[:, -len(leaf.columns) :]


def _entries_of(policy: Policy) -> dict[str, Leaf]:
    """The graph's inputs: the arrays that the actor reads, or each entry of a flat task whole."""
    layout = policy.layout
    has_stacked_parts = "parts" in layout.goal_form and layout.goal_form != layout.forms[GOALS[0]]
    if policy.keys or layout.image_shapes or has_stacked_parts:
        return policy.reads
    entries = {}
    start = 0
    for key, form in layout.forms.items():
        end = start + size_of(form)
        entries[key] = Leaf((key,), form, range(start, end))
        start = end
    return entries


def _example_of(leaf: Leaf, float_type: torch.dtype) -> Tensor:
    """A batch of two, since torch would take a size of one for a fixed size."""
    if "planes" in leaf.form:
        pixel_type = torch.float32 if "range" in leaf.form else torch.uint8
        return torch.zeros(2, *shape_of(leaf.form), dtype=pixel_type)
    frames = leaf.form.get("frames", 1)
    return torch.zeros(2, frames * len(leaf.columns), dtype=float_type)


def onnx_bytes(policy: Policy) -> bytes:
    entries = _entries_of(policy)
    # float32 would round an input that lies this far from 0 to a ten-thousandth of its spread.
    is_far = (abs(policy.normalizer.mean) > 1000 * policy.normalizer.std).any()
    float_type = torch.float64 if is_far else torch.float32
    examples = [_example_of(leaf, float_type) for leaf in entries.values()]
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
    # Torch names an inner value after its operator, and an entry's key may be the same word.
    for node in program.model.graph:
        for value in node.outputs:
            if value.name in entries and not value.is_graph_output():
                value.name = f"{value.name}.inner"
    return bytes(program.model_proto.SerializeToString())
