"""The service's settings, read from `UME_*` environment variables and checked at start."""

import ipaddress
import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from service.imaging.limits import Limits

MEBIBYTE = 1 << 20
DEFAULT_PORT = 8000
MIN_KEY_LENGTH = 16
ORIGIN_PATTERN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9._:\[\]-]+")
MIN_REDIS_MAJOR_VERSION = 7
DEFAULT_REDIS_PORTS = {"cluster": 6379, "sentinel": 26379}


class SettingsError(Exception):
    """The configuration is invalid."""


class RedisLocation(NamedTuple):
    topology: str  # "single", "sentinel" or "cluster"
    node_url: str  # in redis-py's syntax; it has no host unless `topology` is "single"
    addresses: tuple[tuple[str, int], ...] = ()  # of the Sentinels, or of some cluster nodes
    service_name: str = ""  # Sentinel's name for the primary


def parse_redis_url(url: str) -> RedisLocation:
    """Raise `ValueError`, whose message may contain the password, if `url` is invalid."""
    if not (
        match := re.fullmatch(r"(rediss?)\+(cluster|sentinel)://([^/?#]*@)?([^/?#]+)([^?#]*)(\?[^#]*)?", url)
    ):
        parts = urlsplit(url)
        if parts.scheme not in ("redis", "rediss", "unix") or parts.port == 0:
            raise ValueError("invalid scheme or port")
        return RedisLocation("single", url)
    scheme, topology, credentials, hosts, path, query = match.groups("")
    nodes = [urlsplit(f"//{host}") for host in hosts.split(",")]
    path_pattern = r"/([^/]+)(/\d+)?/?" if topology == "sentinel" else r"(?:/0?)?()()"
    if not (path_match := re.fullmatch(path_pattern, path)) or any(
        not n.hostname or n.port == 0 for n in nodes
    ):
        raise ValueError("invalid host or path")
    service_name, database = path_match.groups("")
    addresses = tuple((str(node.hostname), node.port or DEFAULT_REDIS_PORTS[topology]) for node in nodes)
    return RedisLocation(
        topology, f"{scheme}://{credentials}{database}{query}", addresses, unquote(service_name)
    )


class WorkerSettings(BaseSettings):
    """The settings of every process. A worker reads only these, so the API's cannot stop it."""

    model_config = SettingsConfigDict(env_prefix="UME_", env_ignore_empty=True, frozen=True)

    redis_url: SecretStr | None = None
    redis_timeout: PositiveFloat = 2.0
    log_level: Annotated[Literal["info", "warning", "error"], BeforeValidator(str.lower)] = "info"

    @field_validator("redis_url")
    @classmethod
    def check_redis_url(cls, url: SecretStr | None) -> SecretStr | None:
        try:
            parse_redis_url(url.get_secret_value() if url else "redis://")
        except ValueError:
            raise ValueError(
                "write redis://[:PASSWORD@]HOST:PORT, rediss://…, unix://PATH, redis+cluster://HOST:PORT,… "
                "or redis+sentinel://HOST:PORT,…/NAME, percent-encoded"
            ) from None
        return url


class Settings(WorkerSettings):
    """The settings of the API and its launcher."""

    host: str = "127.0.0.1"
    port: int = Field(DEFAULT_PORT, ge=0, le=65535)
    processes: PositiveInt = 1
    threads: PositiveInt | None = None  # per process; by default, cores / processes
    queue: PositiveInt = 64  # requests admitted per process, running or waiting
    gallery_cache_bytes: PositiveInt | None = None  # per process; by default, half the memory / processes
    snapshot_directory: Path | None = None  # `ume serve` defaults it to one in its data directory
    shutdown_seconds: PositiveInt = 20
    scrub_seconds: PositiveInt = 60  # minimum interval between AOF rewrites after deletions

    api_keys: Annotated[list[SecretStr], NoDecode] = []
    classify_keys: Annotated[list[SecretStr], NoDecode] = []
    allowed_origins: Annotated[list[str], NoDecode] = []  # for CORS

    max_image_bytes: PositiveInt = Limits.max_image_bytes
    max_pixels: PositiveInt = Limits.max_pixels
    max_decoding_bytes: PositiveInt = Limits.max_decoding_bytes  # per process
    max_request_bytes: PositiveInt = 1024 * MEBIBYTE  # a batch or a zip
    max_archive_bytes: PositiveInt = 32_768 * MEBIBYTE  # an imported collection
    max_batch: PositiveInt = 1000
    max_zip_entries: PositiveInt = Limits.max_zip_entries
    max_unpacked_bytes: PositiveInt = Limits.max_unpacked_bytes
    max_label_length: PositiveInt = 256
    max_job_examples: PositiveInt = 50_000  # in a comparison
    max_job_hours: PositiveFloat = 6  # a study's estimated processor time
    max_active_jobs: PositiveInt = 32

    @cached_property
    def limits(self) -> Limits:
        return Limits(
            self.max_image_bytes,
            self.max_pixels,
            self.max_zip_entries,
            self.max_unpacked_bytes,
            self.max_decoding_bytes,
        )

    @field_validator("allowed_origins", mode="before")
    @classmethod
    def parse_origins(cls, value: str | list[str]) -> list[str]:
        items = value.replace(",", " ").split() if isinstance(value, str) else value
        origins = [item.lower().removesuffix("/") for item in items]
        if not all(map(ORIGIN_PATTERN.fullmatch, origins)):
            raise ValueError("write each origin as SCHEME://HOST[:PORT], without a path, or write *")
        return origins

    @field_validator("api_keys", "classify_keys", mode="before")
    @classmethod
    def split_keys(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("api_keys", "classify_keys")
    @classmethod
    def check_keys(cls, keys: list[SecretStr]) -> list[SecretStr]:
        if any(len(key) < MIN_KEY_LENGTH or not key.get_secret_value().isascii() for key in keys):
            raise ValueError(f"each key needs at least {MIN_KEY_LENGTH} ASCII characters")
        return keys

    @field_validator("port", mode="before")
    @classmethod
    def ignore_service_link(cls, value: object) -> object:
        """Kubernetes sets UME_PORT=tcp://… in every pod if a service is named `ume`."""
        return DEFAULT_PORT if isinstance(value, str) and value.startswith("tcp://") else value


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def read_environment[Schema: WorkerSettings](schema: type[Schema], **overrides: object) -> Schema:
    """Parse the environment. The error names each bad variable but never its value, which may be secret."""
    try:
        return schema(**overrides)  # type: ignore[arg-type]
    except ValidationError as error:
        messages = (f"UME_{str(detail['loc'][0]).upper()}: {detail['msg']}" for detail in error.errors())
        raise SettingsError("; ".join(messages)) from None


def load_settings(**overrides: object) -> Settings:
    """Return the API's settings, rejecting any that would leave it unauthenticated on a network."""
    settings = read_environment(Settings, **overrides)
    if not (settings.api_keys or is_loopback(settings.host)):
        raise SettingsError(f"Listening on {settings.host} needs an API key: set UME_API_KEYS.")
    if settings.classify_keys and not settings.api_keys:
        raise SettingsError("UME_CLASSIFY_KEYS needs a read-write key as well: set UME_API_KEYS.")
    return settings
