"""The gRPC server, with health and reflection."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from stretto_control_plane.listening import LOOPBACK, port_taken
from stretto_control_plane.plane import ControlPlane
from stretto_control_plane.rpc.definitions import DefinitionService
from stretto_control_plane.rpc.tasks import TaskService
from stretto_control_plane.rpc.workflows import WorkflowService
from stretto_model.limits import MAX_MESSAGE_BYTES
from stretto_proto.v1 import definitions_pb2_grpc, tasks_pb2_grpc, workflows_pb2_grpc

_SERVICES = [f"stretto.v1.{name}Service" for name in ("Definition", "Workflow", "Task")]
_OPTIONS = [
    # By default a second server would share the port, and get half of the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Pings find workers whose machine has vanished.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ("grpc.keepalive_permit_without_calls", 1),
    # gRPC cancels calls once 1,000 wait to be accepted, which one burst of starts reaches.
    ("grpc.server.max_pending_requests", 50_000),
    ("grpc.server.max_pending_requests_hard_limit", 50_000),
]


@asynccontextmanager
async def serve_grpc(plane: ControlPlane, port: int) -> AsyncIterator[int]:
    """Gives the port, which the system picks if `port` is 0."""
    server = grpc.aio.server(options=_OPTIONS)
    definitions_pb2_grpc.add_DefinitionServiceServicer_to_server(DefinitionService(plane), server)
    workflows_pb2_grpc.add_WorkflowServiceServicer_to_server(WorkflowService(plane), server)
    tasks_pb2_grpc.add_TaskServiceServicer_to_server(TaskService(plane), server)
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection(
        [*_SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    try:
        port = server.add_insecure_port(f"{LOOPBACK}:{port}")
    except RuntimeError as error:
        raise port_taken("gRPC", port) from error
    for service in _SERVICES:
        await checks.set(service, health_pb2.HealthCheckResponse.SERVING)
    await server.start()
    try:
        yield port
    finally:
        await checks.enter_graceful_shutdown()
        # Streams and waits never end by themselves, and every call is safe to repeat.
        await server.stop(0.2)
