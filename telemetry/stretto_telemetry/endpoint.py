"""The port for Prometheus, and for liveness probes."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from stretto_access.browsers import check_host
from stretto_access.errors import Denial
from stretto_access.guard import Guard
from stretto_telemetry.settings import Endpoint

logger = logging.getLogger(__name__)

_NO_CREDENTIAL = "Send a credential of STRETTO_METRICS_TOKEN_FILE, as `Authorization: Bearer`.\n"

_http_logger = logging.getLogger(f"{__name__}.http")
# The error for a malformed request quotes it, token and all.
_http_logger.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)


@asynccontextmanager
async def serve_metrics(endpoint: Endpoint, registry: CollectorRegistry) -> AsyncIterator[None]:
    # Metrics name every tenant and its task types, so a user's token does not open them.
    guard, listening = Guard(endpoint.token_file, peers=True), endpoint.listening
    # Two collections at once would each get a part of the other's series.
    collecting = asyncio.Lock()

    async def handle(request: web.BaseRequest) -> web.Response:
        if (request.method, request.path) == ("GET", "/health"):
            # For liveness probes: a restart would not bring a backend back.
            return web.Response(text="The process is alive.\n")
        try:
            check_host(guard, request.headers)
            guard.admit((name.lower(), value) for name, value in request.headers.items())
        except Denial as denial:
            text = f"{denial}\n" if denial.http_status != 401 else _NO_CREDENTIAL
            return web.Response(status=denial.http_status, text=text, headers=denial.http_headers())
        if (request.method, request.path) != ("GET", "/metrics"):
            return web.Response(status=404, text="This port serves only /metrics and /health.\n")
        async with collecting:
            body = await asyncio.to_thread(generate_latest, registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    runner = web.ServerRunner(web.Server(handle, access_log=None, logger=_http_logger))
    tls = listening.tls.context() if listening.tls else None
    with listening.bind_http(endpoint.port, has_tokens=guard.has_tokens) as listener:
        await runner.setup()
        watching_tokens = asyncio.create_task(guard.run())
        try:
            await web.SockSite(runner, listener, ssl_context=tls).start()
            logger.info("Metrics are at %s/metrics", listening.address(listener.getsockname()[1]))
            yield
        finally:
            watching_tokens.cancel()
            await runner.cleanup()
