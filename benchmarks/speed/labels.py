"""The cost of a label search in a large collection."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import batched

import httpx
import numpy as np
from pydantic import SecretStr

from benchmarks.speed.bench import Bench
from benchmarks.speed.measure import Row, build_cost_row, measure_medians
from cli.server.redis_server import run_private_redis
from service.collections.batch_writer import ExampleMetadata, PreparedExample, write_batch
from service.collections.management import configure_collection
from service.settings import WorkerSettings
from service.store.collection_reader import Store
from service.store.connection import connect_redis
from service.store.keys import CollectionKeys
from service.store.records import ExampleFeatures, generate_id, get_current_time

_NAME = "labels"
_MAX_COST = 10  # in empty requests
_BATCH_SIZE = 1000
_SYLLABLES = ("ru", "bé", "ka", "lo", "mi", "Dra", "gon", "the ", "sø", "ver", "an", "El", "tis", "or ")
_SEARCHES = {"one match": "#777.", "many matches": "rub", "one letter": "e"}


def measure_label_search(bench: Bench) -> Iterator[Row]:
    """A page of up to 100 classes with its total. The classes have no pixels, which a search never reads."""
    label_count = 1000 if bench.quick else 100_000
    with run_private_redis(bench.directory / _NAME) as server:
        with closing(Store(connect_redis(WorkerSettings(redis_url=SecretStr(server.url))))) as store:
            _write_classes(store, label_count)
        with bench.start_server("--workers", "0", UME_REDIS_URL=server.url) as (_, http):
            for description, text in _SEARCHES.items():
                search_seconds, empty_seconds = measure_medians(
                    (partial(_search_labels, http), [text] * 150), (http.get, ["/healthz"] * 150)
                )
                work = f"Search among {label_count:,} labels, {description}"
                yield build_cost_row(work, search_seconds, "an empty request", empty_seconds, _MAX_COST)


def _search_labels(http: httpx.Client, text: str) -> None:
    http.get(f"/v1/collections/{_NAME}/classes", params={"search": text}).raise_for_status()


def _write_classes(store: Store, label_count: int) -> None:
    record, _ = configure_collection(store, _NAME, {"method": "plain"})
    syllables = np.random.default_rng(0).choice(_SYLLABLES, (label_count, 7)).tolist()
    examples = (
        PreparedExample(
            ExampleMetadata(
                generate_id(),
                generate_id(),
                f"{''.join(parts)} #{index}.",
                "0",
                None,
                1,
                1,
                get_current_time(),
            ),
            b"",
            ExampleFeatures(b"", b""),
        )
        for index, parts in enumerate(syllables)
    )
    for batch in batched(examples, _BATCH_SIZE, strict=False):
        write_batch(store, CollectionKeys(_NAME), record.epoch, batch)
