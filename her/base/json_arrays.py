"""Arrays among a task's options, which are kept as JSON."""

from typing import Any

import numpy as np


def array_as_json(value: Any) -> Any:
    """The `default` of `json.dumps`, which `with_arrays` undoes."""
    if isinstance(value, np.generic):
        return value.item()
    if not (isinstance(value, np.ndarray) and value.dtype.kind in "biuf"):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}.")
    # JSON has no infinity, and NumPy reads it back from text.
    values = np.where(np.isfinite(value), value.astype(object), value.astype(str).astype(object))
    return {"ndarray": values.ravel().tolist(), "dtype": value.dtype.name, "shape": value.shape}


def with_arrays(options: Any) -> Any:
    if isinstance(options, list):
        return [with_arrays(item) for item in options]
    if not isinstance(options, dict):
        return options
    if options.keys() == {"ndarray", "dtype", "shape"}:
        return np.array(options["ndarray"], options["dtype"]).reshape(options["shape"])
    return {name: with_arrays(value) for name, value in options.items()}
