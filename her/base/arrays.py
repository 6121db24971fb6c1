"""Arrays, and the names of the types that pass between the layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# What `state_dict()` returns: nested dicts and lists of arrays, numbers and strings.
State = dict[str, Any]


def clipped(values: Array, limit: float) -> Array:
    """Clip in place to ±limit. On a few numbers, `np.clip` takes several times as long."""
    result: Array = np.minimum(np.maximum(values, -limit, out=values), limit, out=values)
    return result
