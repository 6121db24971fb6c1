"""Which arrays of an observation are images, and on which axis their channels lie."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from her.base.errors import InputError, did_you_mean

_FEWEST_AXES = {"HWC": 3, "CHW": 3, "HW": 2, "none": 0}
_SMALLEST_SIDE = 16  # a smaller array is a grid, in which every cell counts


def readings_of(space: Any) -> list[str]:
    """The orders of axes in which an array could be an image: none, one or two."""
    is_bytes = space.dtype == np.uint8 and np.max(getattr(space, "high", 1)) == 255
    if not (is_bytes or np.issubdtype(space.dtype, np.floating)):
        return []
    readings = []
    if _could_be_sides(space.shape[-2:]):
        readings.append("CHW" if len(space.shape) > 2 else "HW")
    if _could_be_sides(space.shape[-3:-1]):
        readings.append("HWC")
    return readings


def _could_be_sides(lengths: tuple[int, ...]) -> bool:
    return len(lengths) == 2 and min(lengths) >= _SMALLEST_SIDE


@dataclass(frozen=True)
class ImageAxes:
    task: str
    words: Mapping[str, str]  # the order of axes that the user gave for each entry
    asks: bool  # whether to ask when in doubt. A stored run has already named its images.

    def of(self, entry: str, space: Any) -> str:
        """The entry's order of axes, or "none" if it is no image."""
        # What the user says of one goal holds for the other too.
        twin = entry.replace("achieved_goal", "desired_goal", 1)
        if twin == entry:
            twin = entry.replace("desired_goal", "achieved_goal", 1)
        word = self.words.get(entry, self.words.get(twin))
        if word:
            return self._checked(word, entry, space)
        readings = readings_of(space)
        if len(readings) == 1 and space.dtype == np.uint8:
            return readings[0]
        if readings and self.asks:
            example = json.dumps({entry: readings[-1]})
            raise InputError(
                f"{self.task}'s {entry!r} has {space.dtype} values of the shape {space.shape}. Say "
                f"whether it is an image, as in --image-axes '{example}'. "
                f'It may be {" or ".join(readings)}, or "none" for plain numbers.'
            )
        return "none"

    def require_entries_among(self, entries: Collection[str]) -> None:
        if not self.asks:
            return
        for entry in self.words:
            if entry not in entries:
                raise InputError(
                    f"--image-axes names {entry!r}, but {self.task} has {', '.join(entries)}."
                    + did_you_mean(entry, entries)
                )

    def _checked(self, word: object, entry: str, space: Any) -> str:
        by_lower_case = {order.lower(): order for order in _FEWEST_AXES}
        known = by_lower_case.get(str(word).lower())
        if known is None:
            raise InputError(f"--image-axes takes {', '.join(_FEWEST_AXES)}, not {word!r}.")
        if len(space.shape) < _FEWEST_AXES[known]:
            raise InputError(f"{entry!r} has the shape {space.shape}, which cannot be {known}.")
        return known
