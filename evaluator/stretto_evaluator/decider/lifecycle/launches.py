"""One run starting another: as a sub-workflow, on its own, or after a failure."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from stretto_blueprint.slots import last_slot
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.wiring.filling import encode_payload
from stretto_model import payloads
from stretto_model.arguments import check_domains, with_ids_as_text
from stretto_model.definition.definitions import Count
from stretto_model.errors import InvalidArgument, LimitExceeded, StrettoError
from stretto_model.limits import MAX_NAME_LENGTH, MAX_PRIORITY, MAX_WORKFLOW_DEPTH
from stretto_model.payloads import JsonObject
from stretto_model.run import blob_refs, chains
from stretto_model.run.commands import Idempotency, Start
from stretto_model.run.keys import child_run_id, keyed_run_id, place_in
from stretto_model.run.messages import WAKE
from stretto_model.run.records import Lineage, Run, Starter
from stretto_model.run.statuses import WorkflowStatus
from stretto_model.run.steps import BlueprintRef, NeedBlueprint, Query
from stretto_model.run.trees import lineage_below, root_of

_Text = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
# A SUB_WORKFLOW's input, by the names that a start request has for them.
ROW_FIELDS = {
    "name": "subWorkflowName",
    "version": "subWorkflowVersion",
    "taskToDomain": "subWorkflowTaskToDomain",
    "workflowDef": "subWorkflowDefinition",
    "priority": "priority",
    "idempotencyKey": "idempotencyKey",
    "idempotencyStrategy": "idempotencyStrategy",
    "input": "workflowInput",
}


class Launch(Struct, rename="camel"):
    """Conductor's start request."""

    name: _Text = ""
    version: Count = 0
    input: JsonObject = {}
    correlation_id: _Text = ""
    task_to_domain: dict[str, str] = {}
    priority: Annotated[int, Meta(ge=0, le=MAX_PRIORITY)] = 0
    workflow_def: JsonObject = {}
    idempotency_key: _Text = ""
    idempotency_strategy: Idempotency = Idempotency.FAIL
    external_input_payload_storage_path: str = ""


def read_launch(request: Any, what: str) -> Launch:
    if not isinstance(request, dict):
        raise InvalidArgument(f"{what} must be an object that names a workflow.")
    given = {key: value for key, value in request.items() if value not in (None, "")}
    try:
        launch = msgspec.convert(with_ids_as_text(given), Launch, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidArgument(f"{what} cannot start a workflow: {error}.") from None
    if not (launch.name or launch.workflow_def):
        raise InvalidArgument(f"{what} names no workflow. Check its wiring.")
    if launch.external_input_payload_storage_path:
        raise InvalidArgument(f"{what} names external storage, and there is none. Give the input.")
    check_domains(launch.task_to_domain)
    return launch


def choose_id(launch: Launch, task_id: str) -> Query[str]:
    if not (key := launch.idempotency_key):
        return child_run_id(task_id)
    slot = yield from last_slot(launch.name, key)
    _, run = yield from chains.newest(keyed_run_id(launch.name, key, slot))
    renews = launch.idempotency_strategy is Idempotency.FAIL_ON_RUNNING
    spent = isinstance(run, str) or (run is not None and renews and chains.is_over(run))
    return keyed_run_id(launch.name, key, slot + spent)


def place_below(draft: Draft, starter: Starter) -> Lineage:
    # A stop above this run spares its clean-up, and so must not hold that back.
    waits = starter.waits and not draft.blueprint.node(place_in(starter.subject)).clean_up
    open_children = draft.state.open_children
    return lineage_below(draft.key.id, draft.run, waits=waits, open_children=open_children)


def freeze(draft: Draft, launch: Launch) -> Query[BlueprintRef | StrettoError]:
    inline = (
        payloads.encode(
            launch.workflow_def | {"name": launch.workflow_def.get("name") or launch.name}
        )
        if launch.workflow_def
        else None
    )
    need = NeedBlueprint(launch.name, launch.version or None, inline, is_nested=bool(inline))
    found: BlueprintRef | StrettoError = yield from draft.once(need, need)
    return found


def start_command(draft: Draft, launch: Launch, starter: Starter) -> Query[Start]:
    ours = draft.run
    # A run that starts another and carries on is how a workflow goes on for ever.
    depth = ours.depth + 1 if starter.waits or starter.subject == WAKE else 0
    if depth > MAX_WORKFLOW_DEPTH:
        raise LimitExceeded(
            f"Workflows nest more than {MAX_WORKFLOW_DEPTH} deep. Use a loop or START_WORKFLOW."
        )
    if isinstance(found := (yield from freeze(draft, launch)), StrettoError):
        raise found
    run = Run(
        found.name,
        found.version,
        found.digest,
        WorkflowStatus.RUNNING,
        launch.correlation_id or ours.correlation_id,
        launch.priority,
        started_at=0,
        starter=starter,
        depth=depth,
        task_to_domain=launch.task_to_domain or ours.task_to_domain,
        idempotency_key=launch.idempotency_key,
        root_id=root_of(draft.key.id, ours),
        lineage=place_below(draft, starter),
        # What it is given was ours, and stays as hidden.
        masked_fields=tuple(sorted({*ours.masked_fields, *found.masked_fields})),
    )
    # The other run gets blobs of its own, since it may outlive this one.
    input = yield from blob_refs.resolved(encode_payload(launch.input, "The workflow's input"))
    draft.use_budget(0, len(input))
    return Start(f"{draft.key.id}.{starter.subject}", b"", run, input)
