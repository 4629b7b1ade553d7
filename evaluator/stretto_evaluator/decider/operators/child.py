"""SUB_WORKFLOW and START_WORKFLOW.

The task believes only the other run's record. Whenever it is woken it reads that, and sends
again whatever has not taken effect, so no message between the two needs to survive.
"""

from collections.abc import Sequence

from stretto_blueprint import TaskSpec
from stretto_blueprint.notes import reopen_count_note
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.lifecycle.launches import (
    ROW_FIELDS,
    Launch,
    choose_id,
    freeze,
    place_below,
    read_launch,
    start_command,
)
from stretto_evaluator.decider.masks import hide
from stretto_evaluator.decider.operators.operator import Operator, completed
from stretto_evaluator.decider.stopping import unplaced
from stretto_evaluator.decider.wiring.filling import encode_payload, resolve
from stretto_model import payloads
from stretto_model.definition import definitions as types
from stretto_model.errors import InvalidArgument, StrettoError
from stretto_model.expressions.secrets import SecretRefs, refs_below
from stretto_model.payloads import EMPTY, JsonObject
from stretto_model.run import blob_refs, chains
from stretto_model.run.commands import Idempotency, Revive, Stop
from stretto_model.run.keys import Place
from stretto_model.run.records import OUTPUT_NOTE, Outcome, Run, Starter, TaskKind, TaskRow
from stretto_model.run.statuses import RETRIABLE, TaskStatus, WorkflowStatus
from stretto_model.run.steps import BlueprintRef, NeedArchivedNote, NeedOthersNotes, NeedRuns, Query

# A run that another started does not know who waits for it.
_STRANGER_MS = 1_000
_STATUS_AFTER = {
    WorkflowStatus.COMPLETED: TaskStatus.COMPLETED,
    WorkflowStatus.FAILED: TaskStatus.FAILED,
    WorkflowStatus.TIMED_OUT: TaskStatus.TIMED_OUT,
    WorkflowStatus.TERMINATED: TaskStatus.CANCELED,
}


def load(draft: Draft, rows: Sequence[TaskRow | None]) -> Query[None]:
    """Reads these tasks' runs together, and the outputs of those that have ended.

    For a run that has continued as new, the newest of its chain stands in.
    """
    tasks = {row.task.child_id: row for row in rows if row and row.task.child_id}
    ids, ended = [run_id for run_id in tasks if ("run", run_id) not in draft.facts], []
    for run_id, first in zip(ids, (yield NeedRuns(ids)) if ids else (), strict=True):
        steps, run = yield from chains.steps_ahead(run_id, first)
        draft.facts["run", run_id] = run
        if steps:
            draft.facts["newest", run_id] = chains.successor_id(run_id, steps)
        if isinstance(run, Run):
            hide(draft, run.masked_fields)
            if chains.is_over(run) and not tasks[run_id].sealed:
                ended.append(run_id)
    if ended:
        outputs = yield NeedOthersNotes([(_newest(draft, each), OUTPUT_NOTE) for each in ended])
        draft.facts |= {
            ("output", each): output for each, output in zip(ended, outputs, strict=True)
        }


def _newest(draft: Draft, run_id: str) -> str:
    return str(draft.facts.get(("newest", run_id), run_id))


def run_of(draft: Draft, row: TaskRow) -> Query[Run | str | None]:
    yield from load(draft, [row])
    run: Run | str | None = draft.facts["run", row.task.child_id]
    return run


def stop(draft: Draft, row: TaskRow, reason: str) -> Query[Outcome | None]:
    """Gives the task's outcome once its run has ended, and until then tells it to."""
    task, run = row.task, (yield from run_of(draft, row))
    reopen_count = run.reopen_count if isinstance(run, Run) else 0
    canceled = Outcome(
        TaskStatus.CANCELED, draft.now, reason=reason, child_reopen_count=reopen_count
    )
    if isinstance(run, str):
        return canceled
    if run and chains.is_over(run):
        if outcome := (yield from _outcome(draft, row, run)):
            return outcome
        # The child has been told to resume and may yet do so. It must, to be stopped after that.
        reopen_count += 1
    elif run and run.parent != _starter(draft, row):
        return (yield from _outcome(draft, row, run)) or canceled
    cleans_up = draft.state.ending is None or draft.state.ending.cleans_up
    request_id = f"{task.key}/{reopen_count}/{cleans_up:d}"
    stop = Stop(request_id, reason, draft.key.id, task.key, reopen_count, cleans_up)
    draft.order(_newest(draft, task.child_id), stop)
    # Clean-up may take days, and its end is announced like any other.
    if not (cleans_up and run and run.is_ending_for_good):
        draft.state.stops_children = True
        draft.resend_later()
    return None


def _prepare(draft: Draft, call: TaskSpec, place: Place, inputs: JsonObject) -> Query[JsonObject]:
    if call.options is None:
        # A DYNAMIC task has the row's fields among its inputs.
        return inputs
    given = (yield from resolve(draft, call.options, "subWorkflowParam", place))["subWorkflowParam"]
    name, version = given.get("name"), given.get("version")
    if version is None and isinstance(name, str):
        version = draft.blueprint.child_versions.get(name)
    definition = call.spec.inline_definition or given.get("workflowDefinition")
    request = given | {"version": version, "workflowDef": definition, "input": inputs}
    return {field: request.get(key) for key, field in ROW_FIELDS.items()}


