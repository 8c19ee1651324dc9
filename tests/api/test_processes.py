"""Tests that need real server processes."""

import sys

import httpx
import psutil
import pytest

from benchmarks.common.server import run_server
from benchmarks.reliability import crash_recovery
from benchmarks.speed.bench import find_api_processes
from tests.support.api import PLAIN, CollectionClient, parse_problem
from tests.support.image_files import build_png_with_declared_size, build_zip

MEBIBYTE = 1 << 20


def test_no_acknowledged_write_is_lost_or_doubled_by_a_kill(tmp_path):
    outcome = crash_recovery.run_crash_recovery(tmp_path, kills=len(crash_recovery.TARGETS))
    assert outcome.retried > 0
    assert (outcome.lost, outcome.duplicated, outcome.undeleted, outcome.wrong_means) == (0, 0, 0, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_refusals_fit_under_a_memory_cap(tmp_path):
    limits = {"UME_MAX_UNPACKED_BYTES": str(100 * MEBIBYTE)}
    with (
        run_server(tmp_path, "--workers", "0", environment=limits) as server,
        httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client,
    ):
        collection_client, (api,) = (
            CollectionClient(client, "capped").create(**PLAIN),
            find_api_processes(server),
        )
        collection_client.enrol("a", 1)
        collection_client.classify(1)
        cap = api.memory_info().vms + 100 * MEBIBYTE
        api.rlimit(psutil.RLIMIT_AS, (cap, cap))
        oversized_stream = (bytes(MEBIBYTE) for _ in range(150))
        for body in (
            build_png_with_declared_size(60_000, 60_000),
            build_zip({"a/1.png": bytes(101 * MEBIBYTE)}),
            oversized_stream,
        ):
            assert parse_problem(collection_client.send("POST", "/examples?label=a", content=body)) == (
                413,
                "too_large",
            )
        assert collection_client.classify(1)["label"] == "a"
