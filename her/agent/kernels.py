"""The arithmetic beneath `Mlp` during updates: one autograd node for all of its layers.

It computes what the plain layers compute. It is faster because it fuses each ReLU into its product,
asks oneDNN for the products, and costs autograd one node in place of three for each layer.
"""

import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor

LAYER_NORM_EPS = 1e-5
# Below about this many fp32 multiplications, calling oneDNN costs more than it saves.
_SMALLEST_ONEDNN_PRODUCT = 2**23


class _Layer(NamedTuple):
    """What the backward pass needs of a layer."""

    inputs: Tensor
    weight: Tensor
    before_norm: tuple[Tensor, Tensor, Tensor] | None = None  # values, means, 1 / deviations


def mlp(inputs: Tensor, parameters: list[Tensor], dtype: torch.dtype, layer_norm: bool) -> Tensor:
    """Layers given as weight, bias, weight, bias, ... The hidden ones compute in `dtype`.

    The last is always fp32: bf16 would round a value near -40 to the nearest quarter.
    """
    if torch.is_grad_enabled():
        outputs: Tensor = _Mlp.apply(inputs, dtype, layer_norm, *parameters)  # type: ignore[no-untyped-call]
        return outputs
    return _forward(inputs, parameters, dtype, layer_norm)[0]


@functools.cache
def has_native_bf16() -> bool:
    features = torch.cpu.get_capabilities()
    return _has_onednn() and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


class _Mlp(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, dtype: torch.dtype, layer_norm: bool, *parameters: Tensor
    ) -> Tensor:
        outputs, ctx.layers = _forward(inputs, list(parameters), dtype, layer_norm)
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        wants_inputs, _, _, *wants_parameters = ctx.needs_input_grad
        trains = any(wants_parameters)
        backwards: list[Tensor | None] = []
        for depth, (values, weight, before_norm) in reversed(list(enumerate(ctx.layers))):
            if gradient.dtype is not weight.dtype:
                gradient = gradient.to(weight.dtype)
            if before_norm:
                gradient = _through_norm(gradient, *before_norm)
            backwards += [gradient.sum(0), _product(gradient.T, values)] if trains else [None, None]
            if depth > 0:
                gradient = _product(gradient, weight)
                _through_relu(gradient, values, 0, grad_input=gradient)
        to_inputs = _product(gradient, weight) if wants_inputs else None
        # Autograd casts each to its tensor's type.
        return to_inputs, None, None, *reversed(backwards)


def _forward(
    values: Tensor, parameters: list[Tensor], dtype: torch.dtype, layer_norm: bool
) -> tuple[Tensor, list[_Layer]]:
    *hidden, last_weight, last_bias = parameters
    if dtype is not torch.float32:
        values, hidden = values.to(dtype), [parameter.to(dtype) for parameter in hidden]
    layers = []
    for weight, bias in zip(hidden[::2], hidden[1::2], strict=True):
        if layer_norm:
            sums = _linear(values, weight, bias, relu=False)
            normal, *moments = torch.native_layer_norm(sums, bias.shape, None, None, LAYER_NORM_EPS)
            layers.append(_Layer(values, weight, (sums, moments[0], moments[1])))
            values = normal.relu_()
        else:
            layers.append(_Layer(values, weight))
            values = _linear(values, weight, bias, relu=True)
    values = values.float()
    layers.append(_Layer(values, last_weight))
    return torch.nn.functional.linear(values, last_weight, last_bias), layers


def _through_norm(gradient: Tensor, sums: Tensor, means: Tensor, scales: Tensor) -> Tensor:
    to_sums: Tensor = torch.ops.aten.native_layer_norm_backward.default(
        gradient, sums, sums.shape[1:], means, scales, None, None, [True, False, False]
    )[0]
    return to_sums


def _linear(values: Tensor, weight: Tensor, bias: Tensor, *, relu: bool) -> Tensor:
    if _suits_onednn(values, weight.shape[0]):
        fused: Tensor = _onednn_linear()(values, weight, bias, "relu" if relu else "none", [], "")
        return fused
    sums = torch.nn.functional.linear(values, weight, bias)
    return sums.relu_() if relu else sums


def _product(left: Tensor, right: Tensor) -> Tensor:
    # torch sends bf16 products to oneDNN by itself, but fp32 ones to MKL, which is slow on AMD.
    if left.dtype is torch.float32 and _suits_onednn(left, right.shape[1]):
        product: Tensor = _onednn_linear()(left, right.T, None, "none", [], "")
        return product
    return left.mm(right)


def _suits_onednn(left: Tensor, columns: int) -> bool:
    if left.dtype is not torch.float32:
        return left.is_cpu and has_native_bf16()
    return left.numel() * columns >= _SMALLEST_ONEDNN_PRODUCT and left.is_cpu and _has_onednn()


@functools.cache
def _has_onednn() -> bool:
    is_x86 = torch.cpu.get_capabilities()["architecture"] == "x86_64"
    return is_x86 and hasattr(torch.ops.mkldnn, "_linear_pointwise")


@functools.cache
def _onednn_linear() -> Any:
    return torch.ops.mkldnn._linear_pointwise.default


_through_relu = torch.ops.aten.threshold_backward.grad_input
