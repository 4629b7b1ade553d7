"""The HTTP face."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from stretto_control_plane.plane import ControlPlane
from stretto_serving.listening import LOOPBACK, port_taken


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        # The command decides how the whole process stops.
        yield


@asynccontextmanager
async def serve_http(plane: ControlPlane, port: int) -> AsyncIterator[int]:
    """Gives the port, which the system picks if `port` is 0."""

    async def health(_: Request) -> JSONResponse:
        problem, repair = plane.problem(), plane.repair
        counts = {"restored": repair.restored, "mended": repair.mended}
        body = {"healthy": not problem, "problem": problem, "repair": counts}
        return JSONResponse(body, 503 if problem else 200)

    app = Starlette(
        routes=[Route("/health", health)],
        # Another Host is a web page that has pointed its own name at this machine.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])],
    )
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise port_taken("HTTP", port) from error
    with listener:
        server = _Server(
            uvicorn.Config(app, log_config=None, log_level="warning", lifespan="off", ws="none")
        )
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = server.force_exit = True
            await serving
