"""What Prometheus reads. With several workers, prometheus-client adds up files that they share."""

import functools
import os

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_REGISTRY = CollectorRegistry()
_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)
_SECONDS = Histogram(
    "konomi_request_seconds", "The time to answer a request.", ["route", "status"], buckets=_BUCKETS, registry=_REGISTRY
)
_LISTS = Counter("konomi_lists", "Lists served, by where they came from.", ["source"], registry=_REGISTRY)
_RELOADS = Counter("konomi_reloads", "Changes of the model file.", ["outcome"], registry=_REGISTRY)
_EVENTS = Counter("konomi_events", "Events that were acknowledged.", ["outcome"], registry=_REGISTRY)
ProcessCollector(registry=_REGISTRY)

# Finding a series by its labels costs more than counting.
seconds = functools.cache(_SECONDS.labels)
events = functools.cache(_EVENTS.labels)
lists = {source: _LISTS.labels(source) for source in ("model", "fallback")}
reloads = {outcome: _RELOADS.labels(outcome) for outcome in ("loaded", "refused")}


@functools.cache
def store_up() -> Gauge:
    """Made on first use, so that a server without a store does not report one as down."""
    about = "1 if the store answers reads and writes."
    return Gauge("konomi_store_up", about, registry=_REGISTRY, multiprocess_mode="mostrecent")


def text() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(_REGISTRY)
    MultiProcessCollector(everyone := CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(everyone)
