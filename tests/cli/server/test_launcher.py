import contextlib
import re
import shutil
import socket
from pathlib import Path

import httpx
import psutil
import pytest

from benchmarks.common.server import run_server
from cli.main import main
from tests.support.api import generate_image_file
from tests.support.polling import wait_until
from ume_client import Client, Unauthorized


def filter_running(processes, excluded_name=None):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE and process.name() != excluded_name:
                found.append(process)
    return found


def list_children(launcher):
    """Return the launcher's children, without their watchdogs."""
    return filter_running(psutil.Process(launcher).children(), excluded_name="sh")


def is_refusing_connections(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) != 0


def test_killed_children_restart_and_exit_with_a_killed_launcher(tmp_path):
    with run_server(tmp_path, "--processes", "2") as server, Client(server.url, retries=8) as client:
        client.create_collection("kept")
        wait_until(lambda: len(list_children(server.pid)) == 4)  # Redis, two API processes and a worker
        first = list_children(server.pid)
        for child in first:
            child.kill()
        wait_until(lambda: len(set(list_children(server.pid)) - set(first)) == 4)
        assert [collection.name for collection in client.collections()] == ["kept"]

        descendants = psutil.Process(server.pid).children(recursive=True)
        psutil.Process(server.pid).kill()
        wait_until(lambda: not filter_running(descendants))


def test_a_key_file_is_made_private_and_never_logged_and_a_stop_finishes_requests(tmp_path):
    key_file = tmp_path / "keys" / "api.key"
    with run_server(tmp_path, "--workers", "0", "--key-file", str(key_file)) as server:
        key = key_file.read_text().strip()
        assert key_file.stat().st_mode & 0o777 == 0o600
        with Client(server.url) as anonymous, pytest.raises(Unauthorized):
            list(anonymous.collections())
        descendants = psutil.Process(server.pid).children(recursive=True)
        assert not any(key in " ".join(process.cmdline()) for process in descendants)

        address = httpx.URL(server.url).host, httpx.URL(server.url).port
        head = f"Host: localhost\r\nX-API-Key: {key}\r\nContent-Length: 2\r\nExpect: 100-continue"
        with (
            socket.create_connection(address, timeout=60) as connection,
            connection.makefile("rb") as response,
        ):
            connection.sendall(f"PUT /v1/collections/late HTTP/1.1\r\n{head}\r\n\r\n".encode())
            assert response.readline().split()[1] == b"100"  # the request is being handled
            psutil.Process(server.pid).terminate()
            wait_until(lambda: is_refusing_connections(address))
            connection.sendall(b"{}")
            assert response.read().split()[1] == b"201"
    log = (tmp_path / "serve.log").read_text()
    assert f"cat {key_file}" in log
    assert key not in log
    assert not filter_running(descendants)


def test_the_service_recovers_when_its_temporary_directories_are_deleted(tmp_path):
    with run_server(tmp_path, "--workers", "0") as server, Client(server.url, retries=8) as client:
        cards = client.create_collection("cards", method="plain")
        cards.enrol(generate_image_file(1), label="a")
        children = list_children(server.pid)
        (api,) = (child for child in children if "cli.server.api_process" in child.cmdline())
        shutil.rmtree(api.environ()["PROMETHEUS_MULTIPROC_DIR"])
        assert cards.classify(generate_image_file(1)).label == "a"
        shutil.rmtree(Path((tmp_path / "data/redis.url").read_text().removeprefix("unix://")).parent)
        wait_until(lambda: not filter_running(children))
        assert cards.classify(generate_image_file(1)).label == "a"
        metrics = httpx.get(f"{server.url}/metrics", trust_env=False).text
        assert re.search(r'ume_verdicts_total{verdict="accepted"} [1-9]', metrics)


def test_data_that_redis_cannot_load_stops_the_api_that_started_beside_it(tmp_path):
    (directory := tmp_path / "data/appendonlydir").mkdir(parents=True)
    (directory / "appendonly.aof.manifest").write_text("damaged\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
    with (
        pytest.raises(RuntimeError, match="Redis stopped while starting"),
        run_server(tmp_path, "--port", str(address[1])),
    ):
        pass
    assert is_refusing_connections(address)


def test_a_busy_port_is_a_plain_message(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("cli.commands.serve.interrupt_on_signals", lambda: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--port", str(taken.getsockname()[1]), "--data-dir", str(tmp_path)]) == 1
    assert "Choose another with --port" in capsys.readouterr().err


def test_other_addresses_than_loopback_need_a_key(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("UME_API_KEYS", raising=False)
    monkeypatch.setattr("cli.commands.serve.run_stack", pytest.fail)
    assert main(["serve", "--host", "0.0.0.0", "--data-dir", str(tmp_path)]) == 1
    assert "needs an API key" in capsys.readouterr().err
