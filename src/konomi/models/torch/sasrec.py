"""Training `sasrec`."""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from konomi.kernels import products
from konomi.models.scorers.factors import check_finite
from konomi.models.scorers.transformer import Transformer
from konomi.models.torch import HALF_BATCH
from konomi.models.torch.batches import Batch, Sequences
from konomi.models.torch.device import Device, training_device
from konomi.models.torch.transformer import Dropout, Layers, log_partition
from konomi.models.training import Context, Training

if TYPE_CHECKING:
    from konomi.models.sasrec import SASRec

# These were chosen on validation rows of short shopping histories.
_ITEM_RATE = 33  # the items' step size over the network's
_MEMORY = 0.7  # the share of an item's summed squared gradients that outlasts an epoch
_RECENCY = 4  # the served weights are a mean over training, weighted by (time so far)^(this - 1)

_FEWEST_BATCHES = 16  # per epoch: a small log gets smaller batches
_ROUNDS = 8  # per epoch: how often the whole catalogue is passed over, to decay and to average


def learn(model: "SASRec", train: Training, context: Context) -> Transformer:
    """Every random number comes from the context, so PyTorch's own generators are left alone.

    The step size is constant and the weights are averaged, so no epoch depends on how many will follow it.
    """
    sequences = Sequences(train, model.reads(train), model.negatives)
    held_out = None if model.epochs else sequences.hold_out(context.rng)
    epochs, best, best_epoch, best_gain = model.most_epochs(train), None, 0, -1.0
    with training_device(min(context.threads, 2)) as device:
        trainer = _Trainer(model, train, sequences, context.rng, device)
        for epoch in range(1, epochs + 1):
            trainer.epoch(sequences.windows(model.length, held_out, context.rng), context.rng)
            context.step(epoch, epochs, trainer.scorer)
            if held_out is not None:
                scorer = trainer.scorer()
                if (gain := sequences.ndcg(scorer, held_out, context.threads)) > best_gain:
                    best, best_epoch, best_gain = scorer, epoch, gain
                elif epoch - best_epoch >= 3 + best_epoch // 4:  # later gains are smaller beside the noise
                    break
        return replace(best or trainer.scorer(), facts={"epochs": best_epoch or epochs})


class _Gradients(NamedTuple):
    items: Tensor  # each use of an item
    by_use: Tensor  # uses x factors
    squares: Tensor  # per use: the mean square of its gradient
    dense: list[Tensor]


