"""Training `ncf`."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from konomi.kernels.csr import group
from konomi.models.baselines import item_means
from konomi.models.scorers.factors import check_finite
from konomi.models.scorers.network import Network
from konomi.models.torch import BATCHES
from konomi.models.torch.device import Device, training_device
from konomi.models.training import Context, Training

if TYPE_CHECKING:
    from konomi.models.ncf import NCF

_ROWS_FOR_TWO_THREADS = 100_000  # one for each tower. With less to do, they would mostly wait for each other.
_DAMPING = 2  # ratings at the overall mean added to each item, which may have no others once a batch is hidden


class _Side(NamedTuple):
    """The cells as the users see them, or as the items do."""

    owners: Tensor  # per cell: its user, or its item
    scales: Tensor  # per cell: 1 / sqrt(its owner's rows)
    order: Tensor | slice  # the cells, grouped by owner
    starts: Tensor
    others: Tensor  # in that order

    def times(self, values: Tensor, table: Tensor) -> Tensor:
        """The sparse matrix that holds `values`, times a dense one."""
        return torch.nn.functional.embedding_bag(
            self.others, table.detach(), self.starts, mode="sum", per_sample_weights=values[self.order]
        )


class _Tower(NamedTuple):
    first: Tensor
    first_bias: Tensor
    second: Tensor
    second_bias: Tensor

    def finish(self, sums: Tensor) -> Tensor:
        return (sums + self.first_bias).relu() @ self.second + self.second_bias


def learn(model: "NCF", train: Training, context: Context) -> Network:
    """Every random number comes from the context, so PyTorch's own generators are left alone."""
    with training_device(min(context.threads, 2) if train.n_rows >= _ROWS_FOR_TWO_THREADS else 1) as device:
        return _learn(model, train, context, device)


def _learn(model: "NCF", train: Training, context: Context, device: Device) -> Network:
    rng, matrix, tensor = context.rng, train.matrix, device.tensor

    def tower(inputs: np.ndarray) -> _Tower:
        first = rng.normal(0, 0.1, (len(inputs), model.hidden)) * (inputs > 0)[:, None]
        second = rng.normal(0, model.hidden**-0.5, (model.hidden, model.factors))
        arrays = first, np.full(model.hidden, 0.1), second, np.zeros(model.factors)
        return _Tower(*(tensor(each).requires_grad_() for each in arrays))

    def side(owners: np.ndarray, others: np.ndarray, counts: np.ndarray) -> _Side:
        starts, order = group(owners, len(counts))
        whole = [tensor(each, torch.int32) for each in (owners, order, starts[:-1], others[order])]
        in_order = bool((np.diff(owners) >= 0).all())
        return _Side(whole[0], tensor(counts[owners] ** -0.5), slice(None) if in_order else whole[1], *whole[2:])

    def scorer() -> Network:
        means = item_means(train, _DAMPING)
        shifted = tensor((matrix.data - means[matrix.indices]) / train.unit) * sides[1].scales
        outputs = towers[1].finish(sides[1].times(shifted, towers[1].first))
        first, *rest, items = (each.detach().cpu().numpy().copy() for each in (*towers[0], outputs))
        check_finite(first, *rest, items)
        return Network(means, first / train.unit, rest[0], rest[1], rest[2], items * train.unit)

    sides = side(matrix.rows, matrix.indices, matrix.lengths), side(matrix.indices, matrix.rows, train.counts)
    towers = tower(train.counts), tower(matrix.lengths)
    ratings = tensor((matrix.data - train.mean) / train.unit)
    groups = [
        {"params": [each.first for each in towers], "weight_decay": model.l2},
        {"params": [array for each in towers for array in each[1:]], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups)
    for epoch in range(model.epochs):
        for each in optimiser.param_groups:
            each["lr"] = model.learning_rate * (1 - epoch / model.epochs)
        for batch in np.array_split(rng.permutation(train.n_rows), min(BATCHES, train.n_rows)):
            kept = tensor(rng.random(train.n_rows, np.float32) >= model.dropout)
            kept /= (1 - model.dropout) * (1 - 1 / BATCHES)
            optimiser.zero_grad()
            _backward(towers, sides, ratings, tensor(np.sort(batch), torch.int64), kept, device)
            optimiser.step()
        context.step(epoch + 1, model.epochs, scorer)
    return scorer()


def _backward(
    towers: tuple[_Tower, _Tower],
    sides: tuple[_Side, _Side],
    ratings: Tensor,
    batch: Tensor,
    kept: Tensor,
    device: Device,
) -> None:
    """Set the gradients for the cells in `batch`. `kept` weighs each cell as an input."""
    items, visible = sides[1], torch.ones_like(ratings).index_fill(0, batch, 0)
    ones = ratings.new_ones(len(sides[0].starts), 1)
    means = items.times(ratings * visible, ones) / (items.times(visible, ones) + _DAMPING)
    shifted = ratings - means[:, 0].index_select(0, items.owners)
    shown = shifted * visible * kept
    inputs = [shown * side.scales for side in sides]
    sums = [each.requires_grad_() for each in device.map(_Side.times, sides, inputs, [each.first for each in towers])]
    p, q = (
        tower.finish(each).index_select(0, side.owners[batch])
        for tower, each, side in zip(towers, sums, sides, strict=True)
    )
    ((p * q).sum(dim=1) - shifted[batch]).square().mean().backward()
    # The other side is this one's transpose. Autograd would sort all the cells to find that, at every step.
    gradients = device.map(_Side.times, sides[::-1], inputs, [each.grad for each in sums])
    for tower, gradient in zip(towers, gradients, strict=True):
        tower.first.grad = gradient
