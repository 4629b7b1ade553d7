"""Fills a template from the run, reading only the rows that its expressions name."""

from contextlib import suppress
from functools import partial
from typing import Any

from stretto_blueprint import outputs
from stretto_blueprint.notes import SMALL_INPUTS_NOTE, SmallInputs
from stretto_blueprint.variables import value_of, values_of
from stretto_evaluator.decider import variables
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.wiring import references, scripts, secrets
from stretto_model import payloads
from stretto_model.definition.definitions import FOR_EACH
from stretto_model.definition.wiring_checks import TASK_ID_ROOT, unlisted
from stretto_model.errors import InvalidArgument
from stretto_model.expressions.pacing import TooLong
from stretto_model.expressions.paths import Key, Path, UnsupportedPath, parse_path, walk
from stretto_model.expressions.selectors import MISSING, child
from stretto_model.expressions.templates import Expression, Template, Text
from stretto_model.payloads import EMPTY, JsonObject
from stretto_model.run import blob_refs
from stretto_model.run.keys import Place
from stretto_model.run.records import INPUT_NOTE, VARIABLES_NOTE, TaskKind, TaskRow
from stretto_model.run.steps import Query

_SMALL = frozenset({int, float, bool, type(None)})


def resolve(
    draft: Draft,
    template: Template,
    what: str,
    near: Place | None,
    task_id: str = "",
    *,
    by_reference: bool = False,
    with_secrets: bool = False,
) -> Query[JsonObject]:
    """Raises InvalidArgument if the result is too large, or needs what Stretto lacks.

    Refs and variables are those of the item and the try that `near` is in.
    A `by_reference` result is only for storing: large values that it takes whole stay blob refs.
    Only `with_secrets` does a reference to a secret stay one. Otherwise it is mere text.
    """
    if unread := _unread_static_keys(draft, template):
        yield from draft.load(unread)
    values: dict[Expression, Any] = {}
    # By ref, since finding a task inside a scope takes several reads.
    rows: dict[str, TaskRow | None] = {}
    size = 0
    for expression in template.expressions:
        path = expression.path
        if isinstance(path, Text):
            path = _parse_computed(path.fill(values))
        if path is None:
            value = None
        elif (output := _plain_output(draft, path)) is not None and not draft.has_blob_refs:
            value = walk(output, path.keys[1:])
        elif path.root == TASK_ID_ROOT:
            value = task_id or f"${{{TASK_ID_ROOT}}}"
        elif secrets.is_named_by(draft, path):
            value = secrets.named(draft, expression, path)
            value = value if with_secrets else str(value)
        elif with_secrets and (refs := (yield from secrets.held_by(draft, path, near))):
            value = yield from _follow(draft, path, near, rows)
            value = yield from references.settle(draft, value, by_reference=False)
            value = secrets.passed_on(draft, expression, value, refs)
        else:
            value = yield from _follow(draft, path, near, rows)
            if draft.has_blob_refs:
                as_it_is = by_reference and expression.is_alone and not path.query
                value = yield from references.settle(draft, value, by_reference=as_it_is)
        if path and path.query:
            value = yield from _finish(draft, path, value, near, rows)
        if type(value) not in _SMALL:
            # Measured as it goes, since one large value can be named many times.
            size += len(value if type(value) is str else payloads.encode(value))
            payloads.check_size(size, what)
        values[expression] = value
    return template.fill(values)


def encode_payload(value: JsonObject, what: str) -> bytes:
    return blob_refs.check_limits(payloads.encode(value), what)


def _unread_static_keys(draft: Draft, template: Template) -> list[str]:
    """Most expressions name written tasks outside any loop, whose rows can be read together."""
    keys = []
    for root in () if draft.run.generation else template.roots:
        node = draft.blueprint.by_ref.get(root)
        if node and not node.scopes and node.first_key not in draft.rows:
            keys.append(node.first_key)
    return keys


def _plain_output(draft: Draft, path: Path) -> JsonObject | None:
    """A short cut for most expressions: the output of a worker's task that ran just once."""
    node = draft.blueprint.by_ref.get(path.root)
    if not node or path.keys[:1] != ("output",) or draft.run.generation:
        return None
    row = draft.rows.get(node.first_key)
    if not (row and row.sealed) or row.sealed.retried or row.task.kind is not TaskKind.WORKER:
        return None
    if (document := draft.documents.get((node.first_key, "output"))) is None:
        document = references.decode(draft, row.sealed.output)
        draft.documents[node.first_key, "output"] = document
    output: JsonObject = document
    return output


def _parse_computed(text: str) -> Path | None:
    try:
        return parse_path(text)
    except UnsupportedPath:
        raise
    except InvalidArgument:
        return None


