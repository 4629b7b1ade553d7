"""The whole engine in one process, on SQLite and in-process queues."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

from stretto_cli.engine import alongside
from stretto_control_plane.plane import ControlPlane
from stretto_control_plane.repair import Repair
from stretto_control_plane.rpc.server import serve_grpc
from stretto_control_plane.web import serve_http
from stretto_evaluator.blueprints import BlueprintCache
from stretto_evaluator.desk import Desk
from stretto_evaluator.loop import Evaluator
from stretto_serving.listening import LOOPBACK
from stretto_storage.memory import MemoryBus, MemorySignalQueue, MemoryTaskQueues
from stretto_storage.ports import Backends
from stretto_storage.sqlite import SqliteCatalog, SqliteRunStore, open_database

_DRAIN_SECONDS = 0.2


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
async def serve_engine(
    backends: Backends, grpc_port: int, http_port: int | None = None
) -> AsyncIterator[tuple[str, str]]:
    """Gives the gRPC and HTTP addresses."""
    blueprints = BlueprintCache(backends.catalog)
    plane = ControlPlane(backends, blueprints, Desk(backends, blueprints), Repair(backends))
    async with (
        alongside(Evaluator(backends, blueprints).run()),
        alongside(plane.run()),
        serve_grpc(plane, grpc_port, _DRAIN_SECONDS) as grpc,
        nullcontext() if http_port is None else serve_http(plane, http_port) as http,
    ):
        yield f"{LOOPBACK}:{grpc}", f"{LOOPBACK}:{http}" if http else ""
