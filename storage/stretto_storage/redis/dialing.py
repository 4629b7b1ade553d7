"""Opens connections, and tells a server that refuses us from one that is away."""

import asyncio
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct
from redis.asyncio import Connection, SSLConnection
from redis.exceptions import AuthenticationError, NoPermissionError, RedisError, ResponseError

from stretto_model.errors import StoreRefused, Unavailable
from stretto_storage.redis.pipe import Pipe
from stretto_storage.redis.settings import RedisSettings
from stretto_storage.settings import split_address

_BROKEN_OFF = (ssl.SSLEOFError, ssl.SSLSyscallError, ssl.SSLZeroReturnError)


class Server(Struct, frozen=True):
    settings: RedisSettings
    address: str
    is_sentinel: bool = False

    def __str__(self) -> str:
        return f"{'The Sentinel' if self.is_sentinel else 'Redis'} at {self.address}"

    async def dial(self, hear: Callable[[bytes, bytes], None] | None = None) -> Pipe:
        settings = self.settings
        host, port = split_address(self.address)
        connection = (SSLConnection if settings.tls else Connection)(
            host=host,
            port=port,
            db=0 if self.is_sentinel else settings.database,
            username=settings.sentinel_username if self.is_sentinel else settings.username,
            password=settings.sentinel_password if self.is_sentinel else settings.password,
            # In this version a subscription's messages arrive like replies.
            protocol=2,
            driver_info=None,
            socket_timeout=None,
            socket_connect_timeout=None,
        )
        if settings.tls and isinstance(connection, SSLConnection):
            # The driver's own context would trust the system's authorities beside `ca_file`.
            connection.ssl_context.context = await asyncio.to_thread(settings.tls.context)
        try:
            async with asyncio.timeout(settings.timeout_seconds):
                await connection.connect()  # type: ignore[no-untyped-call]
        except (RedisError, OSError) as error:
            cause = str(error) or f"No answer within {settings.timeout_seconds:g} s."
            # A server that does not know AUTH repeats its arguments.
            cause = cause.partition(", with args")[0]
            raise Unavailable(f"{self} is unavailable: {cause}") from error
        return Pipe(connection, str(self), settings.timeout_seconds, hear)

    @contextmanager
    def naming_refusals(self) -> Iterator[None]:
        """Raises `StoreRefused` in place of a failure that waiting will not mend."""
        try:
            yield
        except Unavailable as error:
            cause = error.__cause__
            while cause:
                if reason := self._refusal(cause):
                    raise StoreRefused(f"{self} {reason}") from cause
                cause = cause.__cause__
            raise

    def _refusal(self, cause: BaseException) -> str:
        settings, whose = self.settings, "sentinel_" if self.is_sentinel else ""
        if isinstance(cause, AuthenticationError):
            return f"refused the credentials. Check {whose}username and {whose}password."
        if isinstance(cause, NoPermissionError):
            rules = f"~{settings.prefix}:* &{settings.prefix}:* +@all -@dangerous +info"
            rules = "+sentinel|master +sentinel|get-master-addr-by-name" if whose else rules
            return f"denied a command ({cause}). Give the user these ACL rules: {rules}"
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, _BROKEN_OFF):
            return f"cannot be reached over TLS ({cause}). Check its certificate and the tls files."
        if isinstance(cause, ResponseError) and (
            "DB index" in str(cause) or "SELECT" in str(cause)
        ):
            return f"has no database {settings.database} ({cause}). Set database to 0."
        return ""
