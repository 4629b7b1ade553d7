"""Each operation once, as a request and a way to read the response. Both clients perform them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack

import msgspec
from google.protobuf.message import Message

from stretto._records import (
    Json,
    Registration,
    TaskInfo,
    WorkflowFailed,
    WorkflowInfo,
    read_queue,
    read_remaining,
    read_task,
    read_workflow,
)
from stretto_model import payloads
from stretto_model.arguments import check_range
from stretto_model.clock import now_ms
from stretto_model.errors import InvalidArgument, Problem
from stretto_model.keys import new_id
from stretto_model.limits import (
    MAX_DEFINITION_BYTES,
    MAX_INT32,
    MAX_PAGE_SIZE,
    MAX_PAYLOAD_BYTES,
    MAX_PRIORITY,
)
from stretto_model.remaining import Queue, Remaining
from stretto_model.statuses import WorkflowStatus
from stretto_proto.v1 import definitions_pb2, records_pb2, tasks_pb2, workflows_pb2

T = TypeVar("T")
Page = tuple[list[T], str]

_STRATEGIES = {
    "return": workflows_pb2.IDEMPOTENCY_STRATEGY_RETURN_EXISTING,
    "fail": workflows_pb2.IDEMPOTENCY_STRATEGY_FAIL,
}


@dataclass(frozen=True, slots=True)
class Call(Generic[T]):
    """Safe to send again. The request's type names the method."""

    request: Message
    read: Callable[[Any], T]

    @property
    def method(self) -> str:
        return type(self.request).__name__.removesuffix("Request")


class StartOptions(TypedDict, total=False):
    # The highest by default.
    version: int | None
    # At most one run of this workflow ever starts with this key.
    idempotency_key: str
    # Whether a key that is taken gives the existing run, or raises AlreadyExists.
    if_exists: Literal["return", "fail"]
    correlation_id: str
    # 0 to 99. Tasks of a higher priority are delivered first.
    priority: int


def to_json(value: object, what: str, limit: int = MAX_PAYLOAD_BYTES) -> str:
    try:
        encoded = payloads.encode(value)
        if b"null" in encoded:
            # NaN and infinity have just been written as null, without a word.
            json.dumps(msgspec.to_builtins(value), allow_nan=False, default=repr)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidArgument(f"{what} cannot be written as JSON: {error}") from None
    payloads.check_size(len(encoded), what, limit)
    return encoded.decode()


def _nothing(_: object) -> None:
    return None


def _registration(response: Any) -> Registration:
    warnings = [Problem(each.place, each.message) for each in response.warnings]
    return Registration(response.name, getattr(response, "version", None), warnings)


def _definition(response: Any) -> Json:
    definition: Json = payloads.decode(response.definition_json)
    return definition


def register(definition: Mapping[str, Any], *, overwrite: bool = False) -> Call[Registration]:
    """Registers a Conductor workflow definition. Registering the same again changes nothing."""
    source = to_json(definition, "The definition", MAX_DEFINITION_BYTES)
    return Call(
        definitions_pb2.RegisterWorkflowDefinitionRequest(
            definition_json=source, overwrite=overwrite
        ),
        _registration,
    )


def register_task(definition: Mapping[str, Any]) -> Call[Registration]:
    """Registers or replaces a Conductor task definition: its retries and timeouts."""
    source = to_json(definition, "The definition", MAX_DEFINITION_BYTES)
    return Call(
        definitions_pb2.RegisterTaskDefinitionRequest(definition_json=source), _registration
    )


def definition(name: str, version: int | None = None) -> Call[Json]:
    """A workflow definition as it was registered; the highest version by default."""
    return Call(
        definitions_pb2.GetWorkflowDefinitionRequest(name=name, version=version), _definition
    )


def task_definition(name: str) -> Call[Json]:
    """A task definition as it was registered."""
    return Call(definitions_pb2.GetTaskDefinitionRequest(name=name), _definition)


def queues() -> Call[list[Queue]]:
    """Each task type that has tasks or workers."""
    return Call(tasks_pb2.ListQueuesRequest(), lambda response: [*map(read_queue, response.queues)])


