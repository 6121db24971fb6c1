"""A policy as ONNX."""

from pathlib import Path
from typing import Any

from her.agent.policy import Policy
from her.base.files import PathLike, output_path, write_whole
from her.base.imports import require_extra
from her.store.outputs import require_harmless
from her.training.trained import as_a_policy


def export(policy: Policy | PathLike, output: PathLike, **loading: Any) -> Path:
    """Write a policy as an .onnx file, as `her export` does, and return that file's path.

    `policy` is a policy, a policy file or a run folder. The further arguments are those of
    `load_policy`.
    """
    require_harmless(output, [] if isinstance(policy, Policy) else [policy])
    require_extra("onnxscript", "onnx", "An export")
    from her.store.export import onnx_bytes

    content = onnx_bytes(as_a_policy(policy, **loading))
    file = output_path(output, ".onnx")
    write_whole(file, content)
    return file
