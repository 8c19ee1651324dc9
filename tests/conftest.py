"""A real Redis and a real served stack, each started once and only if a test asks for it."""

import sys
import uuid

import cv2
import httpx
import numpy as np
import pytest
import redis
from hypothesis import settings
from threadpoolctl import threadpool_limits

from benchmarks.common.server import run_server
from cli.server.redis_server import run_private_redis
from tests.support.redis_versions import REDIS_VERSIONS, install_redis

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
cv2.setNumThreads(1)
threadpool_limits(1)


@pytest.fixture(scope="session", autouse=True)
def cache_subprocess_bytecode(tmp_path_factory):
    """Where bytecode is not written, each server and worker would spend seconds compiling its imports."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.dont_write_bytecode:
            patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
            patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session", params=REDIS_VERSIONS)
def redis_binary(request):
    """Runs a test once on each of `REDIS_VERSIONS`, which it installs on first use."""
    return install_redis(request.param)


@pytest.fixture
def dedicated_redis(tmp_path, redis_binary):
    """A Redis that the test may kill or fill."""
    with run_private_redis(tmp_path / "redis", redis_binary) as server:
        yield server


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    with run_private_redis(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture
def redis_client(redis_url):
    """A client of the Redis at `redis_url`, which it empties first."""
    with redis.Redis.from_url(redis_url) as client:
        client.flushall()
        yield client


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """The URL of `ume serve` with default settings, a worker and a Redis of its own."""
    with run_server(tmp_path_factory.mktemp("served")) as server:
        yield server.url


@pytest.fixture(scope="session")
def http(served):
    with httpx.Client(base_url=served, timeout=120, trust_env=False) as client:
        yield client


@pytest.fixture
def collection():
    """A collection name that no other test uses."""
    return f"test-{uuid.uuid4().hex[:12]}"
