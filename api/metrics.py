"""Prometheus metrics. With PROMETHEUS_MULTIPROC_DIR set, any process reports the sum of all."""

import os
from collections.abc import Iterator
from functools import cache

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from service.store.collection_reader import Store
from service.store.errors import RedisError

_REQUESTS = Histogram(
    "ume_request_seconds",
    "HTTP requests, by how long they took",
    ["method", "route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
)
_VERDICTS = Counter("ume_verdicts", "Classified images: accepted, or the reason why not", ["verdict"])


@cache
def get_request_histogram(method: str, route: str, status: int) -> Histogram:
    return _REQUESTS.labels(method, route, status)


@cache
def get_verdict_counter(reason: str | None) -> Counter:
    return _VERDICTS.labels(reason or "accepted")


class StoreCollector(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            totals = self._store.count_totals()
        except RedisError:
            totals = {}
        yield GaugeMetricFamily("ume_redis_up", "Whether Redis answers", bool(totals))
        for noun, total in totals.items():
            yield GaugeMetricFamily(f"ume_{noun}", f"Stored {noun}", total)


def render_metrics(store: Store) -> bytes:
    registry = CollectorRegistry()
    registry.register(StoreCollector(store))
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(REGISTRY)
    return generate_latest(registry)
