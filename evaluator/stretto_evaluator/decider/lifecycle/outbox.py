"""A run's dealings with its semaphore, the runs that it starts for certain, and its borrowers.

A message may be lost with the queues. So each is remembered until its effect is seen in the store.
"""

from msgspec import msgpack

from stretto_blueprint import notes
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.lifecycle.end_cause import end_run
from stretto_evaluator.decider.signals import lending
from stretto_evaluator.decider.wiring.filling import resolve
from stretto_model.errors import InvalidArgument
from stretto_model.expressions.java_text import as_text
from stretto_model.expressions.templates import Template
from stretto_model.run.commands import Acquire, Release, Start
from stretto_model.run.keys import semaphore_id
from stretto_model.run.records import REJECTION, Permit
from stretto_model.run.statuses import WorkflowStatus
from stretto_model.run.steps import NeedOthersNotes, NeedRuns, Query


def acquire_permit(draft: Draft) -> Query[None]:
    """Asks for a permit under the limit on runs.

    The run does nothing more until it is admitted. A successor may hold its permit already.
    """
    config, run = draft.blueprint.definition.rate_limit_config, draft.run
    if not (config and config.concurrent_exec_limit):
        release_permit(draft)
        return
    try:
        key = yield from resolve(
            draft, Template({"key": config.rate_limit_key}), "rateLimitKey", None
        )
    except InvalidArgument as error:
        end_run(draft, WorkflowStatus.FAILED, f"rateLimitKey could not be filled in: {error}")
        return
    permit = Permit(
        semaphore_id(run.name, as_text(key["key"])), f"{draft.key.id}/{run.reopen_count}"
    )
    if draft.state.permit and draft.state.permit.semaphore_id == permit.semaphore_id:
        return
    release_permit(draft)
    draft.state.permit = run.queued = permit
    draft.record_changed = True
    _apply(draft, permit)


def release_permit(draft: Draft) -> None:
    state = draft.state
    if permit := state.permit:
        state.releasing.append(permit)
        state.permit = state.run.queued = None
        draft.order(permit.semaphore_id, Release(permit.member, draft.key.id))
        draft.resend_later()


def start_for_certain(draft: Draft, run_id: str, start: Start) -> None:
    draft.write_note(notes.pending_start_note(run_id), msgpack.encode(start))
    draft.state.pending_starts.append(run_id)
    draft.order(run_id, start)
    draft.resend_later()


def check(draft: Draft) -> Query[None]:
    state = draft.state
    overdue = 0 < state.resend_at <= draft.now
    if permit := draft.run.queued:
        yield from _check_permit(draft, permit)
    if state.releasing:
        permit_states = yield NeedOthersNotes([_note(each) for each in state.releasing])
        state.releasing = [
            t
            for t, permit_state in zip(state.releasing, permit_states, strict=True)
            if permit_state != notes.LEFT
        ]
        for permit in state.releasing if overdue else ():
            draft.order(permit.semaphore_id, Release(permit.member, draft.key.id))
    if state.pending_starts:
        runs = yield NeedRuns(state.pending_starts)
        state.pending_starts = [
            each for each, run in zip(state.pending_starts, runs, strict=True) if not run
        ]
        for run_id in state.pending_starts if overdue else ():
            if start := (yield from draft.decoded_note(notes.pending_start_note(run_id), Start)):
                draft.order(run_id, start)
    if overdue and (state.ending or state.stops_children):
        state.stops_children = False
        if state.ending:
            state.ending.scanned = False
        draft.scan_anew()
    if overdue:
        state.resend_at = 0
        if state.is_recalling:
            lending.recall(draft, again=True)
    if state.releasing or state.pending_starts:
        draft.resend_later()


def _check_permit(draft: Draft, permit: Permit) -> Query[None]:
    [permit_state] = yield NeedOthersNotes([_note(permit)])
    if permit_state == notes.ADMITTED:
        draft.run.queued = None
        draft.record_changed = True
    elif permit_state == notes.REJECTED:
        end_run(
            draft, WorkflowStatus.TERMINATED, REJECTION, with_failure_workflow=False, at_once=True
        )
    elif not permit_state:
        _apply(draft, permit)


def _apply(draft: Draft, permit: Permit) -> None:
    config = draft.blueprint.definition.rate_limit_config
    assert config is not None
    limit, may_wait = config.concurrent_exec_limit, config.policy == "QUEUE"
    draft.order(permit.semaphore_id, Acquire(permit.member, draft.key.id, limit, may_wait))


def _note(permit: Permit) -> tuple[str, str]:
    return permit.semaphore_id, notes.permit_note(permit.member)
