"""Carries a stored policy over to a task, so that its inputs and its actions keep their meaning."""

from dataclasses import replace

import numpy as np

from her.agent.policy import Policy
from her.base.errors import InputError
from her.envs.spaces.forms import Form
from her.envs.spaces.layout import Layout


def columns_on(layout: Layout, policy: Policy, task: str) -> list[int]:
    """For each column of the policy's states, the one that holds the same in the task's."""
    own = policy.layout
    columns = np.full(own.state_size, -1)
    for name, leaf in own.leaves.items():
        twin = layout.leaves.get(name)
        is_alike = twin and twin.form.get("planes") == leaf.form.get("planes")
        if twin and is_alike and len(twin.columns) == len(leaf.columns):
            columns[leaf.columns] = twin.columns
    if policy.is_from_a_log:  # which may hold several entries flattened into one
        for part in ("observation", "achieved", "desired"):
            own_part = range(own.state_size)[getattr(own, part)]
            part_of_task = range(layout.state_size)[getattr(layout, part)]
            unplaced = [x for x in own_part if columns[x] < 0 and not own.is_image[x]]
            free = sorted({x for x in part_of_task if not layout.is_image[x]} - {*columns.tolist()})
            if len(unplaced) == len(free):
                columns[unplaced] = free
    if (columns < 0).any() or own.goal_size != layout.goal_size:
        raise unfit(policy, layout, task)
    return columns.tolist()  # type: ignore[no-any-return]


def carried_over(policy: Policy, layout: Layout, task: str) -> Policy:
    """The policy for the task's states. It acts as before, but never beyond the task's bounds."""
    own, inputs = policy.layout, policy.inputs.moved(columns_on(layout, policy, task))
    choices, offered = own.discrete_actions, layout.discrete_actions
    if own.action_shape != layout.action_shape or bool(choices) != bool(offered):
        raise unfit(policy, layout, task)
    if not (choices and offered):
        return replace(policy, layout=layout.acting_between(own.action_ends), inputs=inputs)
    if not _are_among(choices, offered):
        raise unfit(policy, layout, task)
    acting = replace(
        layout,
        action_low=own.action_low,
        action_high=own.action_high,
        discrete_actions=choices | {"dtype": offered["dtype"]},
    )
    return replace(policy, layout=acting, inputs=inputs)


def unfit(policy: Policy, layout: Layout, task: str) -> InputError:
    return InputError(f"The policy has {policy.layout}, but {task} has {layout}.")


def _are_among(choices: Form, offered: Form) -> bool:
    first, first_offered = np.array(choices["starts"]), np.array(offered["starts"])
    fits = first + choices["counts"] <= first_offered + offered["counts"]
    return bool(((first >= first_offered) & fits).all())
