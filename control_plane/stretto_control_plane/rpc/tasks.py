"""stretto.v1.TaskService."""

import asyncio
from collections.abc import Iterator

import grpc
from msgspec import structs

from stretto_control_plane.dispatch.handover import Delivery
from stretto_control_plane.dispatch.reports import Heartbeat, Result, Verdict
from stretto_control_plane.dispatch.session import Outgoing, Session
from stretto_control_plane.plane import ControlPlane
from stretto_control_plane.rpc.messages import task_message
from stretto_model.errors import InvalidArgument
from stretto_model.payloads import EMPTY, batches
from stretto_model.statuses import TaskStatus
from stretto_proto.v1 import records_pb2
from stretto_proto.v1 import tasks_pb2 as pb
from stretto_proto.v1.tasks_pb2_grpc import TaskServiceServicer
from stretto_serving.calls import Context, rpc, write

_STATUSES = {records_pb2.TaskStatus.Value(f"TASK_STATUS_{each}"): each for each in TaskStatus}
_VERDICTS = {each: pb.Verdict.Value(f"VERDICT_{each}") for each in Verdict}


class _Closed(Exception):
    """The worker closed its side without a goodbye. It has the grace period to come back."""


class TaskService(TaskServiceServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._dispatcher = plane.dispatcher
        self._queries = plane.queries

    @rpc
    async def StreamTasks(self, _: object, namespace: str, context: Context) -> None:
        first = await context.read()
        if first is grpc.aio.EOF or not first.HasField("hello"):
            raise InvalidArgument("A stream's first request must carry `hello`.")
        hello = first.hello
        held = {task.task_id: task.task_type for task in hello.held}
        opening = self._dispatcher.session(namespace, hello.session_id, hello.worker_id, held)
        try:
            async with opening as session, asyncio.TaskGroup() as group:
                group.create_task(_receive(context, session, first))
                group.create_task(session.run())
                await write(context, pb.StreamTasksResponse())
                while outgoing := await session.next_outgoing():
                    for response in _responses(outgoing):
                        await write(context, response)
        except* _Closed:
            pass

    @rpc
    async def PollTasks(
        self, request: pb.PollTasksRequest, namespace: str, _: Context
    ) -> pb.PollTasksResponse:
        deliveries = await self._dispatcher.poll(
            namespace, request.task_type, request.worker_id, request.count or 1, request.wait_ms
        )
        return pb.PollTasksResponse(deliveries=map(_delivery, deliveries))

    @rpc
    async def UpdateTask(
        self, request: pb.UpdateTaskRequest, namespace: str, _: Context
    ) -> pb.UpdateTaskResponse:
        if not request.WhichOneof("update"):
            raise InvalidArgument("Send a result or a heartbeat.")
        report = _result(request.result) if request.HasField("result") else _beat(request.heartbeat)
        verdict = await self._dispatcher.update(namespace, report)
        return pb.UpdateTaskResponse(verdict=_VERDICTS[verdict])

    @rpc
    async def GetTask(
        self, request: pb.GetTaskRequest, namespace: str, _: Context
    ) -> pb.GetTaskResponse:
        details = await self._queries.task(namespace, request.task_id)
        return pb.GetTaskResponse(task=task_message(details))

    @rpc
    async def ListQueues(
        self, request: pb.ListQueuesRequest, namespace: str, _: Context
    ) -> pb.ListQueuesResponse:
        queues = await self._queries.queues(namespace)
        return pb.ListQueuesResponse(queues=[pb.Queue(**structs.asdict(each)) for each in queues])


async def _receive(context: Context, session: Session, request: pb.StreamTasksRequest) -> None:
    while True:
        if request.HasField("credit"):
            session.grant(request.credit.slots, request.credit.total_slots)
        session.release(request.released_task_ids)
        await session.report(
            list(map(_result, request.results)), list(map(_beat, request.heartbeats))
        )
        if request.HasField("goodbye"):
            session.leave(request.goodbye.abandoned_task_ids)
            return
        received = await context.read()
        if received is grpc.aio.EOF:
            raise _Closed
        request = received
        if request.HasField("hello"):
            raise InvalidArgument("Only a stream's first request may carry `hello`.")


def _responses(outgoing: Outgoing) -> Iterator[pb.StreamTasksResponse]:
    response = pb.StreamTasksResponse()
    for each in outgoing.acknowledgements:
        response.acknowledgements.add(
            task_id=each.task_id,
            token=each.token,
            verdict=_VERDICTS[each.verdict],
            detail=each.detail,
        )
    for batch in batches(outgoing.deliveries, Delivery.size):
        if response.deliveries:
            yield response
            response = pb.StreamTasksResponse()
        response.deliveries.extend(map(_delivery, batch))
    # Last, since a task may be canceled before it has been sent.
    response.canceled_task_ids.extend(outgoing.canceled)
    yield response


def _delivery(delivery: Delivery) -> pb.Delivery:
    task = delivery.row.task
    return pb.Delivery(
        task_id=delivery.address.id,
        token=delivery.token,
        task_type=task.task_type,
        input_json=task.input.decode(),
        workflow_id=delivery.address.run.id,
        workflow_name=task.workflow_name,
        ref=task.display_ref,
        attempt=task.attempt + 1,
        correlation_id=task.correlation_id,
        response_timeout_seconds=task.policy.response_timeout_seconds,
        output_json=delivery.row.output.decode(),
    )


def _result(result: pb.TaskResult) -> Result:
    return Result(
        result.task_id,
        result.token,
        _STATUSES.get(result.status),
        result.output_json.encode() or EMPTY,
        result.reason,
        result.callback_after_seconds,
    )


def _beat(heartbeat: pb.Heartbeat) -> Heartbeat:
    return Heartbeat(heartbeat.task_id, heartbeat.token)
