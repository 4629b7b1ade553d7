"""Measures how long calls wait before a gRPC server takes them up.

gRPC hands Python one call for every few turns of the event loop, so on a busy server they queue
where no handler can see them. A call to itself stands in that same queue.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from stretto_serving.scratch import scratch_folder

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.25


class Intake:
    def __init__(self) -> None:
        self._channel: grpc.aio.Channel | None = None
        self._probe: asyncio.Task[None] | None = None
        self._asked_at = self._answered_at = self._last_wait = 0.0

    @asynccontextmanager
    async def watching(self, server: grpc.aio.Server) -> AsyncIterator[None]:
        """Enter it before the server starts."""
        async with AsyncExitStack() as stack:
            try:
                # It has no TLS, so it lies in a folder that only the server's own user can enter.
                folder = stack.enter_context(scratch_folder())
                server.add_insecure_port(address := f"unix:{folder}/intake")
                self._channel = await stack.enter_async_context(grpc.aio.insecure_channel(address))
            except (OSError, RuntimeError) as error:
                logger.warning("Overload may go unnoticed. Set TMPDIR to a short path: %s", error)
            try:
                yield
            finally:
                self._channel = None
                if self._probe:
                    self._probe.cancel()

    def wait_seconds(self) -> float:
        """It measures only while it is being asked."""
        now = time.monotonic()
        if self._probe:
            return max(self._last_wait, now - self._asked_at)
        if self._channel and (age := now - self._answered_at) > _PAUSE_SECONDS:
            if age > 4 * _PAUSE_SECONDS:
                self._last_wait = 0
            self._asked_at = now
            self._probe = asyncio.create_task(self._measure(self._channel))
        return self._last_wait

    async def _measure(self, channel: grpc.aio.Channel) -> None:
        health: Any = health_pb2_grpc.HealthStub(channel)
        with suppress(grpc.RpcError):
            await health.Check(health_pb2.HealthCheckRequest())
        self._probe, self._answered_at = None, time.monotonic()
        self._last_wait = self._answered_at - self._asked_at
