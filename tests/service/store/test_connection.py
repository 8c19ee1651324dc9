import socket
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest
from redis.exceptions import ReadOnlyError

from cli.server.redis_server import run_private_redis
from cli.server.supervisor import ChildProcess
from service.errors import UnavailableError
from service.settings import WorkerSettings
from service.store.connection import connect_redis
from service.store.health import HealthChecker
from service.store.version_reader import VersionReader
from tests.support.api import run_api
from tests.support.polling import wait_until


def test_every_connection_moves_to_the_new_primary_after_readonly(dedicated_redis, redis_binary, tmp_path):
    endpoint = tmp_path.parent / "endpoint"

    def point_endpoint_at(server):
        endpoint.unlink(missing_ok=True)
        endpoint.symlink_to(server.url.removeprefix("unix://"))

    point_endpoint_at(dedicated_redis)
    with (
        run_private_redis(tmp_path / "promoted", redis_binary) as promoted,
        connect_redis(WorkerSettings(redis_url=f"unix://{endpoint}")) as redis,
        closing(VersionReader(redis)) as version_reader,
        socket.socket() as unreachable_primary,
    ):
        version_reader.request_version("cards")()
        unreachable_primary.bind(("127.0.0.1", 0))
        redis.replicaof(*unreachable_primary.getsockname())
        point_endpoint_at(promoted)
        with pytest.raises(ReadOnlyError):
            HealthChecker(redis).check_writable()
        redis.hset("ume:{cards}:meta", "epoch", "new")
        assert version_reader.request_version("cards")() == [b"new", None]


def test_an_old_redis_is_reported_with_its_version():
    redis = SimpleNamespace(info=lambda _: {"redis_version": "6.2.14"})
    with pytest.raises(UnavailableError, match=r"6\.2\.14"):
        HealthChecker(SimpleNamespace(list_primaries=lambda: [redis])).check_writable()


def test_an_untrusted_certificate_is_named_and_can_be_trusted(redis_binary, tmp_path, request):
    openssl = redis_binary.with_name("openssl")  # a dependency of conda-forge's Redis
    options = "-x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [openssl, "req", *options.split(), "-keyout", "key", "-out", "cert"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = f"--port 0 --bind 127.0.0.1 --tls-port {port} --tls-cert-file cert --tls-key-file key"
    command = [redis_binary, *options.split(), "--tls-auth-clients", "no", "--logfile", "log"]
    request.addfinalizer(ChildProcess("Redis", command, environment={"LC_ALL": "C"}, directory=tmp_path).kill)
    url = f"rediss://127.0.0.1:{port}"
    with run_api(f"{url}?ssl_ca_certs={tmp_path / 'cert'}") as api:
        wait_until(lambda: api.get("/readyz").status_code == 200, 10)
    with run_api(url) as api:
        assert "ssl_ca_certs" in api.get("/readyz").json()["detail"]
