"""Temporal's development server on a SQLite file, and one Python worker."""

import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from itertools import count
from typing import Any

from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from noop import Json
from processes import LOOPBACK, Processes, unused_ports
from results import Workload
from systems import SYSTEMS
from systems.temporal_worker import TASK_QUEUE, FanOut, Sequence
from workloads import Driver, RefusedError

# Rate limits are lifted, since with them a hop takes 100 ms. Limits on size and count stay.
UNTHROTTLED = 100_000
DYNAMIC_CONFIG = {
    "frontend.namespaceRPS": UNTHROTTLED,
    "frontend.persistenceMaxQPS": UNTHROTTLED,
    "frontend.rps": UNTHROTTLED,
    "history.persistenceMaxQPS": UNTHROTTLED,
    "history.rps": UNTHROTTLED,
    "history.transferProcessorMaxPollRPS": UNTHROTTLED,
    "matching.persistenceMaxQPS": UNTHROTTLED,
    "matching.rps": UNTHROTTLED,
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
    "system.enableActivityEagerExecution": "false",
    "frontend.enableServerVersionCheck": "false",
}


class TemporalDriver:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._workflow_ids = map(str, count())

    async def run_sequence(self, length: int, first_input: Json) -> Json:
        output: Json = await self._client.execute_workflow(
            Sequence.run,
            args=[length, first_input],
            id=next(self._workflow_ids),
            task_queue=TASK_QUEUE,
        )
        return output

    async def run_fan_out(self, inputs: list[Json]) -> Iterable[Json]:
        try:
            handle = await self._client.start_workflow(
                FanOut.run, inputs, id=next(self._workflow_ids), task_queue=TASK_QUEUE
            )
        except RPCError as error:
            # These are the two ways in which the server rejects an input for its size.
            if error.status in (RPCStatusCode.INVALID_ARGUMENT, RPCStatusCode.RESOURCE_EXHAUSTED):
                raise RefusedError(error.message) from error
            raise
        await raise_if_refused(handle)
        outputs: list[Json] = await handle.result()
        return outputs


async def raise_if_refused(handle: WorkflowHandle[Any, Any]) -> None:
    """Follow the first workflow task. Over a limit, it is retried and the result never comes."""
    async for event in handle.fetch_history_events(page_size=10, wait_new_event=True):
        if event.HasField("workflow_task_completed_event_attributes"):
            return
        if event.HasField("workflow_task_failed_event_attributes"):
            failed = event.workflow_task_failed_event_attributes
            cause = WorkflowTaskFailedCause.Name(failed.cause)
            if cause.endswith(("_LIMIT_EXCEEDED", "_TOO_LARGE")):
                raise RefusedError(failed.failure.message)
            raise RuntimeError(f"{cause}: {failed.failure.message}")


async def connect(address: str) -> Client:
    client = await Client.connect(address)
    # The port opens before the namespace exists.
    request = DescribeNamespaceRequest(namespace=client.namespace)
    await client.workflow_service.describe_namespace(request)
    return client


@asynccontextmanager
async def started(processes: Processes, workload: Workload) -> AsyncIterator[Driver]:
    grpc_port, http_port, metrics_port = unused_ports(3)
    address = f"{LOOPBACK}:{grpc_port}"
    processes.start(
        "server",
        *(SYSTEMS["temporal"].server, "server", "start-dev", "--headless"),
        *("--disable-config-env", "--disable-config-file"),
        *("--ip", LOOPBACK, "--port", grpc_port),
        *("--http-port", http_port, "--metrics-port", metrics_port),
        *("--db-filename", processes.folder / "temporal.sqlite"),
        *("--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"),
        *(f"--dynamic-config-value={key}={value}" for key, value in DYNAMIC_CONFIG.items()),
        env={
            # Rarer collections buy speed with memory, which a fan-out is also judged on.
            "GOGC": "100" if workload.has_width else "400",
            "TEMPORAL_VERSION_CHECK_DISABLED": "1",
        },
    )
    client = await processes.wait_until("the default namespace", lambda: connect(address))
    pollers = 64 if workload is Workload.CHAIN else 16
    processes.start("worker", sys.executable, "-m", "systems.temporal_worker", address, pollers)
    yield TemporalDriver(client)
