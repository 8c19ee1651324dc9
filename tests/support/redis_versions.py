"""The oldest Redis that docs/operations.md allows, and the newest."""

from cli.server import conda_forge

REDIS_VERSIONS = {"oldest": "==7.0.0", "newest": ">=8"}


def install_redis(name):
    """Return the server binary of `REDIS_VERSIONS[name]`, installing it on first use."""
    return conda_forge.ensure_installed("redis-server", REDIS_VERSIONS[name], directory_name=f"redis-{name}")