def _launch_of(row: TaskRow) -> Launch:
    inputs = payloads.decode(row.task.input)
    if row.task.task_type == types.START_WORKFLOW:
        return read_launch(inputs.get("startWorkflow"), "startWorkflow")
    request = {key: inputs.get(field) for key, field in ROW_FIELDS.items()}
    if request["input"] is None:
        request["input"] = {k: v for k, v in inputs.items() if k not in ROW_FIELDS.values()}
    return read_launch(request, "subWorkflowParam")


def _secrets_passed(row: TaskRow) -> SecretRefs:
    """The references within what `_launch_of` takes as the other run's input."""
    task, field = row.task, ROW_FIELDS["input"]
    if not task.secrets:
        return ()
    if task.task_type == types.START_WORKFLOW:
        return refs_below(task.secrets, ("startWorkflow", "input"))
    is_nested = payloads.decode(task.input).get(field) is not None
    return refs_below(task.secrets, (field,) if is_nested else ())


def _is_from_data(draft: Draft, row: TaskRow, launch: Launch) -> bool:
    written = draft.blueprint.node(row.task.place).call.spec.inline_definition
    return bool(launch.workflow_def) and (draft.run.from_data or launch.workflow_def != written)


def _starter(draft: Draft, row: TaskRow) -> Starter:
    return Starter(draft.key.id, row.task.key, waits=row.task.task_type == types.SUB_WORKFLOW)


def _act(draft: Draft, row: TaskRow, fresh: bool) -> Query[Outcome | None]:
    task = row.task
    if fresh:
        launch = _launch_of(row)
        # The row shows the other run's input from this step on, though that may start later.
        if isinstance(found := (yield from freeze(draft, launch)), BlueprintRef):
            hide(draft, found.masked_fields)
        task.child_id = yield from choose_id(launch, draft.task_id(task.key))
        if not launch.idempotency_key:
            draft.facts["run", task.child_id] = None
    # A retry at once would otherwise begin within this call, however many there are.
    if task.available_at > draft.now or (fresh and task.attempt):
        draft.wake(task.key, task.available_at)
        return None
    run = yield from run_of(draft, row)
    if isinstance(run, str):
        return Outcome(TaskStatus.CANCELED, draft.now, reason="Its workflow was deleted.")
    if run is None:
        return (yield from _start(draft, row))
    if run.starter != _starter(draft, row):
        if _launch_of(row).idempotency_strategy is not Idempotency.RETURN_EXISTING:
            raise InvalidArgument(f"The workflow {task.child_id} already has its idempotency key.")
        draft.wake(task.key, draft.now + _STRANGER_MS)
    return (yield from _outcome(draft, row, run))


def _start(draft: Draft, row: TaskRow) -> Query[Outcome | None]:
    task, launch = row.task, _launch_of(row)
    try:
        start = yield from start_command(draft, launch, _starter(draft, row))
    except InvalidArgument:
        raise
    except StrettoError as error:
        # The child's definition may be registered by the next attempt.
        return Outcome(TaskStatus.FAILED, draft.now, reason=str(error))
    start.run.secrets, start.run.from_data = _secrets_passed(row), _is_from_data(draft, row, launch)
    start.run.precedes_clean_up = task.precedes_clean_up and task.task_type == types.SUB_WORKFLOW
    hide(draft, start.run.masked_fields)
    draft.order(task.child_id, start)
    return None


def _outcome(draft: Draft, row: TaskRow, run: Run) -> Query[Outcome | None]:
    task = row.task
    if task.task_type == types.START_WORKFLOW:
        return completed(draft, {"workflowId": task.child_id})
    if not chains.is_over(run):
        return None
    newest_id = _newest(draft, task.child_id)
    if (
        draft.run.reopen_count
        and not run.archived_in
        and (yield from draft.note(reopen_count_note(task.key))) == b"%d" % run.reopen_count
    ):
        request_id = f"{draft.task_id(task.key)}/{run.reopen_count}"
        lineage = place_below(draft, _starter(draft, row))
        draft.order(newest_id, Revive(request_id, run.reopen_count, lineage))
        return None
    if ("output", task.child_id) not in draft.facts:
        [draft.facts["output", task.child_id]] = yield NeedOthersNotes([(newest_id, OUTPUT_NOTE)])
    theirs = draft.facts["output", task.child_id]
    if theirs is None and run.starter != _starter(draft, row):
        theirs = yield from _archived_output(newest_id)
    status, reason = _STATUS_AFTER[run.status], run.reason
    try:
        output = payloads.decode((yield from blob_refs.resolved(theirs or EMPTY, newest_id)))
        stored = encode_payload({"subWorkflowId": task.child_id} | output, "Its output")
    except InvalidArgument as error:
        status, stored, reason = TaskStatus.FAILED_WITH_TERMINAL_ERROR, EMPTY, str(error)
    reason = "" if status is TaskStatus.COMPLETED else reason
    outcome = Outcome(status, draft.now, stored, reason, child_reopen_count=run.reopen_count)
    if run.error and status in RETRIABLE:
        outcome.error = unplaced(run.error)
    return outcome


def _archived_output(run_id: str) -> Query[bytes | None]:
    """A run stays in the hot store for its own parent, and not for others that wait for it."""
    [run] = yield NeedRuns([run_id])
    if not (isinstance(run, Run) and run.archived_in):
        return None
    output: bytes | None = yield NeedArchivedNote(run_id, run, OUTPUT_NOTE)
    return output


SUB_WORKFLOW = Operator(TaskKind.CHILD, _act, _prepare)
START_WORKFLOW = Operator(TaskKind.CHILD, _act)
