"""stretto.v1.WorkflowService."""

from contextlib import aclosing

from stretto_control_plane.plane import ControlPlane
from stretto_control_plane.rpc.messages import remaining_message, task_message, workflow_message
from stretto_control_plane.starts import StartRequest
from stretto_model.commands import Idempotency
from stretto_model.errors import InvalidArgument
from stretto_model.keys import run_key
from stretto_model.payloads import EMPTY
from stretto_proto.v1 import records_pb2
from stretto_proto.v1 import workflows_pb2 as pb
from stretto_proto.v1.workflows_pb2_grpc import WorkflowServiceServicer
from stretto_serving.calls import Context, rpc


def _start_request(request: pb.StartWorkflowRequest) -> StartRequest:
    if request.idempotency_strategy not in pb.IdempotencyStrategy.values():
        raise InvalidArgument("This server does not know that idempotency strategy.")
    return StartRequest(
        request.name,
        request.version if request.HasField("version") else None,
        request.input_json.encode() or EMPTY,
        request.request_id,
        request.idempotency_key,
        Idempotency.FAIL
        if request.idempotency_strategy == pb.IDEMPOTENCY_STRATEGY_FAIL
        else Idempotency.RETURN_EXISTING,
        request.correlation_id,
        request.priority,
    )


class WorkflowService(WorkflowServiceServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._starts = plane.starts
        self._commands = plane.commands
        self._queries = plane.queries

    @rpc
    async def StartWorkflow(
        self, request: pb.StartWorkflowRequest, namespace: str, _: Context
    ) -> pb.StartWorkflowResponse:
        key, created = await self._starts.start(namespace, _start_request(request))
        return pb.StartWorkflowResponse(workflow_id=key.id, created=created)

    @rpc
    async def ExecuteWorkflow(
        self, request: pb.ExecuteWorkflowRequest, namespace: str, _: Context
    ) -> pb.ExecuteWorkflowResponse:
        details = await self._starts.execute(namespace, _start_request(request.start))
        return pb.ExecuteWorkflowResponse(workflow=workflow_message(details))

    @rpc
    async def GetWorkflow(
        self, request: pb.GetWorkflowRequest, namespace: str, _: Context
    ) -> pb.GetWorkflowResponse:
        details = await self._queries.run(
            run_key(namespace, request.workflow_id),
            with_input=request.include_input,
            with_output=request.include_output,
            wait=request.wait,
        )
        return pb.GetWorkflowResponse(workflow=workflow_message(details))

    @rpc
    async def ListTasks(
        self, request: pb.ListTasksRequest, namespace: str, _: Context
    ) -> pb.ListTasksResponse:
        page, token = await self._queries.tasks(
            run_key(namespace, request.workflow_id),
            request.page_size,
            request.page_token,
            with_payloads=request.include_payloads,
        )
        return pb.ListTasksResponse(tasks=map(task_message, page), next_page_token=token)

    @rpc
    async def WatchWorkflow(
        self, request: pb.WatchWorkflowRequest, namespace: str, context: Context
    ) -> None:
        async with aclosing(
            self._queries.watch(run_key(namespace, request.workflow_id))
        ) as updates:
            async for update in updates:
                await context.write(
                    pb.WatchWorkflowResponse(
                        status=records_pb2.WorkflowStatus.Value(f"WORKFLOW_STATUS_{update.status}"),
                        finished_tasks=update.finished_tasks,
                        total_tasks=update.total_tasks,
                    )
                )

    @rpc
    async def GetRemaining(
        self, request: pb.GetRemainingRequest, namespace: str, _: Context
    ) -> pb.GetRemainingResponse:
        remaining = await self._queries.remaining(run_key(namespace, request.workflow_id))
        return pb.GetRemainingResponse(remaining=remaining_message(remaining))

    @rpc
    async def PauseWorkflow(
        self, request: pb.PauseWorkflowRequest, namespace: str, _: Context
    ) -> pb.PauseWorkflowResponse:
        await self._commands.pause(run_key(namespace, request.workflow_id), request.request_id)
        return pb.PauseWorkflowResponse()

    @rpc
    async def ResumeWorkflow(
        self, request: pb.ResumeWorkflowRequest, namespace: str, _: Context
    ) -> pb.ResumeWorkflowResponse:
        await self._commands.resume(run_key(namespace, request.workflow_id), request.request_id)
        return pb.ResumeWorkflowResponse()

    @rpc
    async def TerminateWorkflow(
        self, request: pb.TerminateWorkflowRequest, namespace: str, _: Context
    ) -> pb.TerminateWorkflowResponse:
        key = run_key(namespace, request.workflow_id)
        await self._commands.terminate(key, request.request_id, request.reason)
        return pb.TerminateWorkflowResponse()
