"""Carries out a command's request, whether it is for one run or for many."""

from contextlib import suppress

from msgspec import structs

from stretto_control_plane.api.grpc.messages import workflow_status
from stretto_control_plane.api.grpc.requests import payload, reported_status
from stretto_control_plane.plane import ControlPlane
from stretto_control_plane.runs.updates import Update
from stretto_model.errors import InvalidArgument, StrettoError, Unavailable
from stretto_model.run.keys import RunKey, run_key
from stretto_proto.v1 import workflows_pb2 as pb

Command = (
    pb.PauseWorkflowRequest
    | pb.ResumeWorkflowRequest
    | pb.CancelWorkflowRequest
    | pb.UpgradeWorkflowRequest
    | pb.TerminateWorkflowRequest
    | pb.RestartWorkflowRequest
    | pb.RetryWorkflowRequest
    | pb.RerunWorkflowRequest
    | pb.SkipTaskRequest
    | pb.SignalWorkflowRequest
    | pb.DeleteWorkflowRequest
)


class Steering:
    def __init__(self, plane: ControlPlane) -> None:
        self._commands = plane.commands
        self._queries = plane.queries
        self._updates = plane.updates
        self._waits = plane.waits

    async def one(self, namespace: str, command: Command) -> pb.SteeringOutcome:
        """Gives a signal's task or an upgrade's plan, and not the run's status."""
        key = run_key(namespace, command.workflow_id)
        return await self._perform(key, command.request_id, command)

    async def many(
        self, namespace: str, request: pb.SteerWorkflowsRequest
    ) -> pb.SteerWorkflowsResponse:
        if not (field := request.WhichOneof("command")):
            raise InvalidArgument("Give a command, such as `pause`.")
        command: Command = getattr(request, field)
        if command.workflow_id:
            raise InvalidArgument("Name the runs in workflow_ids, and not in the command.")
        response, outcomes = pb.SteerWorkflowsResponse(), dict[RunKey, pb.SteeringOutcome]()
        if not request.workflow_ids:
            return response

        async def steer(key: RunKey, request_id: str) -> None:
            outcome = await self._perform(key, request_id, command)
            if request.include_outcomes:
                outcomes[key] = outcome

        answers = await self._commands.each(
            namespace, request.workflow_ids, command.request_id, steer
        )
        if outcomes and field != "delete":
            await self._add_statuses(outcomes)
        for run_id, error in answers.items():
            if isinstance(error, Unavailable):
                # This is no refusal: the command may yet take effect, so the call is to be
                # repeated.
                raise error
            if error:
                response.refusals[run_id].CopyFrom(pb.Refusal(code=error.code, message=str(error)))
            elif outcomes:
                response.outcomes[run_id].CopyFrom(outcomes[run_key(namespace, run_id)])
        return response

    async def _add_statuses(self, outcomes: dict[RunKey, pb.SteeringOutcome]) -> None:
        # The command has taken effect, whatever becomes of this read.
        with suppress(StrettoError):
            for key, run in (await self._queries.records(list(outcomes))).items():
                if run is None or run.successor_id:
                    # The command was passed on to the newest run of the chain.
                    _, run = await self._waits.newest(key)
                if run:
                    outcomes[key].status = workflow_status(run.status)
                    outcomes[key].cleaning_up = run.is_cleaning_up

    async def _perform(self, key: RunKey, request_id: str, command: Command) -> pb.SteeringOutcome:
        commands = self._commands
        match command:
            case pb.PauseWorkflowRequest():
                await commands.pause(key, request_id)
            case pb.ResumeWorkflowRequest():
                await commands.resume(key, request_id)
            case pb.CancelWorkflowRequest():
                await commands.cancel(key, request_id, command.reason)
            case pb.UpgradeWorkflowRequest():
                version = command.version if command.HasField("version") else None
                plan = await commands.upgrade(key, request_id, version, dry_run=command.dry_run)
                return pb.SteeringOutcome(plan=pb.UpgradeWorkflowResponse(**structs.asdict(plan)))
            case pb.TerminateWorkflowRequest():
                await commands.terminate(
                    key,
                    request_id,
                    command.reason,
                    with_failure_workflow=command.trigger_failure_workflow,
                )
            case pb.RestartWorkflowRequest():
                await commands.restart(key, request_id, use_latest=command.use_latest)
            case pb.RetryWorkflowRequest():
                await commands.retry(key, request_id, resume_children=command.resume_children)
            case pb.RerunWorkflowRequest():
                await self._rerun(key, request_id, command)
            case pb.SkipTaskRequest():
                input, output = payload(command.input_json), payload(command.output_json)
                await commands.skip(key, request_id, command.ref, input, output)
            case pb.DeleteWorkflowRequest():
                await commands.delete(key, request_id)
            case pb.SignalWorkflowRequest():
                status, output = reported_status(command.status), payload(command.output_json)
                update = Update(status, output, command.reason, request_id)
                update.signal_id = command.signal_id
                task_id = await self._updates.signal(key, update, command.ref)
                return pb.SteeringOutcome(task_id=task_id)
        return pb.SteeringOutcome()

    async def _rerun(self, key: RunKey, request_id: str, rerun: pb.RerunWorkflowRequest) -> None:
        has = rerun.HasField
        await self._commands.rerun(
            key,
            request_id,
            task_id=rerun.task_id,
            task_input=payload(rerun.task_input_json) if has("task_input_json") else None,
            input=payload(rerun.input_json) if has("input_json") else None,
            correlation_id=rerun.correlation_id if has("correlation_id") else None,
        )
