import os
from pathlib import Path

from cli.server.jit_cache import configure_jit_cache


def test_an_upgrade_does_not_reuse_cached_kernels(tmp_path, monkeypatch):
    (tmp_path / "service").mkdir()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def get_cache_directory(source):
        monkeypatch.setenv("NUMBA_CACHE_DIR", "")
        (tmp_path / "service/loop.py").write_text(source)
        with configure_jit_cache(tmp_path):
            return os.environ["NUMBA_CACHE_DIR"]

    assert get_cache_directory("old") == get_cache_directory("old") != get_cache_directory("new")
    (tmp_path / "pyproject.toml").touch()
    assert get_cache_directory("a checkout") == ""


def test_a_read_only_cache_is_used_through_a_temporary_copy(tmp_path, monkeypatch):
    (tmp_path / "module").mkdir()
    (tmp_path / "module/kernel.nbc").write_text("compiled")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("cli.server.jit_cache._is_writable", lambda _: False)  # file modes do not bind root
    with configure_jit_cache():
        copy = Path(os.environ["NUMBA_CACHE_DIR"])
        assert copy != tmp_path
        assert (copy / "module/kernel.nbc").read_text() == "compiled"
    assert not copy.exists()
