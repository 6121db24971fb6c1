"""Operators from (8, 4) to (8, 4), of which losses are built. Some cannot be replayed."""

from contextlib import nullcontext

import torch
from torch import nn
from torch.nn import functional as fn

MODES = (nullcontext, torch.no_grad, torch.inference_mode)
with torch.random.fork_rng():
    torch.manual_seed(0)
    LSTM, GRU = (kind(4, 4).requires_grad_(False) for kind in (nn.LSTM, nn.GRU))


class ThroughNumpy(torch.autograd.Function):
    forward = staticmethod(lambda ctx, values: values.clone())
    backward = staticmethod(lambda ctx, gradient: torch.from_numpy(2 * gradient.numpy()))


def foreach(x):
    totals = [torch.ones(8, 4), torch.zeros(8, 4)]
    torch._foreach_add_(totals, [x.detach(), x.detach()])
    return x * totals[0] + totals[1]


def assigned(x):
    result = torch.zeros(8, 4)
    result[::2] += x[1::2]
    result[:, 0] = x[:, 3]
    return result


def autocast(x):
    with torch.autocast("cpu", torch.bfloat16):
        return x @ x[:4]


def spread(number, x):
    return number * x


OPERATORS = {
    "cast": lambda x: (x < 0).float() + x.double().float() + x.to(torch.bfloat16),
    "copying reshape": lambda x: x.T.reshape(8, 4) + x.T.contiguous().view(8, 4),
    "flatten": lambda x: x[:, [3, 1, 0, 2]].T.flatten().unflatten(0, (8, 4)),
    "in place": lambda x: x.clone().mul_(2).add_(1).clamp_(0, 2).unsqueeze_(0).squeeze_(0),
    "assignment": assigned,
    "foreach": foreach,
    "autocast": autocast,
    "sort": lambda x: x.sort(0).values + x.topk(4).values + x.argsort(1),
    "gather": lambda x: x.gather(1, x.argmax(1, keepdim=True)) + x[x[:, 0].argsort()],
    "scatter": lambda x: torch.zeros(8, 4).scatter_add(1, x.argsort(1), x),
    "cumulative": lambda x: x.cumsum(0) + x.logcumsumexp(1) + x.cummax(0).values,
    "statistics": lambda x: (x - x.mean(0)) * x.var(0) + x.median(0).values + x.amax(),
    "softmax": lambda x: x.softmax(0) + x.log_softmax(1) + x.logsumexp(1, keepdim=True),
    "where": lambda x: torch.where(x > 0, x, 0.1 * x).masked_fill(x > 0.4, 1),
    "activations": lambda x: fn.gelu(x) + fn.mish(x) + fn.elu(x) + fn.logsigmoid(x),
    "norms": lambda x: fn.layer_norm(x, [4]) + fn.normalize(x) + fn.group_norm(x, 2),
    "batch norm": lambda x: fn.batch_norm(x, torch.zeros(4), torch.ones(4), training=True),
    "products": lambda x: torch.einsum("ij,kj,kl->il", x, x, x) + torch.addmm(x[0], x, x[:4]),
    "distances": lambda x: torch.cdist(x, x[:4] + 1) + fn.cosine_similarity(x, x.flip(0))[:, None],
    "attention": lambda x: fn.scaled_dot_product_attention(*[x[None, None]] * 3)[0, 0],
    "convolution": lambda x: fn.max_pool1d(
        fn.conv1d(x, x[:, None, :3].expand(8, 8, 3), padding=1), 1
    ),
    "rearranging": lambda x: fn.pad(x.roll(1, 0), (1, 0))[:, :4].tril() + x[:4].repeat(2, 1),
    "binary cross entropy": lambda x: spread(
        fn.binary_cross_entropy(x.sigmoid(), (x > 0).float()), x
    ),
    "with logits": lambda x: spread(fn.binary_cross_entropy_with_logits(x, (x > 0).float()), x),
    "cross entropy": lambda x: spread(fn.cross_entropy(x, x.argmin(1)), x),
    "regression": lambda x: spread(fn.huber_loss(x, x.flip(0)) + fn.smooth_l1_loss(x, -x), x),
    "divergence": lambda x: spread(fn.kl_div(x, x.softmax(1), reduction="batchmean"), x),
    "dropout": lambda x: fn.dropout(x, 0.3),
    "noise": lambda x: x + torch.randn_like(x) * torch.rand(8, 1) + torch.randint(3, (4,)),
    "shuffle": lambda x: x[torch.randperm(8)] * torch.bernoulli(torch.full((4,), 0.5)),
    "random slope": lambda x: fn.rrelu(x, training=True),
    "gumbel": fn.gumbel_softmax,
    "GRU": lambda x: GRU(x)[0],
    "plain: LSTM": lambda x: LSTM(x)[0],
    "plain: item": lambda x: x * x.detach().max().item(),
    "plain: branch": lambda x: x if x[0, 0] > x[1, 1] else -x,
    "plain: mask": lambda x: x * x[x > 0].sum(),
    "plain: Tensor of tensors": lambda x: x * torch.Tensor([*x[0].detach()]),
    "plain: list of indices": lambda x: x * x[:, [x[0].argmax(), x[1].argmin()]].sum(),
    "plain: NumPy in a backward pass": ThroughNumpy.apply,
    "plain: distribution": lambda x: torch.distributions.Normal(x, 1).rsample(),
}
