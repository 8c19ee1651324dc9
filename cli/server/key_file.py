"""An API key that is kept in a file, for deployments that must start with one command."""

import contextlib
import os
import secrets
import shlex
import socket
import sys
import tempfile
from pathlib import Path

from cli.errors import CommandError
from service.settings import MIN_KEY_LENGTH


def load_or_create_key(path: Path) -> str:
    """Return the key in `path`, creating it if absent. Prints how to read the key, never the key."""
    if not path.exists():
        _create_key_file(path)
    key = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    # The settings split keys at commas and spaces, which would make a key of each word of a comment.
    if len(key) < MIN_KEY_LENGTH or not all(
        "!" <= character <= "~" and character != "," for character in key
    ):
        raise CommandError(
            f"{path} must hold one key of {MIN_KEY_LENGTH} or more ASCII characters, as UTF-8, "
            "without spaces or commas. Delete the file to generate a new key."
        )
    command = f"cat {shlex.quote(str(path.absolute()))}"
    if Path("/.dockerenv").exists():
        command = f"docker exec {socket.gethostname()} {command}"
    print(f"Requests need the API key. Read it with: {command}", file=sys.stderr)
    return key


def _create_key_file(path: Path) -> None:
    """Publish a finished 0600 file by a link, so that replicas which start together agree on one key."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        tempfile.NamedTemporaryFile("w", dir=path.parent) as temporary_file,
        contextlib.suppress(FileExistsError),
    ):
        print(secrets.token_urlsafe(32), file=temporary_file, flush=True)
        os.fsync(temporary_file.fileno())
        path.hardlink_to(temporary_file.name)
