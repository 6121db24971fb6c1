"""Which routine multiplies matrices. A rule and not a timing, so that two launches agree."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# Below about this many multiplications, calling oneDNN costs more than it saves.
_SMALLEST_ONEDNN_PRODUCT = 2**23


def faster_product(
    operator: Any, arguments: tuple[Any, ...], options: dict[str, Any], results: list[Any]
) -> Callable[[], object] | None:
    """A step for a tape, if this operator is a product that torch's own routine is slow at."""
    if operator not in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default) or options:
        return None
    (*bias, left, right), (result,) = arguments, results
    is_large = left.numel() * right.shape[1] >= _SMALLEST_ONEDNN_PRODUCT
    is_linear = all(one.shape == right.shape[1:] and one.is_contiguous() for one in bias)
    if not (onednn_is_faster() and is_large and is_linear and left.dtype is torch.float32):
        return None
    operands: Any = (left, right.T, bias[0] if bias else None, "none", [], "")
    product = functools.partial(torch.ops.mkldnn._linear_pointwise.default, *operands)
    return lambda: Tensor.copy_(result, product())


@functools.cache
def onednn_is_faster() -> bool:
    """Whether oneDNN beats MKL in fp32, as it does on a Zen 5 but not on older Zens or Intel."""
    features = torch.cpu.get_capabilities()
    return _has_onednn() and all(map(features.get, ("sse4a", "avx512_f", "avx_vnni")))


@functools.cache
def has_native_bf16() -> bool:
    features = torch.cpu.get_capabilities()
    return _has_onednn() and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def _has_onednn() -> bool:
    is_x86 = torch.cpu.get_capabilities()["architecture"] == "x86_64"
    return is_x86 and hasattr(torch.ops.mkldnn, "_linear_pointwise")
