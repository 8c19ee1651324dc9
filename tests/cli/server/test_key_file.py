from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.errors import CommandError
from cli.server.key_file import load_or_create_key


def test_replicas_that_start_together_agree(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(load_or_create_key, [tmp_path / "api.key"] * 8))
    assert len(keys) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["api.key"]
    assert load_or_create_key(tmp_path / "other.key") not in keys


@pytest.mark.parametrize("saved", [b"a-key-of-my-own-making", b"\xef\xbb\xbfa-key-of-my-own-making \r\n"])
def test_a_key_saved_by_an_editor_is_read(tmp_path, saved):
    (tmp_path / "key").write_bytes(saved)
    assert load_or_create_key(tmp_path / "key") == "a-key-of-my-own-making"


@pytest.mark.parametrize("saved", [b"\n", b" , ", "a-key-of-my-own-making".encode("utf-16")])
def test_a_file_without_a_key_never_opens_the_service(tmp_path, saved):
    (tmp_path / "key").write_bytes(saved)
    with pytest.raises(CommandError, match="must hold one key"):
        load_or_create_key(tmp_path / "key")
