"""Running the jobs on a Dask cluster. Procedures stay here, one to a thread, and only their jobs travel."""

import itertools
import logging
import os
import platform
import re
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from importlib import metadata
from pathlib import Path
from pickle import PicklingError
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import dask
import psutil
from distributed import Client, KilledWorker, LocalCluster, WorkerPlugin

from konomi import __version__, machine, progress, text
from konomi.errors import KonomiError
from konomi.evaluation.cache import SplitCache
from konomi.execution import worker
from konomi.execution.jobs import Done, Job, Workspace

CONNECT_SECONDS = 5
_LOOPBACK = "127.0.0.1"


class Cluster:
    """An `Executor` whose jobs Dask schedules."""

    def __init__(self, cache: SplitCache, client: Client, name: str) -> None:
        self.cache, self._client, self._name = cache, client, name
        # More procedures than threads, so that jobs are waiting while some procedures plan their next batch.
        self.width = 2 * max(sum(client.nthreads().values()), 1) + 2
        self._numbers, self._lock, self._mine = itertools.count(), threading.Lock(), threading.local()
        self._pending: set[Any] = set()
        self._stopped, self._doing = False, ""

    def map(self, jobs: list[Job], doing: str = "") -> list[Any]:
        self._doing = f"{getattr(self._mine, 'label', '')[:30]}: {doing}"
        futures = [self._submit(job) for job in jobs]
        return [self._result(future, job) for future, job in zip(futures, jobs, strict=True)]

    def each(self, procedures: list[tuple[str, Callable[[], Done]]]) -> Iterator[tuple[int, Done]]:
        def run(at: int) -> tuple[int, Done]:
            self._mine.label, procedure = procedures[at]
            return at, procedure()

        threads, staffed = ThreadPoolExecutor(self.width), True
        try:
            waiting = {threads.submit(run, at) for at in range(len(procedures))}
            with progress.bar("") as show:
                while waiting:
                    show(len(procedures) - len(waiting), len(procedures), self._doing)
                    ended, waiting = wait(waiting, 0.5, FIRST_COMPLETED)
                    yield from (each.result() for each in ended)
                    if not ended and staffed != (staffed := bool(self._client.nthreads())) and not staffed:
                        progress.note("The cluster has no workers. Waiting for one; Ctrl-C gives up.")
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        self._client.cancel(list(self._pending))

    def _submit(self, job: Job, fatal: bool = False) -> Any:
        # Bytes, so that the scheduler needs none of the user's own classes. Keys that differ only in their number make
        # one group, which Dask hands out as workers come free instead of dealing it out in advance.
        try:
            parcel, key = cloudpickle.dumps(job), (self._name, next(self._numbers))
        except (TypeError, PicklingError) as error:
            raise KonomiError(f"Cannot send your model to the cluster: {error}. Put its class in a module.") from None
        with self._lock:
            if self._stopped:
                raise CancelledError
            future = self._client.submit(worker.run, self._name, parcel, fatal, key=key)
            self._pending.add(future)
        return future

    def _result(self, future: Any, job: Job, again: bool = True) -> Any:
        try:
            return future.result()
        except KilledWorker:  # Dask has retried it already
            if not again:
                raise KonomiError("The cluster's workers keep dying. Their logs will say why.") from None
            return self._result(self._submit(job, fatal=True), job, again=False)
        finally:
            self._pending.discard(future)


@contextmanager
def connected(workspace: Workspace, cluster: Any) -> Iterator[Cluster]:
    """`cluster` is an address, `local:N` or a `Client`. On leaving, the jobs are cancelled and the log is withdrawn."""
    dataset = workspace.cache.dataset
    needed = worker.BYTES_PER_ROW * len(dataset.log)
    with delivered(worker.Delivery(dataset), cluster, workspace.threads, "log", needed) as (client, name):
        executor = Cluster(workspace.cache, client, name)
        try:
            yield executor
        finally:
            quietly(client, executor.stop)


@contextmanager
def delivered(plugin: WorkerPlugin, cluster: Any, threads: int, what: str, needed: int) -> Iterator[tuple[Client, str]]:
    """A client whose workers each hold `plugin` until the context is left, and the name that they hold it under.

    It carries the `what`, which takes `needed` bytes of each worker's memory.
    """
    with _client(cluster, threads) as client:
        name = f"konomi-{uuid.uuid4().hex}"
        try:
            _check(client, what, needed)
            with ExitStack() as leaving:
                leaving.callback(quietly, client, client.unregister_scheduler_plugin, name)
                client.register_plugin(worker.Sweeper(name, client.id), name)
                leaving.callback(quietly, client, client.unregister_worker_plugin, name)
                client.register_plugin(plugin, name)
                yield client, name
        except (OSError, CancelledError) as error:
            raise KonomiError(f"Lost the connection to the Dask scheduler: {error}") from error


