"""A policy as an ONNX graph, from the observation's entries to the action for `env.step`."""

import contextlib
import io
import json
import logging
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from her.agent.carrying import actor_alone
from her.agent.features import Percept, with_features
from her.agent.history import History
from her.agent.policy import Policy
from her.agent.waypoints import Waypoints
from her.base.errors import InputError
from her.envs.spaces.forms import shape_of, size_of
from her.envs.spaces.layout import GOALS, Leaf
from her.store.export_metadata import metadata_of
from her.store.export_state import StateParts, state_size

_OPSET = 18  # the oldest that torch writes
# Beside the policy's own state, a task's entries of these names need others.
_INPUT_NAMES = {"state": "observation.state", "next_state": "observation.next_state"}


class _WholePolicy(nn.Module):
    """What `Policy` does in NumPy, in torch. The policy must have no inputs but its actor's."""

    def __init__(self, policy: Policy, entries: dict[str, Leaf]) -> None:
        super().__init__()
        self._policy = policy
        self._entries = list(entries.values())
        self.actor: Any = policy.actor
        self.encoder = policy.encoder
        self.memory = policy.memory
        self.waypoints = policy.waypoints

    def forward(self, *entries: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """If the policy has a state, that is the last entry, and the next one the second result."""
        policy = self._policy
        numbers = []
        images = []
        for leaf, values in zip(self._entries, entries, strict=False):
            newest = _newest_frame(leaf, values)
            if "planes" in leaf.form:
                images.append((leaf, newest))
            else:
                numbers.append((leaf, newest))
        zeros = entries[0].flatten(1)[:, :1].float() * 0  # a column, with the size of the batch
        raw = self._raw_inputs(numbers, zeros)
        normalized = policy.normalizer.in_torch(raw, range(len(policy.inputs)))
        percept = Percept(normalized, self._pixels(images) if images else None)
        if not policy.has_state:
            return self._in_env_units(self.actor(with_features(percept, self.encoder, None)))

        state = StateParts.of(entries[-1], policy)
        history = policy.inputs.history
        if history:
            values = state.window(state.values, raw[:, [*history.places]])
            planes = state.planes
            if percept.images is not None and history.planes:
                planes = state.window(planes, percept.images[:, [*history.planes]])
            percept = self._with_past(percept, history, state, values, planes.float())
        inputs = with_features(percept, self.encoder, self.memory)
        if state.own.shape[1]:
            actions, own = self.actor.step(inputs, state.own.float())
            state = state._replace(own=own)
        else:
            actions = self.actor(inputs)
        commands = self._in_env_units(actions)
        if history:
            state = state.after_step(values, planes, self._as_executed(actions, commands))
        return commands, state.joined()

    def _with_past(
        self, percept: Percept, history: History, state: StateParts, values: Tensor, planes: Tensor
    ) -> Percept:
        numbers, images, _ = percept
        normalize = self._policy.normalizer.in_torch
        arranged = history.arranged(values, state.actions.float(), state.is_real, normalize)
        if images is not None and history.planes and history.has_memory:
            by_plane = [plane[:, None].expand_as(planes[:, :, 0]) for plane in images.unbind(1)]
            for place, window in zip(history.planes, planes.unbind(2), strict=True):
                by_plane[place] = window
            images = torch.stack(by_plane, dim=2)
        elif images is not None and history.planes:
            images = torch.cat([images, planes[:, :-1].flatten(1, 2)], dim=1)
        if history.has_memory:
            return Percept(numbers, images, arranged)
        return Percept(torch.cat([numbers, arranged], dim=1), images)

    def _raw_inputs(self, numbers: list[tuple[Leaf, Tensor]], zeros: Tensor) -> Tensor:
        """Each input is a difference of two columns. A plain one has the zeros as its second."""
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
        left = [places[column] for column, _ in pairs]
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

    def _as_executed(self, actions: Tensor, commands: Tensor) -> Tensor:
        layout = self._policy.layout
        form = layout.discrete_actions
        if form:
            choices = commands.reshape(-1, len(form["counts"])) - torch.tensor(form["starts"])
            by_entry = zip(choices.unbind(1), form["counts"], strict=True)
            return torch.cat([each[:, None] == torch.arange(count) for each, count in by_entry], 1)
        if not layout.action_range:
            return actions
        low, high = torch.tensor(layout.action_ends)
        half_range = ((high - low) / 2).where(high > low, 1)
        return torch.div(commands - (high + low) / 2, half_range)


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


def _float_type_for(policy: Policy) -> torch.dtype:
    mean = policy.normalizer.mean
    # float32 would round an input that lies this far from 0 to a ten-thousandth of its spread.
    is_far = (abs(mean) > 1000 * policy.normalizer.std).any()
    has_fine_changes = policy.inputs.history and mean.itemsize == 8
    return torch.float64 if is_far or has_fine_changes else torch.float32


def onnx_bytes(policy: Policy) -> bytes:
    float_type = _float_type_for(policy)
    policy = actor_alone(policy, policy.layout.forms)
    entries = _entries_of(policy)
    examples = {name: _example_of(leaf, float_type) for name, leaf in entries.items()}
    outputs = ["action"]
    if policy.has_state:
        examples = {_INPUT_NAMES.get(name, name): each for name, each in examples.items()}
        examples["state"] = torch.zeros(2, state_size(policy), dtype=float_type)
        outputs.append("next_state")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                _WholePolicy(policy, entries).eval(),
                tuple(examples.values()),
                input_names=list(examples),
                output_names=outputs,
                dynamic_shapes={"entries": ({0: "batch"},) * len(examples)},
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
            if value.name in examples and not value.is_graph_output():
                value.name = f"{value.name}.inner"
    program.model.metadata_props["her"] = json.dumps(metadata_of(policy, entries, examples))
    return bytes(program.model_proto.SerializeToString())
