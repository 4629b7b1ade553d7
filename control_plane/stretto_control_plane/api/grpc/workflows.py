"""stretto.v1.WorkflowService."""

from contextlib import aclosing

from stretto_control_plane.admission.roles import role_for_steering
from stretto_control_plane.api.grpc.messages import (
    remaining_message,
    task_message,
    workflow_message,
    workflow_status,
)
from stretto_control_plane.api.grpc.requests import dry_run_request, start_request
from stretto_control_plane.api.grpc.start_stream import StartStream
from stretto_control_plane.api.grpc.steering import Steering
from stretto_control_plane.plane import ControlPlane
from stretto_control_plane.runs.details import RunDetails, TaskDetails
from stretto_model.run.keys import RunKey, run_key
from stretto_model.run.statuses import OPEN_RUN
from stretto_proto.v1 import workflows_pb2 as pb
from stretto_proto.v1.workflows_pb2_grpc import WorkflowServiceServicer
from stretto_serving.calls import Context, require, rpc


class WorkflowService(WorkflowServiceServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._starts = plane.starts
        self._overload = plane.overload
        self._commands = plane.commands
        self._queries = plane.queries
        self._waits = plane.waits
        self._evaluators = plane.evaluators
        self._steering = Steering(plane)

    @rpc
    async def StartWorkflow(
        self, request: pb.StartWorkflowRequest, namespace: str, _: Context
    ) -> pb.StartWorkflowResponse:
        self._overload.check(namespace)
        warnings: list[str] = []
        key, created = await self._starts.start(namespace, start_request(request), warnings)
        return pb.StartWorkflowResponse(workflow_id=key.id, created=created, warnings=warnings)

    @rpc
    async def ExecuteWorkflow(
        self, request: pb.ExecuteWorkflowRequest, namespace: str, _: Context
    ) -> pb.ExecuteWorkflowResponse:
        self._overload.check(namespace)
        warnings: list[str] = []
        key, _created = await self._starts.start(namespace, start_request(request.start), warnings)
        ended = workflow_message(await self._starts.outcome(key))
        return pb.ExecuteWorkflowResponse(workflow=ended, warnings=warnings)

    @rpc
    async def StreamStarts(self, _: object, namespace: str, context: Context) -> None:
        await StartStream(self._starts, self._overload, namespace, context).serve()

    @rpc
    async def GetWorkflow(
        self, request: pb.GetWorkflowRequest, namespace: str, _: Context
    ) -> pb.GetWorkflowResponse:
        key = run_key(namespace, request.workflow_id)
        details = await self._queries.run(
            (await self._waits.until_newest(key))[0] if request.newest else key,
            with_input=request.include_input,
            with_output=request.include_output,
            with_variables=request.include_variables,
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
            with_superseded=request.include_superseded,
        )
        return pb.ListTasksResponse(tasks=map(task_message, page), next_page_token=token)

    @rpc
    async def WatchWorkflow(
        self, request: pb.WatchWorkflowRequest, namespace: str, context: Context
    ) -> None:
        async with aclosing(self._waits.watch(run_key(namespace, request.workflow_id))) as updates:
            async for update in updates:
                await context.write(
                    pb.WatchWorkflowResponse(
                        status=workflow_status(update.status),
                        finished_tasks=update.finished_tasks,
                        total_tasks=update.total_tasks,
                    )
                )

    @rpc
    async def GetRemaining(
        self, request: pb.GetRemainingRequest, namespace: str, _: Context
    ) -> pb.GetRemainingResponse:
        key, _run = await self._waits.until_newest(run_key(namespace, request.workflow_id))
        remaining = await self._evaluators.remaining(key)
        return pb.GetRemainingResponse(remaining=remaining_message(remaining))

    @rpc
    async def PauseWorkflow(
        self, request: pb.PauseWorkflowRequest, namespace: str, _: Context
    ) -> pb.PauseWorkflowResponse:
        await self._steering.one(namespace, request)
        return pb.PauseWorkflowResponse()

    @rpc
    async def ResumeWorkflow(
        self, request: pb.ResumeWorkflowRequest, namespace: str, _: Context
    ) -> pb.ResumeWorkflowResponse:
        await self._steering.one(namespace, request)
        return pb.ResumeWorkflowResponse()

    @rpc
    async def CancelWorkflow(
        self, request: pb.CancelWorkflowRequest, namespace: str, _: Context
    ) -> pb.CancelWorkflowResponse:
        await self._steering.one(namespace, request)
        return pb.CancelWorkflowResponse()

    @rpc
    async def UpgradeWorkflow(
        self, request: pb.UpgradeWorkflowRequest, namespace: str, _: Context
    ) -> pb.UpgradeWorkflowResponse:
        return (await self._steering.one(namespace, request)).plan

    @rpc
    async def TerminateWorkflow(
        self, request: pb.TerminateWorkflowRequest, namespace: str, _: Context
    ) -> pb.TerminateWorkflowResponse:
        await self._steering.one(namespace, request)
        return pb.TerminateWorkflowResponse()

    @rpc
    async def RestartWorkflow(
        self, request: pb.RestartWorkflowRequest, namespace: str, _: Context
    ) -> pb.RestartWorkflowResponse:
        await self._steering.one(namespace, request)
        return pb.RestartWorkflowResponse()

    @rpc
    async def RetryWorkflow(
        self, request: pb.RetryWorkflowRequest, namespace: str, _: Context
    ) -> pb.RetryWorkflowResponse:
        await self._steering.one(namespace, request)
        return pb.RetryWorkflowResponse()

    @rpc
    async def RerunWorkflow(
        self, request: pb.RerunWorkflowRequest, namespace: str, _: Context
    ) -> pb.RerunWorkflowResponse:
        await self._steering.one(namespace, request)
        return pb.RerunWorkflowResponse()

    @rpc
    async def SkipTask(
        self, request: pb.SkipTaskRequest, namespace: str, _: Context
    ) -> pb.SkipTaskResponse:
        await self._steering.one(namespace, request)
        return pb.SkipTaskResponse()

    @rpc
    async def DeleteWorkflow(
        self, request: pb.DeleteWorkflowRequest, namespace: str, _: Context
    ) -> pb.DeleteWorkflowResponse:
        await self._steering.one(namespace, request)
        return pb.DeleteWorkflowResponse()

    @rpc
    async def SignalWorkflow(
        self, request: pb.SignalWorkflowRequest, namespace: str, _: Context
    ) -> pb.SignalWorkflowResponse:
        outcome = await self._steering.one(namespace, request)
        return pb.SignalWorkflowResponse(task_id=outcome.task_id)

    @rpc
    async def SteerWorkflows(
        self, request: pb.SteerWorkflowsRequest, namespace: str, _: Context
    ) -> pb.SteerWorkflowsResponse:
        require(role_for_steering(request))
        return await self._steering.many(namespace, request)

    @rpc
    async def EvaluateWorkflow(
        self, request: pb.EvaluateWorkflowRequest, namespace: str, _: Context
    ) -> pb.EvaluateWorkflowResponse:
        await self._commands.evaluate_now(run_key(namespace, request.workflow_id))
        return pb.EvaluateWorkflowResponse()

    @rpc
    async def DryRunWorkflow(
        self, request: pb.DryRunWorkflowRequest, namespace: str, _: Context
    ) -> pb.DryRunWorkflowResponse:
        report = await self._evaluators.dry_run(namespace, dry_run_request(request))
        key = RunKey(namespace, report.workflow_id)
        output = None if report.run.status in OPEN_RUN else report.output
        run = RunDetails(key, report.run, report.input, output, report.variables)
        tasks = [TaskDetails(key, each.row, True, each.input, each.output) for each in report.tasks]
        return pb.DryRunWorkflowResponse(
            workflow=workflow_message(run), tasks=map(task_message, tasks)
        )
