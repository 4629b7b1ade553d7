"""A worker on the polling API. Unlike the SDK's, it learns which results were acknowledged."""

import asyncio
import json
from typing import Any, NoReturn

import grpc

from resilience.ledger import Execution, Ledger
from stretto_proto.v1 import records_pb2, tasks_pb2_grpc
from stretto_proto.v1 import tasks_pb2 as pb

_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
]
# How a server that is away, or stops in the middle of a call, shows.
_TRANSIENT = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.UNKNOWN,
}
_RETRY_SECONDS = 0.2


class Poller:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.acknowledged: list[Execution] = []

    async def serve(self, address: str, task_type: str) -> NoReturn:
        request = pb.PollTasksRequest(
            task_type=task_type, worker_id="poller", count=20, wait_ms=1_000
        )
        async with grpc.aio.insecure_channel(address, _OPTIONS) as channel:
            stub = tasks_pb2_grpc.TaskServiceStub(channel)
            while True:
                response = await _insist(stub.PollTasks, request)
                await asyncio.gather(*(self._work(stub, each) for each in response.deliveries))

    async def _work(self, stub: Any, delivery: pb.Delivery) -> None:
        execution = self._ledger.execute(
            *(delivery.workflow_id, delivery.task_id, delivery.ref, delivery.attempt),
            json.loads(delivery.input_json),
        )
        result = pb.TaskResult(task_id=delivery.task_id, token=delivery.token)
        if execution.output is None:
            result.status = records_pb2.TASK_STATUS_FAILED
        else:
            result.status = records_pb2.TASK_STATUS_COMPLETED
            result.output_json = json.dumps(execution.output)
        response = await _insist(stub.UpdateTask, pb.UpdateTaskRequest(result=result))
        if response.verdict == pb.VERDICT_ACCEPTED:
            self.acknowledged.append(execution)


async def _insist(method: Any, request: object) -> Any:
    while True:
        # gRPC loses a cancellation that comes just as its call ends.
        if asyncio.current_task().cancelling():
            raise asyncio.CancelledError
        try:
            return await method(request)
        except grpc.aio.AioRpcError as error:
            if error.code() not in _TRANSIENT:
                raise
        await asyncio.sleep(_RETRY_SECONDS)
