"""The driver behind asyncio: many statements to one wake-up, and its errors as ours."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, Any

from cassandra import AuthenticationFailed, ConsistencyLevel, DriverException
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile, NoHostAvailable
from cassandra.policies import (
    ConstantReconnectionPolicy,
    DCAwareRoundRobinPolicy,
    TokenAwarePolicy,
)
from cassandra.protocol import ErrorMessage
from cassandra.query import tuple_factory
from msgspec import Meta, Struct, structs

from stretto_model.errors import StoreRefused, Unavailable
from stretto_storage.cassandra.wire import Reactor
from stretto_storage.settings import Address, ClientTls, check_ports, split_address

logger = logging.getLogger(__name__)

Rows = list[tuple[Any, ...]]
DRIVER_ERRORS = (DriverException, NoHostAvailable, ErrorMessage)

_STATEMENTS_AT_ONCE = 256
_MOST_IN_FLIGHT = 16_384


class CassandraSettings(Struct, frozen=True, forbid_unknown_fields=True):
    # Any nodes of the local datacenter. The rest are found through them.
    addresses: Annotated[tuple[Address, ...], Meta(min_length=1)] = ("127.0.0.1:9042",)
    datacenter: str = "datacenter1"
    keyspace: Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_]{0,47}$")] = "stretto"
    # Replicas by datacenter, for `stretto migrate`. Three in the local one when absent.
    replication: dict[str, Annotated[int, Meta(ge=1)]] | None = None
    username: Annotated[str, Meta(min_length=1)] | None = None
    password: str | None = None
    tls: ClientTls | None = None
    timeout_seconds: Annotated[float, Meta(gt=0, le=600)] = 5.0

    def __post_init__(self) -> None:
        if (self.username is None) != (self.password is None):
            raise ValueError("Give both username and password, or neither")
        if self.replication is not None and self.datacenter not in self.replication:
            raise ValueError(f"replication must name the local datacenter, {self.datacenter!r}")
        if len({split_address(address)[1] for address in self.addresses}) > 1:
            raise ValueError("All addresses must have the same port")
        check_ports(*self.addresses)

    def __repr__(self) -> str:
        shown = structs.asdict(self) | {"password": self.password and "***"}
        return f"CassandraSettings({', '.join(f'{k}={v!r}' for k, v in shown.items())})"


class Connection:
    def __init__(self, session: Any, settings: CassandraSettings, reactor: Reactor) -> None:
        # Its calls that block belong in a thread.
        self.session = session
        self._reactor = reactor
        self.settings = settings
        # Why Cassandra cannot be used just now. Calls then fail at once, instead of piling up.
        self.problem = ""
        self._in_flight = 0

    async def prepare(self, query: str) -> Any:
        try:
            return await asyncio.to_thread(self.session.prepare, query)
        except DRIVER_ERRORS as error:
            raise unavailable(error) from error

    async def execute(self, statements: Sequence[Any]) -> list[Rows]:
        """Side by side, in no order."""
        results: list[Rows] = []
        for start in range(0, len(statements), _STATEMENTS_AT_ONCE):
            if self.problem:
                raise Unavailable(self.problem)
            if self._in_flight > _MOST_IN_FLIGHT:
                raise Unavailable("Cassandra is not keeping up. Try again shortly.")
            results += await self.send(statements[start : start + _STATEMENTS_AT_ONCE])
        return results

    async def send(self, statements: Sequence[Any]) -> list[Rows]:
        replies = _Replies(len(statements), self._reactor)
        self._in_flight += len(statements)
        try:
            for position, statement in enumerate(statements):
                self.session.execute_async(statement).add_callbacks(
                    replies.succeed, replies.fail, callback_args=(position,)
                )
            await replies.done
        except DRIVER_ERRORS as error:
            raise unavailable(error) from error
        finally:
            self._in_flight -= len(statements)
        if replies.error:
            raise unavailable(replies.error) from replies.error
        return replies.rows


class _Replies:
    """The driver reports a retry or a lost connection from a thread of its own."""

    def __init__(self, count: int, reactor: Reactor) -> None:
        self._reactor = reactor
        self._awaited = count
        self.done: asyncio.Future[None] = reactor.loop.create_future()
        self.rows: list[Rows] = [[]] * count
        self.error: Exception | None = None

    def succeed(self, rows: Rows | None, position: int) -> None:
        self.rows[position] = rows or []
        self._reactor.run(self._count)

    def fail(self, error: Exception) -> None:
        self.error = error
        self._reactor.run(self._count)

    def _count(self) -> None:
        self._awaited -= 1
        if not self._awaited and not self.done.done():
            self.done.set_result(None)


def unavailable(error: Exception) -> Unavailable:
    return Unavailable(f"Cassandra did not answer: {type(error).__name__}: {str(error)[:300]}")


@asynccontextmanager
async def connect(settings: CassandraSettings) -> AsyncIterator[Connection]:
    # It logs each failed connection with a traceback. Callers hear of those anyway.
    logging.getLogger("cassandra").setLevel(logging.CRITICAL)
    reactor = Reactor()
    cluster = await asyncio.to_thread(_cluster, settings, reactor)
    try:
        yield Connection(await asyncio.to_thread(_session, cluster, settings), settings, reactor)
    finally:
        await asyncio.to_thread(cluster.shutdown)


def _cluster(settings: CassandraSettings, reactor: Reactor) -> Any:
    profile = ExecutionProfile(
        TokenAwarePolicy(DCAwareRoundRobinPolicy(settings.datacenter)),
        consistency_level=ConsistencyLevel.LOCAL_QUORUM,
        serial_consistency_level=ConsistencyLevel.LOCAL_SERIAL,
        request_timeout=settings.timeout_seconds,
        row_factory=tuple_factory,
    )
    login = settings.username and PlainTextAuthProvider(settings.username, settings.password)
    try:
        return Cluster(
            [split_address(address)[0] for address in settings.addresses],
            split_address(settings.addresses[0])[1],
            execution_profiles={EXEC_PROFILE_DEFAULT: profile},
            auth_provider=login or None,
            ssl_context=settings.tls.context() if settings.tls else None,
            protocol_version=4,
            connection_class=reactor.connection_class,
            # By default the waits grow to ten minutes, and then it gives up.
            reconnection_policy=ConstantReconnectionPolicy(0.5, max_attempts=None),
            connect_timeout=settings.timeout_seconds,
            control_connection_timeout=settings.timeout_seconds,
            idle_heartbeat_interval=5,
            idle_heartbeat_timeout=2 * settings.timeout_seconds,
        )
    except DRIVER_ERRORS as error:
        raise unavailable(error) from error


def _session(cluster: Any, settings: CassandraSettings) -> Any:
    where = ", ".join(settings.addresses)
    try:
        session = cluster.connect()
    except NoHostAvailable as error:
        # If no node is in the datacenter, this is a list of hosts.
        causes = list(error.errors.values()) if isinstance(error.errors, dict) else []
        if any(isinstance(cause, AuthenticationFailed) for cause in causes):
            raise StoreRefused(
                f"Cassandra at {where} refused the login. "
                "Check cassandra.username and cassandra.password."
            ) from error
        # The driver keeps only the text of a TLS error.
        if untrusted := [cause for cause in causes if "CERTIFICATE_VERIFY_FAILED" in str(cause)]:
            raise StoreRefused(
                f"The certificate of Cassandra at {where} is not trusted: {untrusted[0]}. It must "
                "name the node's IP address and be signed by cassandra.tls.ca_file."
            ) from error
        datacenters = {host.datacenter for host in cluster.metadata.all_hosts()} - {None}
        if datacenters and settings.datacenter not in datacenters:
            raise StoreRefused(
                f"Cassandra has no datacenter {settings.datacenter!r}. "
                f"Set cassandra.datacenter to {' or '.join(sorted(datacenters))}."
            ) from error
        raise Unavailable(
            f"Cannot reach Cassandra at {where}: {causes[0] if causes else error}. "
            "Check that it runs, and cassandra.addresses and cassandra.tls."
        ) from error
    # Every query has a limit of its own.
    session.default_fetch_size = None
    return session
