"""The commands and the code of the README and the guides, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Blocks that install or start the service: tests/deployment runs those.
SET_UP = ("scripts/", "docker ", "uv tool install", "pip install")


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def run(served, tmp_path_factory):
    directory = tmp_path_factory.mktemp("reader")
    (directory / ".venv").symlink_to(sys.prefix)
    (directory / ".curlrc").write_text('fail-with-body\nnoproxy = "*"\n')
    environment = os.environ | {"UME_URL": served, "CURL_HOME": str(directory)}

    def run(interpreter, script):
        script = script.replace("http://127.0.0.1:8000", served)
        return subprocess.check_output([*interpreter, script], cwd=directory, env=environment, text=True)

    return run


@pytest.fixture(scope="module")
def readme_output(run):
    return run(["bash", "-ec"], build_shell_script("README.md"))


def build_shell_script(page):
    return "".join(block for block in find_code_blocks(page, "sh") if not block.startswith(SET_UP))


def test_the_readme_reaches_a_recognition(readme_output):
    verdicts = re.findall(r"queries/(\S+) +(\S+)", readme_output)
    assert verdicts[:3] == [
        ("sheared.png", "card-goivbe"),
        ("noisy.png", "card-goivbe"),
        ("stranger.png", "-"),
    ]
    assert len({label for name, label in verdicts if name == "scene.jpg"}) == 4


def test_the_quickstart_runs(run):
    output = run(["bash", "-ec"], build_shell_script("docs/quickstart.md"))
    assert '{"label":"first-card",' in output
    assert '"reason":"unknown"' in output


@pytest.mark.usefixtures("readme_output")
def test_the_clients_guide_runs(run):
    output = run([sys.executable, "-c"], "".join(find_code_blocks("docs/client.md", "python")))
    assert output.startswith("ace")
    assert "00731 []\n['jack']\n['ace', None]\n" in output


@pytest.mark.usefixtures("readme_output")
def test_the_scanner_guide_runs(run):
    script = build_shell_script("docs/scanner.md").replace("ume demo\n", "")  # the README has run it
    output = run(["bash", "-ec"], script)
    assert "Enrolled 3 new examples of 3 classes" in output
    assert re.search(r"goivbe/view-1.jpg +goivbe .* 00731\n", output)
    assert re.search(r"robrifen/view-1.jpg +- .* unknown", output)
    assert re.search(r"enrolled objects, 9 of 9 .*unenrolled objects, 0 of 3 ", " ".join(output.split()))
    [program] = find_code_blocks("docs/scanner.md", "python")
    assert run([sys.executable, "-c"], program).startswith("SKU 00732\nNot recognised.")


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", (ROOT / page).read_text())
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []
