"""Making a trained model's lists on a Dask cluster."""

import pickle
import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

import numpy as np
import polars as pl
from distributed import KilledWorker, WorkerPlugin

from konomi import __version__
from konomi.errors import KonomiError
from konomi.execution import cluster, worker
from konomi.recommender.recommender import Recommender, load_model
from konomi.recommender.request import Options, Request

_COPIES = 3  # of the model, in a worker's memory: as sent, as opened, and what lists derive from it
_FILE = "model.konomi"
_USERS_PER_JOB = 4096  # about


class _Delivery(WorkerPlugin):
    """The model's file and the arguments of the request, which each worker gets once."""

    def __init__(self, model: Recommender, users: Any, k: int, options: Options) -> None:
        with TemporaryDirectory(prefix="konomi-") as folder:
            model.save(file := Path(folder, _FILE))
            self.version, self.parcel = __version__, pickle.dumps((file.read_bytes(), users, k, options))
        self.contents: tuple[Recommender, Request] | None = None

    def setup(self, worker: Any) -> None:
        self.lock, self.folder = threading.Lock(), worker.local_directory

    def opened(self) -> tuple[Recommender, Request]:
        with self.lock:
            if self.contents is None:
                saved, users, k, options = pickle.loads(self.parcel)
                with TemporaryDirectory(dir=self.folder) as folder:
                    (file := Path(folder, _FILE)).write_bytes(saved)
                    model = load_model(file, threads=1)
                self.contents, self.parcel = (model, model.request(users, k, **options)), b""
            return self.contents


def batches(model: Recommender, address: Any, users: Any, k: int, **options: Unpack[Options]) -> Iterator[pl.DataFrame]:
    """What `Recommender.batches` gives, in more pieces. Only a few are ahead of the reader at any time."""
    model.note_on(request := model.request(users, k, **options))
    delivery = _Delivery(model, users, k, options)
    with cluster.delivered(delivery, address, model.threads, "model", _COPIES * len(delivery.parcel)) as (client, name):
        ahead, pending = 2 * sum(client.nthreads().values()) + 2, deque[Any]()
        try:
            for ends in _pieces(model, request):
                pending.append(client.submit(_table, name, *ends, key=(name, *ends)))
                if len(pending) > ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except KilledWorker:
            raise KonomiError("The cluster's workers keep dying. Their logs will say why.") from None
        finally:
            cluster.quietly(client, client.cancel, list(pending))


def _pieces(model: Recommender, request: Request) -> Iterator[tuple[int, int]]:
    """Runs of the very blocks that one machine would score: BLAS rounds differently in one of another size."""
    for start, stop in model.pieces(request):
        blocks = model.ranker.blocks(stop - start, request.rules.cart is not None)
        together = max(_USERS_PER_JOB // max(blocks[0][1], 1), 1)
        for first in range(0, len(blocks), together):
            yield start + blocks[first][0], start + blocks[first : first + together][-1][1]


def _table(name: str, start: int, stop: int) -> pl.DataFrame:
    model, request = worker.delivery(name).opened()
    return model.answer(request, np.arange(start, stop)).table()
