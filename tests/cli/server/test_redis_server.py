import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import redis

from cli.errors import CommandError
from cli.server import disk_space
from cli.server.redis_server import find_redis_binary, run_private_redis
from tests.support.api import PLAIN, CollectionClient, generate_image_file, parse_problem, run_api

LAUNCHER_SCRIPT = """
import pathlib, sys, time
from cli.server.redis_server import run_private_redis
with run_private_redis(pathlib.Path(sys.argv[1])) as server:
    print(server.url, flush=True)
    time.sleep(60)
"""


def execute_command(url, *arguments):
    with redis.Redis.from_url(url) as client:
        return client.execute_command(*arguments)


def test_it_is_private_and_durable_in_any_directory(tmp_path):
    directory = tmp_path / "a directory with spaces, 'quotes' and é" / ("long" * 40)
    with run_private_redis(directory) as server:
        with redis.Redis.from_url(server.url, decode_responses=True) as client:
            settings = client.config_get("*")
        assert settings["port"] == "0"
        assert (settings["appendfsync"], settings["maxmemory-policy"]) == ("always", "noeviction")
        assert directory.stat().st_mode & 0o077 == 0
        execute_command(server.url, "SET", "kept", "yes")
        server.restart()
        server.wait_until_ready()
        assert execute_command(server.url, "GET", "kept") == b"yes"
    assert not server.is_running


def test_a_directory_serves_one_launcher(tmp_path):
    with run_private_redis(tmp_path) as first:
        with pytest.raises(CommandError, match="in use by another"), run_private_redis(tmp_path):
            pass
        assert execute_command(first.url, "PING")


@pytest.mark.parametrize("watchdog_too", [False, True])
def test_a_killed_launcher_does_not_block_the_next_start(tmp_path, watchdog_too):
    with subprocess.Popen(
        [sys.executable, "-c", LAUNCHER_SCRIPT, tmp_path], stdout=subprocess.PIPE, text=True
    ) as launcher:
        execute_command(launcher.stdout.readline().strip(), "SET", "kept", "yes")
        children = psutil.Process(launcher.pid).children()
        if watchdog_too:
            os.kill(os.getpgid(children[0].pid), signal.SIGKILL)
        launcher.kill()
    with run_private_redis(tmp_path) as server:
        assert execute_command(server.url, "GET", "kept") == b"yes"


def test_damaged_data_stops_the_start_and_quotes_the_log(tmp_path):
    with run_private_redis(tmp_path) as server:
        execute_command(server.url, "SET", "a", "b")
    next(tmp_path.glob("appendonlydir/*.incr.aof")).write_text("damage\n")
    with pytest.raises(CommandError, match=r"(?s)redis\.log.*Bad file format"), run_private_redis(tmp_path):
        pass


@pytest.mark.parametrize(
    "unfinished_write", [b"", b"*1\r\n$5\r\nMULTI\r\n*3\r\n$3\r\nSET\r\n$1\r\na\r\n$9\r\nlo"]
)
def test_a_zero_filled_aof_tail_is_moved_to_a_backup(dedicated_redis, tmp_path, unfinished_write):
    execute_command(dedicated_redis.url, "SET", "a", b"kept\0\0")
    dedicated_redis.kill()
    tail = unfinished_write + bytes(100_000)
    with next(tmp_path.glob("redis/appendonlydir/*.incr.aof")).open("ab") as file:
        file.write(tail)
    (interrupted_rewrite := tmp_path / "redis/temp-rewriteaof-1.aof").touch()
    dedicated_redis.start()
    dedicated_redis.wait_until_ready()
    assert execute_command(dedicated_redis.url, "GET", "a") == b"kept\0\0"
    assert [backup.read_bytes() for backup in tmp_path.glob("redis/*.tail-*")] == [tail]
    assert not interrupted_rewrite.exists()


def test_writes_stop_before_the_disk_is_full_and_resume_with_free_space(dedicated_redis, monkeypatch):
    def set_free_bytes(free_bytes):
        monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free_bytes))
        dedicated_redis.monitor()

    with run_api(dedicated_redis.url) as api:
        cards = CollectionClient(api, "cards").create(**PLAIN)
        kept, deleted = cards.enrol("a", 1), cards.enrol("b", 2)
        set_free_bytes(disk_space.RESERVED_BYTES)
        response = cards.send("POST", "/examples?label=c", content=generate_image_file(3))
        assert parse_problem(response) == (503, "storage_full")
        cards.request_json("DELETE", f"/examples/{deleted['id']}")
        set_free_bytes(0)
        dedicated_redis.restart()
        dedicated_redis.wait_until_ready()
        assert cards.send("DELETE", f"/examples/{kept['id']}").status_code == 503
        assert (cards.classify(1)["label"], cards.get_counts()) == ("a", {"a": 1})
        set_free_bytes(2 * disk_space.RESERVED_BYTES)
        assert cards.enrol("c", 3)["label"] == "c"
        assert api.app.state.resources.store.health.get_durability_warnings() == []


def test_an_old_redis_on_path_is_named_and_replaced(tmp_path, monkeypatch, capsys):
    (tmp_path / "redis-server").write_text("#!/bin/sh\necho Redis server v=6.2.14 sha=00000000:0\n")
    (tmp_path / "redis-server").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("cli.server.conda_forge.ensure_installed", lambda *_: Path("installed"))
    assert find_redis_binary() == Path("installed")
    assert "6.2.14" in capsys.readouterr().err
