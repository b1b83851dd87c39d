"""Neural collaborative filtering. PyTorch trains it, and is not needed to use it."""

from typing import Annotated, ClassVar

from konomi.models.base import Epochs, Factor, Model, Penalty, Rate, Search, setting
from konomi.models.scorers.network import Network
from konomi.models.torch import BATCHES, missing_pytorch
from konomi.models.training import Context, Training


class NCF(Model):
    """Two small networks, one reading a user's ratings and one an item's: m_i + the dot product of their outputs.

    After Xue et al. 2017, on ratings less the item's mean, with the squared error on observed cells. A batch's own
    cells are hidden from both networks and from m_i, which would otherwise give them away.

    It trains on a CUDA GPU where PyTorch finds one, and never on Apple's MPS. A seed gives one result at any thread
    count, but another on a GPU, where PyTorch is asked for deterministic kernels. The GPU path is untested.
    """

    kinds: ClassVar[tuple[str, ...]] = ("ratings",)
    cost = "heavy"

    factors: Annotated[Factor, Search(4, 32, costly=True)] = 8
    hidden: int = setting(32, "The units in each network's hidden layer.", ge=1, le=4096)
    epochs: Annotated[Epochs, Search(10, 60, costly=True)] = 20
    learning_rate: Annotated[Rate, Search(0.003, 0.03)] = 0.01
    l2: Annotated[Penalty, Search(0.05, 5)] = 1.0
    dropout: Annotated[float, Search(0.1, 0.7)] = setting(0.3, "The share of inputs hidden at each step.", ge=0, lt=1)

    def unsuited(self, train: Training) -> str | None:
        return super().unsuited(train) or missing_pytorch()

    def work(self, train: Training) -> float:
        return self.epochs * BATCHES * (1.5e6 + train.n_rows * (40 + self.hidden))

    def memory(self, train: Training) -> int:
        weights = (train.n_users + train.n_items) * (40 * self.hidden + 16 * self.factors)
        return train.n_rows * (80 + 24 * self.factors // BATCHES) + weights

    def fit(self, train: Training, context: Context) -> Network:
        from konomi.models.torch.ncf import learn

        return learn(self, train, context)