@contextmanager
def local(workers: int, threads: int) -> Iterator[Client]:
    """A cluster on this machine, listening on loopback only, with `threads` to each worker."""
    quiet = {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    with (
        TemporaryDirectory(prefix="konomi-", ignore_cleanup_errors=True) as folder,
        dask.config.set({"distributed.scheduler.worker-saturation": 1.0, "temporary-directory": folder}),
        LocalCluster(n_workers=0, host=_LOOPBACK, silence_logs=logging.CRITICAL, scheduler_kwargs=quiet) as cluster,
        Client(cluster, set_as_default=False) as client,
        open(log := Path(folder, "workers.log"), "wb") as output,
    ):
        # Dask's own way to start workers would run the user's script again in each. In a session of their own, they
        # also leave Ctrl-C to us.
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += [f"--host={_LOOPBACK}", "--no-dashboard", f"--dashboard-address={_LOOPBACK}:0"]
        command += [f"--nworkers={workers}", f"--nthreads={threads}", f"--local-directory={folder}"]
        command += [f"--memory-limit={machine.free_memory() // workers}"]
        settings = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "POLARS_MAX_THREADS": str(threads)}
        with psutil.Popen(
            command, env=os.environ | settings, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
        ) as nannies:
            try:
                while len(client.nthreads()) < workers:
                    if nannies.poll() is not None:
                        reason = "".join(log.read_text(errors="replace").strip().splitlines()[-1:])
                        raise KonomiError(f"The local workers did not start: {reason}")
                    time.sleep(0.05)
                yield client
            finally:
                with suppress(psutil.NoSuchProcess):
                    for process in [nannies, *nannies.children(recursive=True)]:
                        with suppress(psutil.NoSuchProcess):
                            process.kill()


@contextmanager
def _client(cluster: Any, threads: int) -> Iterator[Client]:
    spec = cluster.strip() if isinstance(cluster, str) else ""
    if isinstance(cluster, Client):
        if cluster.status != "running":
            raise KonomiError(f"The Dask client given as cluster is {cluster.status}. Give one that is connected.")
        yield cluster
    elif found := re.fullmatch(r"local:([1-9]\d{0,8})", spec):
        if (workers := int(found[1])) > (most := 4 * machine.threads()):
            raise KonomiError(f"{spec} asks for more workers than this machine can use. Give at most local:{most}.")
        with local(workers, max(threads // workers, 1)) as client:
            yield client
    elif (found := re.fullmatch(r"(?:tcp|tls)://[^\s/]+:(\d{1,5})", spec)) and 0 < int(found[1]) < 2**16:
        try:
            client = Client(spec, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, TypeError, ValueError) as error:  # TypeError: tls without certificates
            raise KonomiError(
                f"Cannot reach a Dask scheduler at {spec} ({error}). Check the address, or start one: dask scheduler."
            ) from error
        with client:
            yield client
    else:
        raise KonomiError(f"Cannot read the cluster {cluster!r}. Write it as tcp://host:8786, or local:4.")


def _check(client: Client, what: str, needed: int) -> None:
    """Refuse a cluster that cannot do the work, before anything is sent."""
    versions = client.run(metadata.version, "konomi", on_error="return")
    versions = {f"worker {address}": found for address, found in versions.items()}
    try:
        versions["scheduler"] = client.run_on_scheduler(metadata.version, "konomi")
    except metadata.PackageNotFoundError:
        versions["scheduler"] = None
    for who, found in versions.items():
        if found != __version__:
            raise worker.mismatch(who, found if isinstance(found, str) else None, __version__)
    # Jobs travel as bytecode, which differs between versions of Python.
    ours = ".".join(platform.python_version_tuple()[:2])
    for address, found in client.run(platform.python_version).items():
        if not found.startswith(f"{ours}."):
            raise KonomiError(
                f"The cluster's worker {address} runs Python {found}, and this is Python {ours}. Use {ours} on both."
            )

    for address, found in client.scheduler_info(n_workers=-1)["workers"].items():
        if 0 < (limit := found["memory_limit"] or 0) < needed:
            raise KonomiError(
                f"Each worker holds the whole {what}, which takes about {text.size(needed)}, and {address} may use "
                f"{text.size(limit)}. Run fewer workers with more memory each, or leave out --cluster."
            )


def quietly(client: Client, tidy: Callable[..., Any], *arguments: Any) -> None:
    """There is nothing to tidy on a cluster that has gone, and the reason for leaving matters more."""
    if client.status == "running":
        with suppress(Exception):
            tidy(*arguments)
