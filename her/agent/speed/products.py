"""Faster routines for the matrix products of a tape. Their last bits differ from torch's.

Torch multiplies with Intel's MKL, which leaves part of an AMD core idle. A rule chooses the routine
and not a timing, so that two launches agree.
"""

import functools
from typing import Any

import numpy as np
import threadpoolctl
import torch
from torch import Tensor

from her.agent.speed.calls import Call, Step

# Below so many multiplications, a routine saves nothing.
_FEWEST_FOR_OPENBLAS = 2**16
_FEWEST_FOR_ONEDNN = 2**21
_PRODUCTS = (torch.ops.aten.mm.default, torch.ops.aten.addmm.default)


def faster_product(call: Call) -> Step | None:
    if call.operator not in _PRODUCTS or call.options:
        return None
    *biases, left, right = call.arguments
    (result,) = call.results
    is_linear = all(bias.shape == right.shape[1:] and bias.is_contiguous() for bias in biases)
    if not (is_linear and left.dtype is torch.float32):
        return None
    bias = biases[0] if biases else None
    multiplications = left.numel() * right.shape[1]
    if multiplications >= _FEWEST_FOR_ONEDNN and _onednn_is_faster():
        return _with_onednn(left, right, bias, result)
    # Torch's threads and those of OpenBLAS would spin while they wait for each other's cores.
    is_alone = torch.get_num_threads() == 1
    is_dense = all(side.is_contiguous() or side.T.is_contiguous() for side in (left, right))
    if multiplications >= _FEWEST_FOR_OPENBLAS and is_alone and is_dense and _openblas_on_amd():
        return _with_openblas(left, right, bias, result)
    return None


def _with_onednn(left: Tensor, right: Tensor, bias: Tensor | None, result: Tensor) -> Step:
    operands: Any = (left, right.T, bias, "none", [], "")
    product = functools.partial(torch.ops.mkldnn._linear_pointwise.default._op, *operands)
    return lambda: Tensor.copy_(result, product())


def _with_openblas(left: Tensor, right: Tensor, bias: Tensor | None, result: Tensor) -> Step:
    product = functools.partial(np.matmul, left.numpy(), right.numpy(), result.numpy())
    if bias is None:
        return product

    def product_with_bias() -> None:
        product()
        result.add_(bias)

    return product_with_bias


@functools.cache
def _openblas_on_amd() -> str | None:
    """The name of NumPy's kernels, if they are those of OpenBLAS and the processor is an AMD."""
    if not torch.cpu.get_capabilities().get("sse4a"):
        return None
    libraries = threadpoolctl.ThreadpoolController().select(internal_api="openblas").info()
    return str(libraries[0]["architecture"]) if libraries else None


@functools.cache
def _onednn_is_faster() -> bool:
    """Only a Zen 5 has whole units for AVX-512, and OpenBLAS uses them unless it is told not to."""
    features = torch.cpu.get_capabilities()
    is_zen_5 = all(map(features.get, ("sse4a", "avx512_f", "avx_vnni")))
    has_rival = _openblas_on_amd() in ("SkylakeX", "Cooperlake") and torch.get_num_threads() == 1
    return is_zen_5 and not has_rival and hasattr(torch.ops.mkldnn, "_linear_pointwise")