def _finish(
    draft: Draft, path: Path, value: Any, near: Place | None, rows: dict[str, TaskRow | None]
) -> Query[Any]:
    def settled(path: Path) -> Query[Any]:
        found = yield from _follow(draft, path, near, rows)
        return (yield from references.settle(draft, found, by_reference=False))

    def null_or_missing(path: Path) -> Query[Any]:
        # Only what holds a value can tell these apart, so that is read only now.
        holder = (yield from settled(Path(path.root, path.keys[:-1]))) if path.keys else None
        return MISSING if holder is None else child(holder, path.keys[-1])

    if value is None:
        value = (yield from null_or_missing(path)) if path.tells_null_from_missing else MISSING
    from_root = {}
    for read in path.reads:
        found = yield from settled(read)
        from_root[read.all_keys] = (yield from null_or_missing(read)) if found is None else found
    with suppress(TooLong):
        return path.finish(value, from_root, draft.pace)
    return (yield from scripts.in_thread(draft, partial(path.finish, value, from_root)))


def _follow(
    draft: Draft, path: Path, near: Place | None, rows: dict[str, TaskRow | None]
) -> Query[Any]:
    named = draft.blueprint.by_ref.get(path.root)
    is_item = named and named.type == FOR_EACH and path.keys[:1] == ("output",)
    if is_item and named and near and named.index in draft.blueprint.node(near).scopes:
        return walk((yield from _item_fields(draft, near, len(named.scopes))), path.keys[1:])
    may_be_task = path.root != "workflow" or "workflow" in draft.blueprint.by_ref
    if may_be_task and path.root not in rows:
        rows[path.root] = yield from draft.by_ref(path.root, near)
    if row := rows.get(path.root):
        return (yield from _of_task(draft, row, path.keys))
    return (yield from _of_workflow(draft, path.keys, near)) if path.root == "workflow" else None


def _item_fields(draft: Draft, near: Place, depth: int) -> Query[JsonObject]:
    index = near.rounds[depth] - 1
    item = yield from outputs.item_at(draft, draft.blueprint.owner_of(near, depth), index)
    return {"loopItem": payloads.decode(item), "loopIndex": index}


def _of_workflow(draft: Draft, keys: tuple[Key, ...], near: Place | None) -> Query[Any]:
    field = keys[0] if keys else None
    if field == INPUT_NOTE and draft.state.has_large_input and len(keys) > 1:
        small, other_keys = yield from _small_inputs(draft)
        if keys[1] not in other_keys:
            return walk(small, keys[1:])
    if field == INPUT_NOTE:
        return walk((yield from _input(draft)), keys[1:])
    if field == VARIABLES_NOTE and len(keys) > 1:
        return walk((yield from _variable(draft, keys[1], near)), keys[2:])
    if field == VARIABLES_NOTE:
        return (yield from _variables(draft, near))
    if field == "env":
        return _of_environment(draft, keys[1:])
    ending, run = draft.state.ending, draft.run
    parent = run.parent
    fields: JsonObject = {
        "output": {},
        "status": (ending.status if ending else run.status).value,
        "workflowId": draft.key.id,
        "parentWorkflowId": parent and parent.run_id,
        "parentWorkflowTaskId": parent and f"{parent.run_id}.{parent.subject}",
        "workflowType": run.name,
        "version": run.version,
        "correlationId": run.correlation_id or None,
        "reasonForIncompletion": (ending and ending.reason) or None,
        "schemaVersion": 2,
    }
    if not keys:
        fields["input"] = yield from _input(draft)
        fields["variables"] = yield from _variables(draft, near)
    return walk(fields, keys)


def _input(draft: Draft) -> Query[JsonObject]:
    if (document := draft.documents.get(("", INPUT_NOTE))) is None:
        stored = yield from draft.note(INPUT_NOTE, by_reference=True)
        draft.documents["", INPUT_NOTE] = document = references.decode(draft, stored or EMPTY)
    decoded: JsonObject = document
    return decoded


def _variable(draft: Draft, name: Key, near: Place | None) -> Query[Any]:
    if not isinstance(name, str):
        return None
    if (variable := (yield from variables.find(draft, name, near))) is None:
        return draft.blueprint.definition.variables.get(name)
    if variable.value:
        return payloads.decode(variable.value)
    # A large one is decoded once for all the tasks of a step.
    if (known := (variable.key, f"variable {name}")) not in draft.documents:
        draft.documents[known] = payloads.decode((yield from value_of(draft, variable)))
    return draft.documents[known]


def _variables(draft: Draft, near: Place | None) -> Query[JsonObject]:
    values = yield from values_of(draft, (yield from variables.all_at(draft, near)))
    return {name: payloads.decode(value) for name, value in values.items()}


