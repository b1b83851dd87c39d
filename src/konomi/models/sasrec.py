"""A causal transformer over each history. PyTorch trains it, and is not needed to use it."""

from typing import Annotated, Self

import numpy as np
from pydantic import model_validator

from konomi.models.base import Factor, Model, Rate, Search, Sets, setting
from konomi.models.scorers.transformer import Transformer, step_starts
from konomi.models.torch import HALF_BATCH, HELD_OUT, missing_pytorch
from konomi.models.training import Context, Training

_BUDGET = 90e9  # the `work` that the default number of epochs may take: under a minute of two cores
_FEWEST_EPOCHS, _MOST_EPOCHS = 4, 40


class SASRec(Model):
    """A transformer that reads the history in order and predicts what comes next.

    After Kang and McAuley 2018. A step is all that a user did at one time, in no order, and enters as x = N(the sum of
    its items' vectors e), where N is layer normalisation. Each block adds softmax(Q Kᵀ + b) V O over the last `length`
    steps, with Q, K and V linear in N(x) and b a learned bias per head for each number of steps back, and then adds
    relu(N(x) W + c) W'. The score is h·e_i, where h is the last step's N(x) with a learned gain and shift.

    The loss is the softmax over the items for each item of the next step. It is estimated from negatives that a batch
    shares, each divided by its chance of being drawn (Bengio and Senécal 2008). Every event is history, repeats and low
    ratings too; `input` says how much each counts as a thing to predict.

    It trains on a CUDA GPU where PyTorch finds one, and never on Apple's MPS. A seed gives one result at any thread
    count, but another on a GPU, where PyTorch is asked for deterministic kernels. The GPU path is untested.
    """

    name = "sasrec"
    cost = "heavy"

    input: Sets = None
    factors: Factor = 64
    blocks: int = setting(1, "The number of transformer blocks.", ge=1, le=16)
    heads: int = setting(2, "Attention heads per block. They share the factors equally.", ge=1, le=64)
    length: int = setting(64, "How many of a history's last steps are read.", ge=1, le=1024)
    negatives: int = setting(512, "Items drawn as wrong answers; all of them, where there are no more.", ge=1, le=10**6)
    epochs: int | None = setting(
        None,
        f"Passes over the training rows. By default up to {_MOST_EPOCHS}, or as many as about a minute of two cores "
        f"pays for but at least {_FEWEST_EPOCHS}, stopping once the last steps of some users, held out, gain no more.",
        ge=1,
        le=100_000,
    )
    learning_rate: Rate = 0.003
    weight_decay: Annotated[float, Search(0.1, 1.5)] = setting(
        0.6, "Each epoch shrinks the items' vectors by exp(-weight_decay).", ge=0, le=10
    )
    dropout: Annotated[float, Search(0.1, 0.6)] = setting(0.3, "The share of units hidden in training.", ge=0, lt=1)
    side: Annotated[bool, Search(choices=(False, True), needs="attributes", early=True)] = setting(
        False, "Add a vector for each of an item's attributes to its own."
    )

    @model_validator(mode="after")
    def _heads_divide_factors(self) -> Self:
        if self.factors % self.heads:
            raise ValueError(f"factors ({self.factors}) should be a multiple of heads ({self.heads})")
        return self

    def unsuited(self, train: Training) -> str | None:
        if train.times is None or not train.derived(_transitions):
            return "needs times that put a user's rows in order, and this log has none"
        return super().unsuited(train) or missing_pytorch()

    def described(self, train: Training) -> np.ndarray:
        return train.has_attributes & self.side

    def most_epochs(self, train: Training) -> int:
        """`epochs`, or where early stopping ends at the latest."""
        return self.epochs or int(np.clip(_BUDGET / self._epoch_work(train), _FEWEST_EPOCHS, _MOST_EPOCHS))

    def work(self, train: Training) -> float:
        return 2e9 + self.most_epochs(train) * self._epoch_work(train)  # loading PyTorch takes the first two seconds

    def memory(self, train: Training) -> int:
        steps = 2 * max(HALF_BATCH, self.length)
        per_step = min(self.negatives, train.n_items) + self.blocks * (30 * self.factors + 4 * self.heads * self.length)
        vectors = 5 * train.n_items + 10 * self._attributes(train)[0] + 40 * self.blocks * self.factors
        return 36 * train.n_rows + 4 * (steps * per_step + vectors * self.factors)

    def fit(self, train: Training, context: Context) -> Transformer:
        from konomi.models.torch.sasrec import learn

        return learn(self, train, context)

    def _epoch_work(self, train: Training) -> float:
        """Nanoseconds per factor, fitted to runs with AVX2 matrix products, times the factors."""
        steps, (attributes, per_item) = train.derived(_transitions), self._attributes(train)
        network = self.blocks * (0.5 * self.factors + 0.2 * self.heads * self.length)
        per_step = network + 0.1 * min(self.negatives, train.n_items) + attributes / HALF_BATCH
        per_item_of_catalogue = 12 if self.epochs else 12 + 0.035 * HELD_OUT
        lookups = len(train.events.items) * (20 + 8 * per_item)
        return self.factors * (steps * per_step + lookups + train.n_items * per_item_of_catalogue)

    def _attributes(self, train: Training) -> tuple[int, float]:
        """How many are in use, and how many an item has on average."""
        if not self.side or train.item_features is None:
            return 0, 0
        matrix = train.item_features.matrix
        return matrix.width, len(matrix.data) / train.n_items


def _transitions(train: Training) -> int:
    """The number of steps that follow another."""
    return len(step_starts(train.events)) - 1 - int(np.count_nonzero(train.events.lengths))