def task(task_id: str) -> Call[TaskInfo]:
    """One attempt, with its input and output."""
    return Call(
        tasks_pb2.GetTaskRequest(task_id=task_id), lambda response: read_task(response.task)
    )


def _start_request(
    name: str, input: object, options: StartOptions
) -> workflows_pb2.StartWorkflowRequest:
    if unknown := options.keys() - StartOptions.__optional_keys__:
        known = ", ".join(sorted(StartOptions.__optional_keys__))
        raise TypeError(f"Unknown option {min(unknown)!r}. The options are: {known}.")
    strategy = _STRATEGIES.get(options.get("if_exists", "return"))
    if strategy is None:
        raise InvalidArgument('if_exists must be "return" or "fail".')
    # Protobuf's own refusal of a number past 32 bits names no field.
    check_range("The priority", options.get("priority", 0), 0, MAX_PRIORITY)
    check_range("The version", options.get("version") or 0, 0, MAX_INT32)
    return workflows_pb2.StartWorkflowRequest(
        name=name,
        version=options.get("version"),
        input_json="" if input is None else to_json(input, "The workflow's input"),
        request_id=new_id(now_ms()),
        idempotency_key=options.get("idempotency_key", ""),
        idempotency_strategy=strategy,
        correlation_id=options.get("correlation_id", ""),
        priority=options.get("priority", 0),
    )


def _output(message: records_pb2.Workflow) -> Json:
    run = read_workflow(message)
    if run.status is not WorkflowStatus.COMPLETED:
        raise WorkflowFailed(run)
    return run.output or {}


def start(name: str, input: object, options: StartOptions) -> Call[str]:
    return Call(_start_request(name, input, options), lambda response: str(response.workflow_id))


def execute(name: str, input: object = None, **options: Unpack[StartOptions]) -> Call[Json]:
    """Starts a run, waits for it and returns its output, in one call. Raises WorkflowFailed."""
    request = workflows_pb2.ExecuteWorkflowRequest(start=_start_request(name, input, options))
    return Call(request, lambda response: _output(response.workflow))


def result(run_id: str) -> Call[Json]:
    """Waits for the run's end and returns its output. Raises WorkflowFailed."""
    request = workflows_pb2.GetWorkflowRequest(workflow_id=run_id, include_output=True, wait=True)
    return Call(request, lambda response: _output(response.workflow))


def info(run_id: str, *, payloads: bool = False) -> Call[WorkflowInfo]:
    """The run as it stands, with its input and output if `payloads`."""
    request = workflows_pb2.GetWorkflowRequest(
        workflow_id=run_id, include_input=payloads, include_output=payloads
    )
    return Call(request, lambda response: read_workflow(response.workflow))


def remaining(run_id: str) -> Call[Remaining]:
    """What is done, running, retrying, waiting and not yet reached."""
    request = workflows_pb2.GetRemainingRequest(workflow_id=run_id)
    return Call(request, lambda response: read_remaining(response.remaining))


def task_page(run_id: str, token: str, payloads: bool) -> Call[Page[TaskInfo]]:
    request = workflows_pb2.ListTasksRequest(
        workflow_id=run_id, page_size=MAX_PAGE_SIZE, page_token=token, include_payloads=payloads
    )
    return Call(
        request, lambda page: ([read_task(each) for each in page.tasks], page.next_page_token)
    )


def pause(run_id: str) -> Call[None]:
    """Stops new tasks, retries and task timeouts. Queued tasks still run."""
    request = workflows_pb2.PauseWorkflowRequest(workflow_id=run_id, request_id=new_id(now_ms()))
    return Call(request, _nothing)


def resume(run_id: str) -> Call[None]:
    """Continues a paused run."""
    request = workflows_pb2.ResumeWorkflowRequest(workflow_id=run_id, request_id=new_id(now_ms()))
    return Call(request, _nothing)


def terminate(run_id: str, reason: str = "") -> Call[None]:
    """Ends the run and cancels its open tasks."""
    request = workflows_pb2.TerminateWorkflowRequest(
        workflow_id=run_id, request_id=new_id(now_ms()), reason=reason
    )
    return Call(request, _nothing)
