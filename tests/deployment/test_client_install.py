"""`ume-client` alone, from each kind of source and on each supported Python."""

import shutil
import subprocess
import sys
import tomllib

import pytest

from cli.server import conda_forge
from service.samples.augmentation import encode_image
from service.samples.objects import generate_tile
from tests.deployment.support import ROOT, UV, commit_directory

SCRIPT = """
import asyncio, importlib, importlib.metadata, importlib.util, pkgutil, sys
import ume_client

for module in pkgutil.walk_packages(ume_client.__path__, "ume_client."):
    importlib.import_module(module.name)
assert not any(map(importlib.util.find_spec, ["numpy", "PIL", "service"]))
assert "ume_client/py.typed" in map(str, importlib.metadata.files("ume-client"))
url, name = sys.argv[1:]

with ume_client.Client(url) as client:
    client.create_collection(name, method="plain").enrol("tile.png")

async def classify():
    async with ume_client.AsyncClient(url) as client:
        return await client.collection(name).classify("tile.png")

print("%d.%d" % sys.version_info[:2], asyncio.run(classify()).label)
"""


def find_python(version):
    if version == "{}.{}".format(*sys.version_info):
        return sys.executable
    found = subprocess.run([*UV, "python", "find", "--no-project", version], capture_output=True, text=True)
    return found.stdout.strip() or conda_forge.ensure_installed(
        "python", f"{version}.* *_cp{version.replace('.', '')}", directory_name=f"python-{version}"
    )


@pytest.mark.install
@pytest.mark.parametrize(("source", "version"), [("path", "3.15"), ("git", "3.15"), ("sdist", "3.14")])
def test_the_client_installs_alone_and_recognises(source, version, served, collection, tmp_path):
    repository = tmp_path / "a clone"
    requirement = shutil.copytree(
        ROOT / "ume_client", repository / "ume_client", ignore=shutil.ignore_patterns("__pycache__")
    )
    if source == "git":
        commit_directory(repository)
        requirement = f"git+{repository.as_uri()}#subdirectory=ume_client"
    elif source == "sdist":
        subprocess.check_call([*UV, "build", "--sdist", "--out-dir", tmp_path, requirement])
        [requirement] = tmp_path.glob("*.tar.gz")
    python = tmp_path / "venv/bin/python"
    subprocess.check_call([*UV, "venv", "--no-project", "--python", find_python(version), tmp_path / "venv"])
    subprocess.check_call([*UV, "pip", "install", "--python", python, requirement])

    (tmp_path / "tile.png").write_bytes(encode_image(generate_tile(1)))
    command = [python, "-W", "error", "-c", SCRIPT, served, collection]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == f"{version} tile\n"


def test_both_distributions_have_one_version():
    service, client = (
        tomllib.loads((directory / "pyproject.toml").read_text())["project"]
        for directory in (ROOT, ROOT / "ume_client")
    )
    assert client["version"] == service["version"]
