"""Where things stand in a Fetch state: the observation, the achieved goal, the desired goal."""

from typing import NamedTuple

from her.envs.spaces.layout import Layout


class Columns(NamedTuple):
    """The first of each quantity's columns: x, y, z, or the right and the left finger."""

    gripper: int
    gripper_speed: int
    fingers: int
    finger_speeds: int
    achieved: int
    desired: int


class ObjectColumns(NamedTuple):
    position: int = 3
    offset: int = 6  # from the gripper
    angles: int = 11
    speed: int = 14  # relative to the gripper
    spin: int = 17


_REACH = Columns(0, gripper_speed=5, fingers=3, finger_speeds=8, achieved=10, desired=13)
WITH_OBJECT = Columns(0, gripper_speed=20, fingers=9, finger_speeds=23, achieved=25, desired=28)


def columns_of(layout: Layout) -> tuple[Columns, ObjectColumns | None]:
    has_object = layout.observation_size == WITH_OBJECT.achieved
    return (WITH_OBJECT, ObjectColumns()) if has_object else (_REACH, None)


def plane(first: int) -> slice:
    """The x and y of a quantity."""
    return slice(first, first + 2)
