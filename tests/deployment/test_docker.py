"""The image and the compose file, as far as they can be checked without an engine."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys

import httpx
import pytest

from cli.server import conda_forge
from cli.server.redis_server import find_redis_binary
from cli.server.supervisor import ChildProcess
from service.samples.augmentation import render_view
from service.samples.objects import generate_card
from tests.deployment.support import ROOT, install_package, run_process, wait_for_ready_url
from ume_client import Client, Unauthorized

DOCKERFILE = (ROOT / "Dockerfile").read_text()
COPIES = [arguments.split() for arguments in re.findall(r"^COPY (?!--from)(.+)$", DOCKERFILE, re.MULTILINE)]

HEALTH_CHECK = json.loads(re.search(r"HEALTHCHECK.*?CMD (\[.*?\])\n", DOCKERFILE, re.DOTALL)[1])


@pytest.fixture(scope="module")
def services():
    compose = shutil.which("docker-compose") or conda_forge.ensure_installed("docker-compose", ">=2")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("UME_")}
    command = [compose, "--env-file", os.devnull, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=inherited))["services"]


def test_what_the_image_copies_exists_and_is_in_the_build_context():
    copied = {source for *sources, _ in COPIES for source in sources}
    assert copied == set(re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / source).exists() for source in copied)


def test_the_health_check_follows_the_configured_port(served):
    environment = os.environ | {"UME_PORT": served.rpartition(":")[2]}
    assert subprocess.call([sys.executable, *HEALTH_CHECK[1:]], env=environment) == 0


def test_the_pins_name_no_host():
    assert "://" not in (ROOT / "constraints.txt").read_text()


@pytest.mark.install
def test_only_the_api_is_published_and_only_on_loopback(services):
    published = [
        (name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])
    ]
    assert published == [("api", "127.0.0.1")]
    assert "container_name" not in services["worker"]  # which would stop it from scaling


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


@pytest.mark.install
def test_the_images_files_run_the_compose_files_commands(services, tmp_path, tmp_path_factory, request, rng):
    for *sources, target in COPIES:
        (tmp_path / "src" / target).mkdir(parents=True, exist_ok=True)
        for source in (ROOT / name for name in sources):
            if source.is_dir():
                shutil.copytree(source, tmp_path / "src" / target, dirs_exist_ok=True)
            else:
                shutil.copy(source, tmp_path / "src" / target)
    venv, image = install_package(tmp_path / "src", tmp_path_factory)
    subprocess.check_call(["ume", "compile"], env=os.environ | image, cwd=tmp_path)
    redis_port, port = find_free_port(), find_free_port()

    def localise(text):
        """Map a container's addresses and volumes to local ones."""
        text = text.replace("8000", port).replace("redis:6379", f"127.0.0.1:{redis_port}")
        return text.replace("0.0.0.0", "127.0.0.1").replace("/data", str(tmp_path))

    def run_container(name):
        variables = {key: localise(value) for key, value in services[name]["environment"].items()}
        return run_process([*map(localise, services[name]["command"])], tmp_path, image | variables)

    options = [*services["redis"]["command"][1:], "--bind", "127.0.0.1", "--port", redis_port]
    request.addfinalizer(ChildProcess("Redis", [find_redis_binary(), *options], directory=tmp_path).kill)
    with run_container("api") as (api, log), run_container("worker"):
        url = wait_for_ready_url(api, log)
        subprocess.check_call(HEALTH_CHECK, env=os.environ | image | {"UME_PORT": port})

        key = subprocess.check_output(
            re.search(r"Read it with: .*(cat .*)", log.read_text())[1], shell=True, text=True
        )
        with Client(url) as anonymous, pytest.raises(Unauthorized):
            anonymous.create_collection("cards")
        with Client(url, api_key=key) as client:
            cards = client.create_collection("cards")
            cards.enrol(generate_card(0), label="ace")
            assert cards.classify(render_view(generate_card(0), rng).pixels).label == "ace"
            client.jobs.wait(
                client.jobs.start("refit", "cards", settings={"method": "plain"}).id, timeout=120
            )
        assert httpx.get(f"{url}/readyz", trust_env=False).json()["warnings"] == []  # Redis is durable
    assert "Compiling" not in log.read_text()
    assert not list(venv.glob("**/service/**/*.nbi"))  # so the installation may be read-only
