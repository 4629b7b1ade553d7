"""Opens the store, and keeps an eye on it."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, NoReturn

from stretto_model.errors import Unavailable
from stretto_storage.cassandra import schema
from stretto_storage.cassandra.catalog import CassandraCatalog
from stretto_storage.cassandra.connection import CassandraSettings, Connection, connect
from stretto_storage.cassandra.cql_cells import CqlCells
from stretto_storage.cassandra.runs import CassandraRunStore
from stretto_storage.cassandra.watermarks import CassandraWatermarks

logger = logging.getLogger(__name__)

_PROBE_SECONDS = 0.5
_PROBED_PARTITIONS = 6
_STAGGER_SECONDS = 0.05


class CassandraStore:
    def __init__(
        self,
        connection: Connection,
        cells: CqlCells,
        catalog: CassandraCatalog,
        watermarks: CassandraWatermarks | None,
    ) -> None:
        self._connection = connection
        self.catalog = catalog
        self.watermarks = watermarks
        self.runs = CassandraRunStore(cells, horizon=watermarks.horizon if watermarks else None)

    def problem(self) -> str:
        return self._connection.problem


@asynccontextmanager
async def open_cassandra(
    settings: CassandraSettings, *, with_watermarks: bool = False
) -> AsyncIterator[CassandraStore]:
    async with connect(settings) as connection:
        await schema.require_current(connection)
        await _warn_if_not_durable(connection)
        cells = await CqlCells.prepare(connection)
        catalog = await CassandraCatalog.prepare(connection, cells)
        marks = await CassandraWatermarks.prepare(connection, cells) if with_watermarks else None
        probe = await connection.prepare(f'SELECT k FROM "{settings.keyspace}".headers WHERE p = ?')
        watching = asyncio.create_task(_watch(connection, probe))
        try:
            yield CassandraStore(connection, cells, catalog, marks)
        finally:
            watching.cancel()
            await asyncio.wait([watching])


async def migrate(settings: CassandraSettings) -> tuple[int, int]:
    """Creates the keyspace or brings it up to date. Gives its format before and after."""
    async with connect(settings) as connection:
        return await schema.migrate(connection)


async def _watch(connection: Connection, probe: Any) -> NoReturn:
    while True:
        await asyncio.sleep(_PROBE_SECONDS)
        problem = await _find_problem(connection, probe)
        if problem and not connection.problem:
            logger.warning("%s", problem)
        elif connection.problem and not problem:
            logger.info("Cassandra answers again")
        connection.problem = problem


async def _find_problem(connection: Connection, probe: Any) -> str:
    """Cassandra is down if several partitions all are. One node's loss is not that.

    The reads overlap, so silence shows after one timeout. A healthy Cassandra gets only the first.
    """

    async def read(position: int) -> str:
        await asyncio.sleep(position * _STAGGER_SECONDS)
        try:
            await connection.send([probe.bind((secrets.token_hex(4),))])
        except Unavailable as error:
            return str(error)
        return ""

    reads = [asyncio.create_task(read(position)) for position in range(_PROBED_PARTITIONS)]
    try:
        for answer in asyncio.as_completed(reads):
            if not (problem := await answer):
                break
        return problem
    finally:
        for each in reads:
            each.cancel()


async def _warn_if_not_durable(connection: Connection) -> None:
    # A user may lack the permission to look.
    with suppress(Unavailable):
        query = "SELECT value FROM system_views.settings WHERE name = 'commitlog_sync'"
        if await connection.send([query]) == [[("periodic",)]]:
            logger.warning(
                "Cassandra acknowledges writes before they are on disk, so a power failure can "
                "lose steps. Set commitlog_sync to batch or group in cassandra.yaml."
            )
