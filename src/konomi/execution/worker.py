"""What runs on a Dask cluster's own machines."""

import pickle
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import cloudpickle
import psutil
from distributed import SchedulerPlugin, WorkerPlugin, get_worker

from konomi import __version__, machine
from konomi.errors import KonomiError
from konomi.evaluation.cache import SplitCache
from konomi.evaluation.dataset import Dataset
from konomi.execution.jobs import SMALL_JOB, Job, Workspace
from konomi.kernels import pool

BYTES_PER_ROW = 110  # the log, its test and validation folds, and the scratch space to cut them
_USABLE = 0.75  # of a worker's memory limit; Dask pauses a worker at 0.8


class Delivery(WorkerPlugin):
    """The log. The scheduler hands a plug-in to each worker once, those that join later included."""

    def __init__(self, dataset: Dataset) -> None:
        self.version, self.parcel = __version__, cloudpickle.dumps(replace(dataset, crawlers=None))
        self.workspace: Workspace | None = None

    def setup(self, worker: Any) -> None:
        self.lock, self.ended = threading.Lock(), False
        # One per worker, however many runs share it.
        self.cores = vars(worker).setdefault("_konomi_cores", _Cores(worker.state.nthreads))

    def teardown(self, worker: Any) -> None:
        self.ended = True

    def opened(self) -> Workspace:
        with self.lock:
            if self.workspace is None:
                self.workspace, self.parcel = Workspace(SplitCache(pickle.loads(self.parcel)), 1, step=self.step), b""
            return self.workspace

    def step(self, done: int, total: int) -> None:
        if self.ended:  # Dask cannot stop a job that is running
            raise CancelledError


class Sweeper(SchedulerPlugin):
    """Withdraws the log if the program that sent it is killed."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self.client = name, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)
            scheduler.remove_plugin(self.name)


class _Cores:
    """A worker's threads, which jobs take in turn."""

    def __init__(self, count: int) -> None:
        self.count, self.queue, self.free = count, threading.Lock(), threading.Semaphore(count)

    @contextmanager
    def taken(self, count: int) -> Iterator[None]:
        with self.queue:
            for _ in range(count):
                self.free.acquire()
        try:
            yield
        finally:
            self.free.release(count)


class _Refusing(Workspace):
    def fit(self, *arguments: Any, **keywords: Any) -> Any:
        raise KonomiError("killed each worker that ran it, probably for want of memory")


def run(name: str, parcel: bytes, fatal: bool) -> Any:
    """One job. As on one machine, small jobs run side by side, and a large one has all the threads and memory.

    A job that has proved `fatal` to workers runs without fitting, so that it reports the failure in its own way.
    """
    worker, log = get_worker(), delivery(name)
    try:
        job: Job = pickle.loads(parcel)
    except (ImportError, AttributeError) as error:
        raise KonomiError(
            f"The worker {worker.address} cannot load your model: {error}. Install its module on every worker."
        ) from None
    limit, threads = worker.memory_manager.memory_limit, 1 if job.memory < SMALL_JOB else log.cores.count

    def free_memory() -> int:
        spare = int(_USABLE * limit) - psutil.Process().memory_info().rss if limit else machine.free_memory()
        return max(min(spare, machine.free_memory()), 0)

    workspace = replace(log.opened(), threads=threads, free_memory=free_memory)
    with log.cores.taken(threads), pool.serial_blas():
        log.step(0, 1)
        if free_memory() < job.memory + BYTES_PER_ROW * len(workspace.cache.dataset.log):
            workspace.forget()
        return job.work(_Refusing(**vars(workspace)) if fatal else workspace)


def delivery(name: str) -> Any:
    """This worker's plug-in of that name. A worker that joined late has not had its version checked yet."""
    worker = get_worker()
    found: Any = worker.plugins[name]
    if found.version != __version__:
        raise mismatch(f"worker {worker.address}", __version__, found.version)
    return found


def mismatch(who: str, found: str | None, wanted: str) -> KonomiError:
    return KonomiError(
        f"The cluster's {who} has {f'konomi {found}' if found else 'no konomi'}, and this is konomi {wanted}. "
        f"Install konomi {wanted} there, with the extra cluster."
    )