class _Trainer:
    """The weights and their optimisers: Adam for the network, and for the items Adagrad with one fading sum per item.

    That touches only the items in a batch, so a step costs the same in any catalogue.
    """

    def __init__(
        self, model: "SASRec", train: Training, sequences: Sequences, rng: np.random.Generator, device: Device
    ) -> None:
        self.model, self.sequences, self.device = model, sequences, device
        self.features = train.item_features.matrix if model.side and train.item_features else None
        self.layers = Layers.initial(model.blocks, model.heads, model.factors, model.length, rng, device)
        self.items = device.tensor(0.03 * rng.standard_normal((train.n_items, model.factors), np.float32))
        self.items *= device.tensor(train.counts > 0)[:, None]
        self.squares = device.tensor(np.ones(train.n_items))
        self.attributes = device.tensor(np.zeros((self.features.width if self.features else 0, model.factors)))
        self.dense = [*self.layers, self.attributes.requires_grad_()] if self.features else [*self.layers]
        self.optimiser = torch.optim.Adam(self.dense, model.learning_rate, fused=True)
        self.dropout = Dropout(model.dropout, max(HALF_BATCH, model.length) * model.factors, rng, device)
        self.weights = self.items, self.attributes, *self.layers
        self.means, self.rounds = [each.detach().clone() for each in self.weights], 0

    def epoch(self, windows: np.ndarray, rng: np.random.Generator) -> None:
        per_half = max(1, min(HALF_BATCH // windows.shape[1], len(windows) // (2 * _FEWEST_BATCHES)))
        batches = np.array_split(windows, math.ceil(len(windows) / (2 * per_half)))
        rounds = min(_ROUNDS, len(batches))
        for numbers in np.array_split(np.arange(len(batches)), rounds):
            for number in numbers:
                halves = np.array_split(batches[number], min(2, len(batches[number])))
                self._update(list(self.device.map(self._gradients, halves, rng.integers(2**62, size=2))))
            self._decay_and_average(1 / rounds)

    def scorer(self) -> Transformer:
        items, attributes, *layers = (each.cpu().numpy().copy() for each in self.means)
        if self.features:
            items += products.times_dense(self.features, attributes)
        check_finite(items, *layers)
        return Transformer(items, *layers)

    def _gradients(self, windows: np.ndarray, seed: int) -> _Gradients:
        rng = np.random.default_rng(seed)
        batch = self.sequences.batch(windows, rng)
        uses = np.concatenate([batch.inputs.indices, batch.targets.indices, batch.negatives])
        items = self._whole(uses)
        own = self.items.index_select(0, items).requires_grad_()
        loss = self._loss(batch, own + self._attribute_sums(uses) if self.features else own, rng)
        by_use, *dense = torch.autograd.grad(loss, [own, *self.dense])
        return _Gradients(items, by_use, by_use.square().mean(dim=1), dense)

    def _loss(self, batch: Batch, vectors: Tensor, rng: np.random.Generator) -> Tensor:
        """`vectors` holds the batch's inputs, then its targets, then its negatives."""
        steps = batch.histories.size
        inputs, targets, negatives = vectors.split(
            [len(batch.inputs.data), len(batch.targets.data), len(batch.offsets)]
        )
        if len(inputs) > steps:
            inputs = inputs.new_zeros(steps, inputs.shape[1]).index_add(0, self._whole(batch.inputs.rows), inputs)
        outputs = self.layers.forward(inputs, self._whole(batch.histories), partial(self.dropout, rng))
        wrong = log_partition(outputs, negatives, self.device.tensor(batch.offsets), self._whole(batch.skipped))
        if len(targets) > steps:
            asked = self._whole(batch.targets.rows)
            outputs, wrong = outputs.index_select(0, asked), wrong.index_select(0, asked)
        right = (outputs * targets).sum(dim=1)
        return functional.softplus(wrong - right) @ self.device.tensor(batch.targets.data)

    def _attribute_sums(self, items: np.ndarray) -> Tensor:
        assert self.features
        rows = self.features.take(items)
        columns, starts, weights = (
            self._whole(rows.indices),
            self._whole(rows.indptr[:-1]),
            self.device.tensor(rows.data),
        )
        return functional.embedding_bag(columns, self.attributes, starts, mode="sum", per_sample_weights=weights)

    def _update(self, halves: list[_Gradients]) -> None:
        for weights, first, *others in zip(self.dense, *(half.dense for half in halves), strict=True):
            weights.grad = sum(others, first).contiguous()
        self.optimiser.step()
        for half in halves:
            self.squares.index_add_(0, half.items, half.squares)
        for half in halves:
            sizes = -_ITEM_RATE * self.model.learning_rate * self.squares.index_select(0, half.items).rsqrt_()
            self.items.index_add_(0, half.items, half.by_use.mul_(sizes[:, None]))

    def _decay_and_average(self, epochs: float) -> None:
        for vectors in (self.items, self.attributes):
            vectors.detach().mul_(math.exp(-self.model.weight_decay * epochs))
        self.squares.sub_(1).mul_(_MEMORY**epochs).add_(1)  # towards 1, so that a tiny gradient takes a tiny step
        for mean, weights in zip(self.means, self.weights, strict=True):
            mean.lerp_(weights.detach(), _RECENCY / (self.rounds + _RECENCY))
        self.rounds += 1

    def _whole(self, array: np.ndarray) -> Tensor:
        return self.device.tensor(array, torch.int64)
