"""Objects on S3, or on a server that speaks it."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from stretto_model.errors import InvalidArgument
from stretto_storage.objects.base import StoredObjects

if TYPE_CHECKING:
    from obstore.store import ClientConfig, S3Config, S3Store


class S3Settings(Struct, frozen=True, forbid_unknown_fields=True):
    bucket: Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$")]
    # Clusters that share a bucket each need their own.
    prefix: Annotated[str, Meta(pattern=r"^[\w-]+(/[\w-]+)*$", max_length=200)] = "stretto"
    # Amazon's when absent.
    endpoint: Annotated[str, Meta(pattern=r"^https?://[^\s/]+/?$")] | None = None
    region: str = "us-east-1"
    access_key_id: str = ""
    secret_access_key: str = ""
    # In place of keys: the AWS_* variables, or the role of the pod or instance.
    ambient_credentials: bool = False
    ca_file: str | None = None
    timeout_seconds: Annotated[float, Meta(gt=0, le=3_600)] = 60.0

    def __post_init__(self) -> None:
        keys = [bool(self.access_key_id), bool(self.secret_access_key)]
        if keys != [not self.ambient_credentials] * 2:
            raise ValueError(
                "Give either access_key_id and secret_access_key, or ambient_credentials = true"
            )


class S3Objects(StoredObjects):
    def __init__(self, settings: S3Settings) -> None:
        self._settings = settings
        self.url = f"s3://{settings.bucket}/{settings.prefix}"
        self._client: ClientConfig = {
            "allow_http": (settings.endpoint or "").startswith("http:"),
            "connect_timeout": timedelta(seconds=min(settings.timeout_seconds, 3)),
            "timeout": timedelta(seconds=settings.timeout_seconds),
        }
        if settings.ca_file:
            try:
                self._client["root_certificate"] = Path(settings.ca_file).read_bytes()
            except OSError as error:
                raise InvalidArgument(f"s3.ca_file cannot be read: {error}") from error

    def _open(self) -> "S3Store":
        from obstore.store import S3Store

        settings = self._settings
        config: S3Config = {"region": settings.region}
        if settings.endpoint:
            config["endpoint"] = settings.endpoint
        if not settings.ambient_credentials:
            config["access_key_id"] = settings.access_key_id
            config["secret_access_key"] = settings.secret_access_key
        return S3Store(
            settings.bucket,
            prefix=settings.prefix,
            config=config,
            client_options=self._client,
            # Callers try again themselves, and let other work go first.
            retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
        )
