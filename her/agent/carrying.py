"""Carries a stored policy over to a task, so that its inputs and its actions keep their meaning."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from her.agent.inputs import Normalizer
from her.agent.policy import Policy
from her.agent.restricted import unrestricted
from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.scales import BY_COLUMN
from her.envs.spaces.forms import Form
from her.envs.spaces.layout import GOALS, Layout, Leaf

_UNPLACED = -1


def lacks_a_critics_entry(layout: Layout, policy: Policy) -> bool:
    """Whether the task has all that the actor reads, but not all else. A robot seldom has."""
    missing = policy.layout.forms.keys() - layout.forms.keys()
    read = {leaf.path[0] for leaf in policy.reads.values()}
    return bool(policy.keys and missing and missing.isdisjoint(read))


def actor_alone(policy: Policy, kept_entries: Collection[str]) -> Policy:
    """The same policy without the critic's inputs, in the states that have only these entries."""
    stored = policy.layout
    old = policy.inputs
    plain = replace(old, columns=old.columns + old.images, history=None)
    inputs = plain.within(stored, stored.columns_of(policy.keys))
    inputs = replace(inputs, features=old.features if inputs.images else 0)
    places = [place for place in old.seen_with(stored, policy.keys) if place < len(old)]
    if old.history:
        changes = zip(old.history.places, old.history.change_places, strict=True)
        places += [change for place, change in changes if place in places]
        length, has_memory = old.history.length, old.has_memory
        inputs = inputs.with_history(stored, length, policy.keys, has_memory=has_memory)
        inputs = inputs.with_memory_features(old.history.features)
    layout = stored.with_only({*kept_entries, *GOALS})
    normalizer = policy.normalizer
    return replace(
        policy,
        layout=layout,
        inputs=inputs.moved(_columns_by_name(stored, layout).tolist()),
        normalizer=Normalizer(normalizer.mean[places], normalizer.std[places], normalizer.clip),
        actor=unrestricted(policy.actor),
        encoder=policy.encoder if inputs.images else None,
        facts=_facts_in(layout, policy),
    )


def _facts_in(layout: Layout, policy: Policy) -> dict[str, Any]:
    """The policy's facts, with the scales of those entries alone that the layout has."""
    is_kept = _columns_by_name(policy.layout, layout) != _UNPLACED
    scales = dict(policy.facts.get("scales", {}))
    for name in BY_COLUMN:
        if np.size(scales.get(name, ())) > 1:
            scales[name] = tuple(np.array(scales[name])[is_kept].tolist())
    return policy.facts | {"scales": scales}


def columns_on(layout: Layout, policy: Policy, task: str) -> list[int]:
    """For each column of the policy's states, the one that holds the same in the task's."""
    stored = policy.layout
    columns = _columns_by_name(stored, layout)
    if policy.is_from_a_log:
        _place_the_rest_in_order(columns, stored, layout)
    if (columns == _UNPLACED).any() or stored.goal_size != layout.goal_size:
        raise unfit(policy, layout, task)
    return columns.tolist()  # type: ignore[no-any-return]


def _columns_by_name(stored: Layout, layout: Layout) -> Array:
    columns = np.full(stored.state_size, _UNPLACED)
    for name, leaf in stored.leaves.items():
        if name in layout.leaves and _are_alike(leaf, layout.leaves[name]):
            columns[leaf.columns] = layout.leaves[name].columns
    return columns


def _are_alike(leaf: Leaf, other: Leaf) -> bool:
    has_same_planes = leaf.form.get("planes") == other.form.get("planes")
    return has_same_planes and len(leaf.columns) == len(other.columns)


def _place_the_rest_in_order(columns: Array, stored: Layout, layout: Layout) -> None:
    """A log may hold several entries flattened into one, so they cannot be matched by name."""
    parts = [
        (stored.observation, layout.observation),
        (stored.achieved, layout.achieved),
        (stored.desired, layout.desired),
    ]
    for stored_part, task_part in parts:
        stored_columns = _columns_of_numbers(stored, stored_part)
        unplaced = [column for column in stored_columns if columns[column] == _UNPLACED]
        taken = set(columns.tolist())
        free = [column for column in _columns_of_numbers(layout, task_part) if column not in taken]
        if len(unplaced) == len(free):
            columns[unplaced] = free


def _columns_of_numbers(layout: Layout, part: slice) -> list[int]:
    return [column for column in range(part.start, part.stop) if not layout.is_image[column]]


def carried_over(policy: Policy, layout: Layout, task: str) -> Policy:
    """The policy for the task's states. It acts as before, but never beyond the task's bounds."""
    stored = policy.layout
    inputs = policy.inputs.moved(columns_on(layout, policy, task))
    choices = stored.discrete_actions
    offered = layout.discrete_actions
    if stored.action_shape != layout.action_shape or bool(choices) != bool(offered):
        raise unfit(policy, layout, task)
    if not (choices and offered):  # both act continuously
        return replace(policy, layout=layout.acting_between(stored.action_ends), inputs=inputs)
    if not _are_among(choices, offered):
        raise unfit(policy, layout, task)
    acting = replace(
        layout,
        action_low=stored.action_low,
        action_high=stored.action_high,
        discrete_actions=choices | {"dtype": offered["dtype"]},
    )
    return replace(policy, layout=acting, inputs=inputs)


def unfit(policy: Policy, layout: Layout, task: str) -> InputError:
    return InputError(f"The policy has {policy.layout}, but {task} has {layout}.")


def _are_among(choices: Form, offered: Form) -> bool:
    """Whether the task offers every choice that the policy can make."""
    starts = np.array(choices["starts"])
    ends = starts + choices["counts"]
    offered_starts = np.array(offered["starts"])
    offered_ends = offered_starts + offered["counts"]
    return bool(((starts >= offered_starts) & (ends <= offered_ends)).all())
