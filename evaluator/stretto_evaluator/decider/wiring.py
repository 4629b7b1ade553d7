"""Fills a template from the run, reading only the rows that its expressions name."""

from typing import Any

from stretto_evaluator.blueprint.view import is_gathered
from stretto_evaluator.decider.draft import Draft
from stretto_model import payloads
from stretto_model.errors import InvalidArgument
from stretto_model.paths import Key, Path, UnsupportedPath, parse_path, walk
from stretto_model.payloads import EMPTY, JsonObject
from stretto_model.records import INPUT_NOTE, TaskRow
from stretto_model.steps import Reading
from stretto_model.templates import Expression, Template, Text
from stretto_model.wiring_checks import TASK_ID_ROOT, UNAVAILABLE_FIELDS

_PAYLOADS = ("input", "output")
_SIZABLE = (str, dict, list)


def resolve(draft: Draft, template: Template, what: str, task_id: str = "") -> Reading[JsonObject]:
    """Raises InvalidArgument if the result is too large, or needs what Stretto lacks."""
    yield from draft.load(_static_keys(draft, template))
    values: dict[Expression, Any] = {}
    size = 0
    for expression in template.expressions:
        path = expression.path
        if isinstance(path, Text):
            path = _parse_computed(path.fill(values))
        if path is None:
            value = None
        elif (output := _plain_output(draft, path)) is not None:
            value = path.finish(walk(output, path.keys[1:]))
        elif path.root == TASK_ID_ROOT:
            value = task_id or f"${{{TASK_ID_ROOT}}}"
        else:
            value = path.finish((yield from _follow(draft, path)))
        if isinstance(value, _SIZABLE):
            # Measured as it goes, since one large value can be named many times.
            size += len(value if type(value) is str else payloads.encode(value))
            payloads.check_size(size, what)
        values[expression] = value
    return template.fill(values)


def encode_payload(value: JsonObject, what: str) -> bytes:
    encoded = payloads.encode(value)
    payloads.check_size(len(encoded), what)
    return encoded


def _static_keys(draft: Draft, template: Template) -> list[str]:
    by_ref = draft.blueprint.by_ref
    return [by_ref[root].first_key for root in template.roots if root in by_ref]


def _plain_output(draft: Draft, path: Path) -> JsonObject | None:
    """A short cut for most expressions: the output of a written task that was never retried."""
    node = draft.blueprint.by_ref.get(path.root)
    if not (node and node.is_worker and path.keys[:1] == ("output",)):
        return None
    row = draft.rows.get(node.first_key)
    if not (row and row.sealed) or row.sealed.retried:
        return None
    if (document := draft.documents.get((node.first_key, "output"))) is None:
        draft.documents[node.first_key, "output"] = document = payloads.decode(row.sealed.output)
    output: JsonObject = document
    return output


def _parse_computed(text: str) -> Path | None:
    try:
        return parse_path(text)
    except UnsupportedPath:
        raise
    except InvalidArgument:
        return None


def _follow(draft: Draft, path: Path) -> Reading[Any]:
    may_be_task = path.root != "workflow" or "workflow" in draft.blueprint.by_ref
    if may_be_task and (row := (yield from draft.by_ref(path.root))):
        return (yield from _of_task(draft, row, path.keys))
    return (yield from _of_workflow(draft, path.keys)) if path.root == "workflow" else None


def _of_workflow(draft: Draft, keys: tuple[Key, ...]) -> Reading[Any]:
    if keys and keys[0] in UNAVAILABLE_FIELDS:
        raise InvalidArgument(
            f"It reads workflow.{keys[0]}, which Stretto does not have. "
            "Let the worker read the value from its own environment."
        )
    document = None
    if not keys or keys[0] == "input":
        if (document := draft.documents.get(("", "input"))) is None:
            stored = yield from draft.note(INPUT_NOTE)
            draft.documents["", "input"] = document = payloads.decode(stored or EMPTY)
        if keys:
            return walk(document, keys[1:])
    header, run = draft.header, draft.header.run
    fields = {
        "input": document,
        "output": {},
        "variables": draft.blueprint.definition.variables,
        "status": (header.ending or run.status).value,
        "workflowId": draft.key.id,
        "parentWorkflowId": None,
        "parentWorkflowTaskId": None,
        "workflowType": run.name,
        "version": run.version,
        "correlationId": run.correlation_id or None,
        "reasonForIncompletion": header.ending_reason or None,
        "schemaVersion": 2,
    }
    return walk(fields, keys)


def _of_task(draft: Draft, row: TaskRow, keys: tuple[Key, ...]) -> Reading[Any]:
    if not keys:
        whole = _task_fields(draft, row)
        for name in _PAYLOADS:
            whole[name] = yield from _payload(draft, row, name)
        return whole
    field, rest = keys[0], keys[1:]
    if field == "output":
        while rest and is_gathered(row):
            member = yield from draft.member(row, str(rest[0]))
            if member is None:
                return None
            row, rest = member, rest[1:]
            if not rest:
                # A join leaves out the tasks whose output is empty.
                return (yield from _payload(draft, row, "output")) or None
    if field in _PAYLOADS:
        return walk((yield from _payload(draft, row, str(field))), rest)
    return walk(_task_fields(draft, row), keys)


def _payload(draft: Draft, row: TaskRow, field: str) -> Reading[Any]:
    if (document := draft.documents.get((row.task.key, field))) is None:
        stored = draft.input(row) if field == "input" else (yield from draft.output(row))
        draft.documents[row.task.key, field] = document = payloads.decode(stored)
    return document


def _task_fields(draft: Draft, row: TaskRow) -> JsonObject:
    task, progress, outcome = row.task, row.progress, row.outcome
    waited_from = progress.updated_at if progress else task.scheduled_at
    return {
        "status": row.status.value,
        "taskType": task.task_type,
        "taskDefName": task.name,
        "referenceTaskName": task.ref,
        "taskId": draft.task_id(task.key),
        "retryCount": task.attempt,
        "pollCount": progress.deliveries if progress else 0,
        "iteration": task.place.rounds[-1] if task.place.rounds else 0,
        "scheduledTime": task.scheduled_at,
        "startTime": row.started_at,
        "endTime": outcome.ended_at if outcome else 0,
        "workerId": (progress and progress.worker_id) or None,
        "callbackAfterSeconds": max(row.available_at - waited_from, 0) // 1000,
        "reasonForIncompletion": (outcome.reason if outcome else task.previous_failure) or None,
        "correlationId": task.correlation_id or None,
        "workflowInstanceId": draft.key.id,
    }
