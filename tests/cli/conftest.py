from typing import NamedTuple

import pytest

from cli.main import main


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def ume(served, capsys, monkeypatch, tmp_path):
    """Run a command in a new directory, against the served stack."""
    monkeypatch.setenv("UME_URL", served)
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return CommandResult(main(arguments), *capsys.readouterr())

    return run
