"""The arithmetic beneath `Mlp` during updates: one autograd node for all of its layers.

It computes what the plain layers compute. It is faster because it fuses each ReLU into its product,
asks oneDNN for the products, and costs autograd one node in place of three for each layer.
"""

import functools
from typing import Any

import torch
from torch import Tensor

# Below about this many multiplications, calling oneDNN costs more than it saves.
_SMALLEST_ONEDNN_PRODUCT = 2**20


def mlp(inputs: Tensor, parameters: list[Tensor], dtype: torch.dtype) -> Tensor:
    """Layers given as weight, bias, weight, bias, ... The hidden ones compute in `dtype`.

    The last is always fp32: bf16 would round a value near -40 to the nearest quarter.
    """
    if torch.is_grad_enabled():
        outputs: Tensor = _Mlp.apply(inputs, dtype, *parameters)  # type: ignore[no-untyped-call]
        return outputs
    return _forward(inputs, parameters, dtype)[0]


@functools.cache
def has_native_bf16() -> bool:
    features = torch.cpu.get_capabilities()
    return _has_onednn() and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


class _Mlp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, dtype: torch.dtype, *parameters: Tensor) -> Tensor:
        outputs, ctx.layers = _forward(inputs, list(parameters), dtype)
        ctx.dtype = dtype
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        wants_inputs, _, *wants_parameters = ctx.needs_input_grad
        trains = any(wants_parameters)
        backwards: list[Tensor | None] = []
        for depth, (values, weight) in reversed(list(enumerate(ctx.layers))):
            backwards += [gradient.sum(0), _product(gradient.T, values)] if trains else [None, None]
            if depth > 0:
                gradient = _through_relu(_product(gradient, weight), values, 0).to(ctx.dtype)
        to_inputs = _product(gradient, weight) if wants_inputs else None
        return to_inputs, None, *reversed(backwards)  # autograd casts each to its tensor's type


def _forward(
    values: Tensor, parameters: list[Tensor], dtype: torch.dtype
) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
    """The outputs, and each layer's inputs and weight for the backward pass."""
    *hidden, last_weight, last_bias = parameters
    if dtype is not torch.float32:
        values, hidden = values.to(dtype), [parameter.to(dtype) for parameter in hidden]
    layers = []
    for weight, bias in zip(hidden[::2], hidden[1::2], strict=True):
        layers.append((values, weight))
        values = _linear_relu(values, weight, bias)
    values = values.float()
    layers.append((values, last_weight))
    return torch.nn.functional.linear(values, last_weight, last_bias), layers


def _linear_relu(values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if _suits_onednn(values, len(weight)):
        fused: Tensor = _onednn_linear()(values, weight, bias, "relu", [], "")
        return fused
    return torch.nn.functional.linear(values, weight, bias).relu_()


def _product(left: Tensor, right: Tensor) -> Tensor:
    # torch sends bf16 products to oneDNN by itself, but fp32 ones to MKL, which is slow on AMD.
    if left.dtype is torch.float32 and _suits_onednn(left, right.shape[1]):
        product: Tensor = _onednn_linear()(left, right.T, None, "none", [], "")
        return product
    return left.mm(right)


def _suits_onednn(left: Tensor, columns: int) -> bool:
    is_supported = _has_onednn() if left.dtype is torch.float32 else has_native_bf16()
    return is_supported and left.is_cpu and left.numel() * columns >= _SMALLEST_ONEDNN_PRODUCT


@functools.cache
def _has_onednn() -> bool:
    is_x86 = torch.cpu.get_capabilities()["architecture"] == "x86_64"
    return is_x86 and hasattr(torch.ops.mkldnn, "_linear_pointwise")


@functools.cache
def _onednn_linear() -> Any:
    return torch.ops.mkldnn._linear_pointwise.default


_through_relu = torch.ops.aten.threshold_backward.default
