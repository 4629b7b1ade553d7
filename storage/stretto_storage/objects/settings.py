"""The [s3] table. Reading it imports no driver."""

from typing import Annotated

from msgspec import Meta, Struct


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

    def __repr__(self) -> str:
        return f"S3Settings(bucket={self.bucket!r}, prefix={self.prefix!r})"
