"""Ends a run: cancels what is open, works out the output, and publishes the status last."""

from stretto_evaluator.blueprint.view import is_gathered
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.outcomes import conclude
from stretto_evaluator.decider.wiring import encode_payload, resolve
from stretto_model.errors import InvalidArgument
from stretto_model.payloads import EMPTY
from stretto_model.records import OUTPUT_NOTE, Kind, Outcome, TaskRow
from stretto_model.statuses import TaskStatus, WorkflowStatus
from stretto_model.steps import Reading


def cancel(draft: Draft, row: TaskRow) -> Reading[None]:
    """A result that was acknowledged still stands."""
    if row.task.kind is Kind.WORKER:
        draft.effects.disarm.append(row.task.key)
        if not row.result:
            draft.effects.withdraw.append(row.task.key)
    reason = f"The workflow ended as {draft.header.ending}."
    yield from conclude(
        draft, row, row.result or Outcome(TaskStatus.CANCELED, draft.now, row.output, reason)
    )


def close(draft: Draft, *, with_output: bool) -> Reading[None]:
    """Every row is sealed by now."""
    header, run = draft.header, draft.header.run
    assert header.ending is not None
    try:
        if with_output:
            yield from _write_output(draft)
    except InvalidArgument as error:
        if header.ending is WorkflowStatus.COMPLETED:
            header.ending = WorkflowStatus.FAILED
            header.ending_reason = f"outputParameters could not be filled in: {error}"
    run.status, run.reason, run.ended_at = header.ending, header.ending_reason, draft.now
    header.ending, header.ending_reason = None, ""
    header.agenda.clear()
    draft.record_changed = True


def _write_output(draft: Draft) -> Reading[None]:
    header, output = draft.header, EMPTY
    if template := draft.blueprint.output:
        output = encode_payload((yield from resolve(draft, template, "The output")), "The output")
    elif header.last_key:
        yield from draft.load([header.last_key])
        last = draft.rows[header.last_key]
        if last and is_gathered(last):
            header.run.output_of = header.last_key
        elif last:
            output = last.output
    if output != EMPTY:
        draft.write_note(OUTPUT_NOTE, output)
