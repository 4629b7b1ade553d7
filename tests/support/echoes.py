"""A server that shows what reached it, and uses the parts of gRPC and HTTP that ours do not."""

import asyncio
from contextlib import asynccontextmanager

import grpc
from aiohttp import web
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

# The router passes the methods that it knows to be unary on a path of their own.
UNARY, STREAM = "/stretto.v1.WorkflowService/GetWorkflow", "/test.Echo/Stream"
START = "/stretto.v1.WorkflowService/StartWorkflow"
HEADERS, TRAILERS = (("x-head", "first"),), (("x-tail-bin", b"\x00\xff"),)
FLOOD_MESSAGES, FLOOD_BYTES = 400, 256 * 1024


class Echo(grpc.GenericRpcHandler):
    """Sends each message back, unless it is one of a few words."""

    def __init__(self):
        self.checks = health.aio.HealthServicer()
        self.calls, self.deadlines = [], []
        self.flooded = 0
        self.waiting, self.abandoned, self.release = (asyncio.Event() for _ in range(3))

    async def set_serving(self, serving):
        statuses = health_pb2.HealthCheckResponse
        await self.checks.set("", statuses.SERVING if serving else statuses.NOT_SERVING)

    def service(self, details):
        return grpc.stream_stream_rpc_method_handler(self._converse)

    async def _converse(self, _, context):
        self.calls.append(list(context.invocation_metadata()))
        self.deadlines.append(context.time_remaining())
        await context.send_initial_metadata(HEADERS)
        while (message := await context.read()) is not grpc.aio.EOF:
            if message.startswith(b"fail "):
                await context.abort(grpc.StatusCode[message[5:].decode()], "naïve 100%", TRAILERS)
            if message == b"wait":
                await self._wait()
            for _ in range(FLOOD_MESSAGES if message == b"flood" else 0):
                await context.write(bytes(FLOOD_BYTES))
                self.flooded += 1
            await context.write(message)
        context.set_trailing_metadata(TRAILERS)

    async def _wait(self):
        self.waiting.set()
        try:
            await self.release.wait()
        except asyncio.CancelledError:
            self.abandoned.set()
            raise

    async def handle(self, request):
        self.calls.append([(name.lower(), value) for name, value in request.headers.items()])
        if request.path == "/wait":
            await self._wait()
        headers = [("x-asked", f"{request.method} {request.raw_path}"), ("location", "/elsewhere")]
        headers += [("set-cookie", "a=1"), ("set-cookie", "b=2")]
        response = web.StreamResponse(status=int(request.query.get("status", 200)), headers=headers)
        await response.prepare(request)
        async for chunk in request.content.iter_any():
            await response.write(chunk)
        if request.path == "/half":
            await self._wait()
            request.transport.abort()
        return response


@asynccontextmanager
async def echoing():
    echo, server = Echo(), grpc.aio.server(options=[("grpc.max_receive_message_length", -1)])
    health_pb2_grpc.add_HealthServicer_to_server(echo.checks, server)
    server.add_generic_rpc_handlers([echo])
    echo.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    await server.start()
    http = web.Server(echo.handle, handler_cancellation=True, auto_decompress=False)
    runner = web.ServerRunner(http, shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    echo.http_address = f"127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield echo
    finally:
        await server.stop(0)
        await runner.cleanup()
