"""Starting the server: the socket, and one process or several."""

import functools
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn

from konomi.errors import KonomiError
from konomi.progress import note
from konomi.server.access import Access, bracketed

_HANGUP = [] if sys.platform == "win32" else [signal.SIGHUP]


def run(path: str, host: str, port: int, workers: int, access: Access, store: str | None = None) -> None:
    """Serve until Ctrl-C, SIGTERM or SIGHUP. The port is taken at once, and accepts when the model is warm."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # unwind, so that the workers' folder is removed
    for each in _HANGUP:
        if signal.getsignal(each) != signal.SIG_IGN:  # as under nohup
            signal.signal(each, lambda *_: signal.raise_signal(signal.SIGTERM))
    with _bound(host, port) as listener, suppress(KeyboardInterrupt):
        if workers == 1:
            _alone(path, listener, access, store)
        else:
            with tempfile.TemporaryDirectory(prefix="konomi-", ignore_cleanup_errors=True) as folder:
                _together(path, listener, access, store, workers, Path(folder))


def _alone(path: str, listener: socket.socket, access: Access, store: str | None) -> None:
    from konomi.server import app, watch

    models = watch.in_memory(path)
    server = uvicorn.Server(_config(app.application(models, access, store), workers=1))
    _open(listener, models.current.info["model"])
    server.run([listener])


def _together(
    path: str, listener: socket.socket, access: Access, store: str | None, workers: int, folder: Path
) -> None:
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)  # read when prometheus-client is first imported
    from uvicorn.supervisors import Multiprocess

    from konomi.server import watch
    from konomi.server.store import Store

    published = watch.publishing(path, folder)
    if store:
        Store(store).close()  # so that a wrong address is one message, not one from each worker
    config = _config(functools.partial(_worker, folder, access, store), workers=workers, factory=True)
    _open(listener, published.current)
    on_hangup = {each: signal.getsignal(each) for each in _HANGUP}
    supervisor = Multiprocess(config, sockets=[listener])
    for each, handler in on_hangup.items():  # uvicorn's would restart the workers, and outlive a closed terminal
        signal.signal(each, handler)
    with published.running():
        supervisor.run()


def _worker(folder: Path, access: Access, store: str | None) -> Any:
    threading.Thread(target=_end_with_parent, args=[folder], daemon=True).start()
    from konomi.server import app, watch

    return app.application(watch.shared(folder), access, store).among_workers()


def _end_with_parent(folder: Path) -> None:
    """A parent that is killed can neither stop its workers nor remove their folder."""
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(folder, ignore_errors=True)
        signal.raise_signal(signal.SIGTERM)


def _config(app: Any, **settings: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        ws="none",
        lifespan="on",
        log_level="warning",
        access_log=False,  # it would record who asked for what
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=30,  # longer than an upload, a wait and an answer may take together
        timeout_worker_healthcheck=120,  # a worker may have to compile kernels first
        **settings,
    )


def _bound(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        if os.name != "nt":  # where this would let two servers take one port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1" if host.lower() == "localhost" else host, port))
    except (OSError, TypeError, UnicodeError) as error:
        listener.close()
        cause = getattr(error, "strerror", None) or error
        raise KonomiError(f"Cannot listen on {bracketed(host)}:{port}: {cause}. Change --host or --port.") from error
    return listener


def _open(listener: socket.socket, model: str) -> None:
    host, port = listener.getsockname()[:2]
    try:
        listener.listen(2048)
    except OSError as error:
        raise KonomiError(f"Cannot listen on port {port}: {error.strerror}. Change --port.") from error
    note(f"Serving {model} at http://{bracketed(host)}:{port} (Ctrl-C stops it).")
