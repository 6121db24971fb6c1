"""The names of the types that pass between the layers."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
# What `state_dict()` returns: nested dicts and lists of arrays, numbers and strings.
State = dict[str, Any]
