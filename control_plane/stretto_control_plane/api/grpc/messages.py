"""Records as protobuf messages."""

from msgspec import structs

from stretto_control_plane.runs.details import RunDetails, TaskDetails
from stretto_model.bare_values import unwrap_json
from stretto_model.run.chains import predecessor_of
from stretto_model.run.keys import RunKey, TaskAddress
from stretto_model.run.records import Outcome, Starter
from stretto_model.run.remaining import Remaining, WorkCounts, WorkItem
from stretto_proto.v1 import records_pb2, remaining_pb2


def workflow_status(status: str) -> "records_pb2.WorkflowStatus.ValueType":
    return records_pb2.WorkflowStatus.Value(f"WORKFLOW_STATUS_{status}")


def _text(payload: bytes | None) -> str | None:
    return None if payload is None else unwrap_json(payload).decode()


def workflow_message(details: RunDetails) -> records_pb2.Workflow:
    run, parent = details.run, details.run.parent
    return records_pb2.Workflow(
        workflow_id=details.key.id,
        name=run.name,
        version=run.version,
        status=workflow_status(run.status),
        reason=run.reason,
        error_name=run.error.name if run.error else "",
        cleaning_up=run.is_cleaning_up,
        earlier_versions=[
            records_pb2.EarlierVersion(version=version, left_at_ms=left_at)
            for version, left_at in run.versions
        ],
        correlation_id=run.correlation_id,
        priority=run.priority,
        started_at_ms=run.started_at,
        ended_at_ms=run.ended_at,
        input_json=_text(details.input),
        output_json=_text(details.output),
        variables_json=_text(details.variables),
        parent_workflow_id=parent.run_id if parent else "",
        parent_task_id=_task_id(details.key.namespace, parent) if parent else "",
        successor_workflow_id=run.successor_id,
        predecessor_workflow_id=predecessor_of(details.key.id, run),
        first_workflow_id=run.first_id,
    )


def _task_id(namespace: str, starter: Starter) -> str:
    return TaskAddress(RunKey(namespace, starter.run_id), starter.subject).id


def task_message(details: TaskDetails) -> records_pb2.Task:
    row = details.row
    task, outcome, late = row.task, row.outcome, row.late_result
    return records_pb2.Task(
        task_id=TaskAddress(details.run, task.key).id,
        workflow_id=details.run.id,
        ref=task.display_ref,
        task_type=task.task_type,
        status=records_pb2.TaskStatus.Value(f"TASK_STATUS_{row.status}"),
        reason=outcome.reason if outcome else "",
        error_name=details.error_name,
        attempt=task.attempt + 1,
        retried=bool(outcome and outcome.retried),
        worker_id=row.worker_id,
        scheduled_at_ms=task.scheduled_at,
        started_at_ms=row.started_at,
        ended_at_ms=outcome.ended_at if outcome else 0,
        input_json=_text(details.input),
        output_json=_text(details.output),
        late_result=_late_result(late, details.late_output) if late else None,
        sub_workflow_id=task.child_id,
        domain=task.domain,
        rounds=task.shown_rounds,
        superseded=not details.is_current,
    )


def _late_result(late: Outcome, output: bytes | None) -> records_pb2.LateResult:
    return records_pb2.LateResult(
        status=records_pb2.TaskStatus.Value(f"TASK_STATUS_{late.status}"),
        reason=late.reason,
        received_at_ms=late.ended_at,
        output_json=_text(output),
    )


def remaining_message(remaining: Remaining) -> remaining_pb2.Remaining:
    return remaining_pb2.Remaining(
        workflow_id=remaining.workflow_id,
        name=remaining.name,
        status=workflow_status(remaining.status),
        reason=remaining.reason,
        counts=_counts(remaining.counts),
        items=map(_item, remaining.items),
        omitted=remaining.omitted,
    )


def _counts(counts: WorkCounts) -> remaining_pb2.WorkCounts:
    return remaining_pb2.WorkCounts(**structs.asdict(counts))


def _item(item: WorkItem) -> remaining_pb2.WorkItem:
    fields = structs.asdict(item)
    fields["state"] = f"WORK_STATE_{item.state}"
    fields["waiting_for"] = f"WAIT_REASON_{item.waiting_for or 'UNSPECIFIED'}"
    fields["fan_out"] = item.fan_out and _counts(item.fan_out)
    return remaining_pb2.WorkItem(**fields)
