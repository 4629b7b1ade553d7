"""The whole engine in one process, on SQLite and in-process queues."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from stretto_control_plane.listening import LOOPBACK
from stretto_control_plane.plane import ControlPlane
from stretto_control_plane.rpc.server import serve_grpc
from stretto_evaluator.blueprints import BlueprintCache
from stretto_evaluator.loop import Evaluator
from stretto_evaluator.remaining import Inspector
from stretto_storage.memory import MemoryBus, MemorySignalQueue, MemoryTaskQueues
from stretto_storage.ports import Backends
from stretto_storage.sqlite import SqliteCatalog, SqliteRunStore, open_database


@asynccontextmanager
async def embedded_backends(folder: Path, grace_seconds: float) -> AsyncIterator[Backends]:
    async with open_database(folder) as database:
        yield Backends(
            SqliteCatalog(database),
            SqliteRunStore(database),
            MemorySignalQueue(),
            MemoryTaskQueues(round(grace_seconds * 1000)),
            MemoryBus(),
        )


@asynccontextmanager
async def serve_engine(backends: Backends, port: int) -> AsyncIterator[str]:
    """Gives the gRPC address. If the engine fails, the body is cancelled and the error raised."""
    blueprints = BlueprintCache(backends.catalog)
    plane = ControlPlane(backends, blueprints, Inspector(backends, blueprints))
    try:
        async with asyncio.TaskGroup() as group:
            jobs = [
                group.create_task(Evaluator(backends, blueprints).run()),
                group.create_task(plane.run()),
            ]
            async with serve_grpc(plane, port) as bound:
                yield f"{LOOPBACK}:{bound}"
            for job in jobs:
                job.cancel()
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from failures.exceptions[0].__cause__