def _small_inputs(draft: Draft) -> Query[tuple[JsonObject, list[str]]]:
    if ("", SMALL_INPUTS_NOTE) not in draft.documents:
        note = yield from draft.decoded_note(SMALL_INPUTS_NOTE, SmallInputs)
        assert note is not None
        small = references.decode(draft, note.values)
        draft.documents["", SMALL_INPUTS_NOTE] = small, note.other_keys
    inputs: tuple[JsonObject, list[str]] = draft.documents["", SMALL_INPUTS_NOTE]
    return inputs


def _of_environment(draft: Draft, keys: tuple[Key, ...]) -> Any:
    name = str(keys[0]) if keys else ""
    if (text := draft.blueprint.extensions.environment.get(name)) is None:
        raise InvalidArgument(f"It reads workflow.env.{name}. {unlisted(name)}")
    if len(keys) == 1:
        return text
    return walk(payloads.parse_document(text.encode(), f"The variable {name}"), keys[1:])


def _of_task(draft: Draft, row: TaskRow, keys: tuple[Key, ...]) -> Query[Any]:
    if not keys:
        whole = yield from _task_fields(draft, row)
        return whole | {
            "input": (yield from _payload(draft, row, "input")),
            "output": (yield from _payload(draft, row, "output")),
        }
    if keys[0] == "output":
        return (yield from _of_output(draft, row, keys[1:]))
    if keys[0] == "input":
        return walk((yield from _payload(draft, row, "input")), keys[1:])
    return walk((yield from _task_fields(draft, row)), keys)


def _of_output(draft: Draft, row: TaskRow, keys: tuple[Key, ...]) -> Query[Any]:
    """Goes down into a join or scope, so that only the task at the end of the path is read."""
    if not (keys and outputs.is_gathered(draft, row)) or row.task.kind is TaskKind.FOR_EACH:
        return walk((yield from _payload(draft, row, "output")), keys)
    place = row.task.place
    if row.task.kind is TaskKind.JOIN:
        member = yield from outputs.join_member(draft, row, str(keys[0]))
        value = (yield from _of_output(draft, member, keys[1:])) if member else None
        # A join leaves out the tasks whose output is empty.
        return value if keys[1:] else value or None
    if row.task.kind is not TaskKind.LOOP:
        if keys[0] != "result":
            fields = payloads.encode((yield from outputs.guard_fields(draft, row)))
            return walk(payloads.decode(fields), keys)
        last = yield from outputs.result_row(draft, row)
        return (yield from _of_output(draft, last, keys[1:])) if last else None
    if not (number := (yield from outputs.kept_round(draft, place, keys[0]))):
        if keys[0] == "iteration":
            return walk((yield from draft.rounds(place)).number, keys[1:])
        return walk((yield from outputs.loop_fields(draft, place)), keys)
    if len(keys) == 1:
        gathered = yield from outputs.round_outputs(draft, place, [number])
        return references.decode(draft, gathered[str(number)])
    node = draft.blueprint.by_ref.get(str(keys[1]))
    if node is None or node.scopes[-1:] != (draft.blueprint.node(place).index,):
        return None
    member = yield from draft.latest_at(Place(node.id, (*place.rounds, number)))
    return (yield from _of_output(draft, member, keys[2:])) if member else None


def _payload(draft: Draft, row: TaskRow, field: str) -> Query[Any]:
    if (document := draft.documents.get((row.task.key, field))) is None:
        if field == "input":
            document = references.decode(draft, outputs.input_of(draft, row))
        else:
            document = references.decode(draft, (yield from outputs.output_of(draft, row)))
        # An open scope's output changes within the step.
        if row.sealed:
            draft.documents[row.task.key, field] = document
    return document


def _task_fields(draft: Draft, row: TaskRow) -> Query[JsonObject]:
    task, progress, outcome = row.task, row.progress, row.outcome
    waited_from = progress.updated_at if progress else task.scheduled_at
    iteration = task.shown_rounds[-1] if task.shown_rounds else 0
    if task.kind is TaskKind.LOOP:
        iteration = (yield from draft.rounds(task.place)).number
    return {
        "status": row.status.value,
        "taskType": task.task_type,
        "taskDefName": task.name,
        "referenceTaskName": task.display_ref,
        "taskId": draft.task_id(task.key),
        "retryCount": task.attempt,
        "pollCount": progress.deliveries if progress else 0,
        "iteration": iteration,
        "scheduledTime": task.scheduled_at,
        "startTime": row.started_at,
        "endTime": outcome.ended_at if outcome else 0,
        "workerId": row.worker_id or None,
        "callbackAfterSeconds": task.wait_seconds or max(row.available_at - waited_from, 0) // 1000,
        "reasonForIncompletion": (outcome.reason if outcome else task.inherited_reason) or None,
        "correlationId": task.correlation_id or None,
        "workflowInstanceId": draft.key.id,
    }
