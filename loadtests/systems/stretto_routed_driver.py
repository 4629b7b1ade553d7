"""Embedded Stretto behind `stretto router`. The driver and the worker call only the router."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from processes import LOOPBACK, Processes, unused_ports
from results import Workload
from systems import STRETTO
from systems.stretto_driver import served
from workloads import Driver

TABLE = """
router = {{ grpc_port = {grpc_port}, http_port = {http_port} }}
clusters.only.control_planes = [{{ grpc = "{grpc}", http = "{http}" }}]
namespaces.default.cluster = "only"
"""


@asynccontextmanager
async def started(processes: Processes, _workload: Workload) -> AsyncIterator[Driver]:
    grpc_port, http_port, server_grpc_port, server_http_port = unused_ports(4)
    processes.start(
        "server",
        *(STRETTO, "dev", "--data", processes.folder / "data"),
        *("--grpc-port", server_grpc_port, "--http-port", server_http_port),
    )
    await processes.wait_until_healthy(server_http_port, "/health")
    table = processes.folder / "router.toml"
    table.write_text(
        TABLE.format(
            grpc_port=grpc_port,
            http_port=http_port,
            grpc=f"{LOOPBACK}:{server_grpc_port}",
            http=f"{LOOPBACK}:{server_http_port}",
        )
    )
    processes.start("router", STRETTO, "router", "--config", table)
    async with served(processes, grpc_port, http_port) as driver:
        yield driver
