"""The network of `sasrec` and its loss. `scorers/transformer.py` is the same network, for serving."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from konomi.models.scorers.transformer import EPSILON
from konomi.models.torch.device import Device

_NEVER = -1e9  # a logit that gets no weight. Minus infinity would give NaN where a whole row has it.


class Layers(NamedTuple):
    """Every weight but the items' vectors, as `Transformer` holds them."""

    weights: Tensor
    hidden_bias: Tensor
    distance_bias: Tensor
    gain: Tensor
    shift: Tensor

    @classmethod
    def initial(
        cls, blocks: int, heads: int, factors: int, length: int, rng: np.random.Generator, device: Device
    ) -> "Layers":
        """Small weights, and heads that start out preferring recent steps, each more so than the one before."""
        slopes = (np.arange(heads)[:, None] + 0.5) / heads
        arrays = (
            rng.normal(0, 0.3 * factors**-0.5, (blocks, 6, factors, factors)),
            np.zeros((blocks, factors)),
            np.tile(-2 * slopes * np.log1p(np.arange(length)), (blocks, 1, 1)),
            np.ones(factors),
            np.zeros(factors),
        )
        return cls(*(device.tensor(each).requires_grad_() for each in arrays))

    def forward(self, inputs: Tensor, histories: Tensor, dropout: Callable[[Tensor], Tensor]) -> Tensor:
        """steps x factors, from the same. `histories` is windows x length: which history each step belongs to."""
        (windows, length), heads = histories.shape, self.distance_bias.shape[1]
        places = torch.arange(length, device=inputs.device)
        back = places[:, None] - places
        hidden = torch.where((histories[:, :, None] == histories[:, None, :]) & (back >= 0), 0, _NEVER)[:, None]
        x = dropout(_normalised(inputs))
        for block, weights in enumerate(self.weights):
            *projections, output, first, second = weights
            normal = _normalised(x) if block else x
            query, key, value = (
                (normal @ each).view(windows, length, heads, -1).transpose(1, 2) for each in projections
            )
            bias = self.distance_bias[block].index_select(1, back.abs().flatten()).view(heads, length, length)
            mixed = (query @ key.transpose(2, 3)).add_(bias).add_(hidden).softmax(dim=3) @ value
            x = x + dropout(mixed.transpose(1, 2).reshape(x.shape) @ output)
            x = x + dropout(torch.addmm(self.hidden_bias[block], _normalised(x), first).relu_() @ second)
        return functional.layer_norm(x, x.shape[1:], self.gain, self.shift, EPSILON)


def _normalised(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[1:], eps=EPSILON)


class _LogPartition(torch.autograd.Function):
    """Per output h: the log of the sum over the negatives of exp(h·e + offset), but for the flat cells in `skipped`.

    Written out because autograd would allocate and pass over outputs x negatives several times more.
    """

    @staticmethod
    def forward(saved: Any, outputs: Tensor, negatives: Tensor, offsets: Tensor, skipped: Tensor) -> Tensor:
        bits = 1 / math.log(2)  # PyTorch's exp2 took a quarter of the time of its exp
        odds = torch.addmm(offsets * bits, outputs * bits, negatives.T)
        odds.view(-1).index_fill_(0, skipped, _NEVER)
        largest = odds.amax(dim=1, keepdim=True)
        sums = odds.sub_(largest).exp2_().sum(dim=1, keepdim=True)
        saved.save_for_backward(outputs, negatives, odds, sums)
        return (largest / bits + sums.log())[:, 0]

    @staticmethod
    def backward(saved: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        outputs, negatives, odds, sums = saved.saved_tensors
        scales = gradient[:, None] / sums
        return (odds @ negatives) * scales, ((outputs * scales).T @ odds).T, None, None


log_partition: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor] = _LogPartition.apply


class Dropout:
    """Masks are slices of one long random mask: drawing each afresh would cost more than the layer that it follows."""

    def __init__(self, share: float, largest: int, rng: np.random.Generator, device: Device) -> None:
        self.mask = device.tensor((rng.random(8 * largest, np.float32) >= share) / np.float32(1 - share))

    def __call__(self, rng: np.random.Generator, x: Tensor) -> Tensor:
        start = int(rng.integers(len(self.mask) - x.numel()))
        return x * self.mask[start : start + x.numel()].view(x.shape)
