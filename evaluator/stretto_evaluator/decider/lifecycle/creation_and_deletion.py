"""How a run comes to be, and how it is deleted."""

from msgspec import structs

from stretto_blueprint import Blueprint
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.lifecycle import continuation, outbox
from stretto_evaluator.decider.lifecycle.end_cause import end_run
from stretto_evaluator.decider.lifecycle.run_input import accept_input
from stretto_evaluator.decider.masks import hide
from stretto_evaluator.decider.signals import lending
from stretto_evaluator.decider.state import FORMAT, Enter, RunState, encode_state
from stretto_model.errors import InvalidArgument
from stretto_model.run.commands import Start
from stretto_model.run.keys import RunKey
from stretto_model.run.records import INPUT_NOTE, Run
from stretto_model.run.statuses import OPEN_RUN, WorkflowStatus
from stretto_model.run.steps import Erasure, Query
from stretto_model.run.writes import Head, Writes


def begin(key: RunKey, blueprint: Blueprint, start: Start, now: int, budget: int) -> Query[Draft]:
    """Raises if the input is refused, unless a run or a schedule waits to be told so."""
    run = structs.replace(start.run, started_at=now)
    state = RunState(run, start.request_id, start.fingerprint, 0, starting=True, format=FORMAT)
    draft = Draft(key, blueprint, state, now, budget)
    draft.record_changed = True
    # With the input itself, since the step may fail before it opens up.
    hide(draft, draft.blueprint.definition.masked_fields)
    draft.then(Enter(blueprint.place(0)))
    if start.handover:
        yield from continuation.take_over(draft, start.handover)
    try:
        yield from accept_input(draft, start.input)
    except InvalidArgument as error:
        if not (run.starter or run.schedule or run.first_id):
            raise
        draft.write_note(INPUT_NOTE, start.input)
        draft.clear_agenda()
        end_run(draft, WorkflowStatus.FAILED, str(error))
    return draft


def open_up(draft: Draft) -> Query[None]:
    """Sets the run's deadline and asks for its permit, after a start or a reopening.

    The step must have the right blueprint by then.
    """
    state, definition = draft.state, draft.blueprint.definition
    state.starting = False
    state.total_tasks = state.total_tasks or draft.blueprint.work_count
    hide(draft, draft.blueprint.definition.masked_fields)
    draft.restart_deadline()
    if (definition.rate_limit_config or state.permit) and not state.ending:
        yield from outbox.acquire_permit(draft)


def delete(draft: Draft) -> None:
    """First the record goes, so that the run is not seen again. Its owner then erases the rest.

    An archived run is erased in the same way, once its record says where it has gone.
    """
    state = draft.state
    if state.delete_requested:
        lending.recall(draft)
    is_busy = (
        state.erasure
        or state.rewind
        or draft.run.status in OPEN_RUN
        or state.releasing
        or state.pending_starts
        or lending.may_lend(state)
    )
    if state.delete_requested and not (state.deleted or is_busy):
        # Only what tells a repeated request from a new one stays.
        draft.state = RunState(
            structs.replace(_blank(draft.run.blueprint), successor_id=draft.run.successor_id),
            state.request_id,
            b"",
            0,
            state.step,
            recent_commands=state.recent_commands,
            delete_requested=True,
            deleted=True,
            erasure=Erasure(state.rows, state.step + 1),
        )
        draft.run = draft.state.run
    draft.effects.erase = draft.state.erasure


def never_to_start() -> Writes:
    """Rows that make a sub-workflow look deleted, so that it never starts once its parent has given
    up.
    """
    state = encode_state(
        RunState(_blank(""), "", b"", 0, step=1, delete_requested=True, deleted=True)
    )
    return Writes(Head(1, state), deleted=True)


def _blank(blueprint: str) -> Run:
    return Run("", 0, blueprint, WorkflowStatus.TERMINATED, "", 0, 0)
