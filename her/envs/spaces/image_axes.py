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
    sides = {"CHW" if len(space.shape) > 2 else "HW": space.shape[-2:], "HWC": space.shape[-3:-1]}
    return [word for word, two in sides.items() if len(two) == 2 and min(two) >= _SMALLEST_SIDE]


@dataclass(frozen=True)
class ImageAxes:
    task: str
    words: Mapping[str, str]  # the user's, by entry
    asks: bool  # a stored run has named its images, so it leaves nothing in doubt

    def of(self, entry: str, space: Any) -> str:
        """The entry's order of axes, or "none" if it is no image."""
        twin = entry.replace("achieved_goal", "desired_goal", 1)
        if twin == entry:
            twin = entry.replace("desired_goal", "achieved_goal", 1)
        if word := self.words.get(entry, self.words.get(twin)):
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
        for entry in self.words if self.asks else ():
            if entry not in entries:
                raise InputError(
                    f"--image-axes names {entry!r}, but {self.task} has {', '.join(entries)}."
                    + did_you_mean(entry, entries)
                )

    def _checked(self, word: object, entry: str, space: Any) -> str:
        known = {one.lower(): one for one in _FEWEST_AXES}.get(str(word).lower())
        if known is None:
            raise InputError(f"--image-axes takes {', '.join(_FEWEST_AXES)}, not {word!r}.")
        if len(space.shape) < _FEWEST_AXES[known]:
            raise InputError(f"{entry!r} has the shape {space.shape}, which cannot be {known}.")
        return known
