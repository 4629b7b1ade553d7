"""stretto.v1.SearchService."""

from stretto_control_plane.api.grpc.messages import workflow_status
from stretto_control_plane.plane import ControlPlane
from stretto_model.limits import DEFAULT_PAGE_SIZE
from stretto_model.search.hits import Found, H, TaskHit, WorkflowHit
from stretto_proto.v1 import records_pb2
from stretto_proto.v1 import search_pb2 as pb
from stretto_proto.v1.search_pb2_grpc import SearchServiceServicer
from stretto_serving.calls import Context, rpc


class SearchService(SearchServiceServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._search = plane.search

    @rpc
    async def SearchWorkflows(
        self, request: pb.SearchWorkflowsRequest, namespace: str, _: Context
    ) -> pb.SearchWorkflowsResponse:
        found = await self._find(WorkflowHit, namespace, request.search)
        return pb.SearchWorkflowsResponse(total=found.total, hits=map(_workflow, found.hits))

    @rpc
    async def SearchTasks(
        self, request: pb.SearchTasksRequest, namespace: str, _: Context
    ) -> pb.SearchTasksResponse:
        found = await self._find(TaskHit, namespace, request.search)
        return pb.SearchTasksResponse(total=found.total, hits=map(_task, found.hits))

    async def _find(self, kind: type[H], namespace: str, asked: pb.Search) -> Found[H]:
        size = asked.size if asked.HasField("size") else DEFAULT_PAGE_SIZE
        return await self._search.find(
            kind, namespace, asked.query, asked.free_text, asked.sort, asked.start, size
        )


def _workflow(hit: WorkflowHit) -> pb.WorkflowHit:
    return pb.WorkflowHit(
        workflow_id=hit.id,
        name=hit.workflow_name,
        version=hit.version,
        status=workflow_status(hit.status),
        reason=hit.reason,
        correlation_id=hit.correlation_id,
        priority=hit.priority,
        parent_workflow_id=hit.parent_id,
        started_at_ms=hit.started_at or 0,
        ended_at_ms=hit.ended_at or 0,
        input_preview=hit.input_preview,
        output_preview=hit.output_preview,
    )


def _task(hit: TaskHit) -> pb.TaskHit:
    return pb.TaskHit(
        task_id=hit.id,
        workflow_id=hit.workflow_id,
        workflow_name=hit.workflow_name,
        ref=hit.ref,
        task_type=hit.task_type,
        status=records_pb2.TaskStatus.Value(f"TASK_STATUS_{hit.status}"),
        reason=hit.reason,
        attempt=hit.retries + 1,
        worker_id=hit.worker_id,
        scheduled_at_ms=hit.scheduled_at,
        started_at_ms=hit.started_at or 0,
        ended_at_ms=hit.ended_at or 0,
        input_preview=hit.input_preview,
        output_preview=hit.output_preview,
    )
