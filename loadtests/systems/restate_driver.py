"""One Restate node with its default durability, and one Python endpoint."""

import asyncio
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from itertools import count

import aiohttp

from noop import Json
from processes import LOOPBACK, Processes, unused_ports
from results import Workload
from systems import SYSTEMS
from workloads import Driver, RefusedError

APP = "systems.restate_worker:app"

SERVER_CONFIG = """\
# On two cores, one partition runs chain about twice as fast as the default 24.
default-num-partitions = 1

listen-mode = "tcp"
bind-ip = "{host}"
bind-address = "{host}:{node_port}"
advertised-host = "{host}"
ingress.bind-address = "{host}:{ingress_port}"
admin.bind-address = "{host}:{admin_port}"

admin.disable-web-ui = true
disable-prometheus = true
disable-telemetry = true

log-disable-ansi-codes = true
log-filter = "warn"
log-format = "compact"
"""

# With its defaults, Hypercorn drops connections under a fan-out and Restate has to retry.
HYPERCORN_CONFIG = """\
bind = "{host}:{port}"
worker_class = "uvloop"
workers = 0
backlog = 4096
h2_max_concurrent_streams = 2000
keep_alive_max_requests = 1_000_000_000
keep_alive_timeout = 600
"""


class RestateDriver:
    def __init__(self, http: aiohttp.ClientSession, ingress_port: int) -> None:
        self._http = http
        self._ingress_port = ingress_port
        self._workflow_ids = count()

    async def run_sequence(self, length: int, first_input: Json) -> Json:
        return await self._execute("sequence", {"length": length, "first_input": first_input})

    async def run_fan_out(self, inputs: list[Json]) -> Iterable[Json]:
        outputs: list[Json] = (await self._execute("fan_out", {"items": inputs}))["outputs"]
        return outputs

    async def _execute(self, workflow: str, request: Json) -> Json:
        path = f"/{workflow}/{next(self._workflow_ids)}/run"
        return await post(self._http, self._ingress_port, path, request)


async def post(http: aiohttp.ClientSession, port: int, path: str, body: Json) -> Json:
    async with http.post(f"http://{LOOPBACK}:{port}{path}", json=body) as response:
        if not response.ok:
            error = RefusedError if response.status == 413 else RuntimeError
            raise error(f"POST {path} answered {response.status}: {await response.text()}")
        answer: Json = await response.json()
        return answer


async def start_worker(processes: Processes, workload: Workload, port: int) -> None:
    # Granian is the faster, but under it a fan-out of a few thousand tasks never joins.
    if workload.has_width:
        config = processes.folder / "hypercorn.toml"
        config.write_text(HYPERCORN_CONFIG.format(host=LOOPBACK, port=port))
        processes.start("worker", sys.executable, "-m", "hypercorn", "--config", config, APP)
    else:
        processes.start(
            "worker",
            *(sys.executable, "-m", "granian", "--host", LOOPBACK, "--port", port),
            *("--interface", "asginl", "--http", 2, "--loop", "uvloop"),
            *("--log-level", "warning", APP),
        )
    _, connection = await processes.wait_until(
        "the worker to listen", lambda: asyncio.open_connection(LOOPBACK, port)
    )
    connection.close()


@asynccontextmanager
async def started(processes: Processes, workload: Workload) -> AsyncIterator[Driver]:
    node_port, ingress_port, admin_port, worker_port = unused_ports(4)
    config = processes.folder / "restate.toml"
    config.write_text(
        SERVER_CONFIG.format(
            host=LOOPBACK, node_port=node_port, ingress_port=ingress_port, admin_port=admin_port
        )
    )
    processes.start("server", SYSTEMS["restate"].server, "--no-logo", "--config-file", config)
    await start_worker(processes, workload, worker_port)
    await processes.wait_until_healthy(admin_port, "/health")
    await processes.wait_until_healthy(ingress_port, "/restate/health")

    # No limits of the client's own: the trial sets both the concurrency and the deadline.
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout()
    ) as http:
        deployment = {"uri": f"http://{LOOPBACK}:{worker_port}"}
        await processes.wait_until(
            "the worker's registration", lambda: post(http, admin_port, "/deployments", deployment)
        )
        driver = RestateDriver(http, ingress_port)
        # The ingress hears of a deployment a moment after it is registered.
        await processes.wait_until("the ingress to route", lambda: driver.run_fan_out([]))
        yield driver
