"""Each way to install, outside the checkout, up to a first recognition."""

import re
import shutil
import subprocess

import httpx
import pytest

from tests.deployment.support import (
    ROOT,
    UV,
    commit_directory,
    install_package,
    run_process,
    wait_for_ready_url,
)

pytestmark = pytest.mark.install


@pytest.fixture
def clone(tmp_path):
    """A repository of the files that git tracks, as they are now."""
    directory = tmp_path / "a clone"
    for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, directory / name)
    commit_directory(directory)
    return directory


def write_failing_program(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("#!/bin/sh\nexit 1\n")
    path.chmod(0o755)


def check_demo_and_console(ume, url, directory):
    output = subprocess.check_output([ume, "demo", "--url", url], cwd=directory, text=True)
    assert re.search(r"noisy\.png +card-", output)
    assert re.search(r"stranger\.png .*unknown", output)
    for path in (
        "/",
        "/docs",
        "/console/views/job.js",
        "/console/styles/base.css",
        "/console/swagger-ui.css",
    ):
        assert httpx.get(url + path, trust_env=False).status_code == 200
    report = directory / "report.html"
    subprocess.check_call([ume, "compare", "demo", "--url", url, "--report", report], timeout=300)
    assert "<table" in report.read_text()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_serves_beside_a_project_of_its_own(source, clone, tmp_path, tmp_path_factory):
    if source == "wheel":
        subprocess.check_call([*UV, "build", "--out-dir", tmp_path, clone])  # by way of the source archive
    requirement = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{clone.as_uri()}"
    venv, environment = install_package(requirement, tmp_path_factory)
    project = tmp_path / "project"
    for name in ("api", "service"):
        (project / name).mkdir(parents=True)
        (project / name / "__init__.py").write_text("raise RuntimeError('the project, not the service')")
    command = [venv / "bin/ume", "serve", "--port", "0", "--data-dir", "data"]
    with run_process(command, project, environment) as (process, log):
        check_demo_and_console(venv / "bin/ume", wait_for_ready_url(process, log), project)


def test_the_serve_script_sets_up_a_fresh_clone_and_compiles_every_kernel(clone, tmp_path):
    command = ["scripts/serve", "--port", "0", "--data-dir", tmp_path / "data"]
    for name in ("python", "pip"):  # an environment of another Python version
        write_failing_program(clone / ".venv/bin" / name)
    with run_process(command, clone, {}) as (process, log):
        url = wait_for_ready_url(process, log)
        compiled = set(clone.glob("service/**/*.nbc"))
        check_demo_and_console(clone / ".venv/bin/ume", url, clone)
        assert compiled
        assert set(clone.glob("service/**/*.nbc")) == compiled
    with run_process(command, clone, {}) as (process, log):
        wait_for_ready_url(process, log)
        assert not re.search("Installing|Compiling", log.read_text())
