"""Applies commands to a run that exists, or refuses them."""

from collections.abc import Sequence
from hashlib import blake2b

from stretto_evaluator.decider import growth, masks, signals, skipping
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.lifecycle.end_cause import end_run
from stretto_evaluator.decider.phases import Move, refusal, require
from stretto_evaluator.decider.rerun import reopening, upgrading
from stretto_evaluator.decider.signals import lending, receipts
from stretto_evaluator.decider.state import RunState
from stretto_model.errors import (
    AlreadyExists,
    InvalidArgument,
    NotFound,
    WrongState,
    no_such_run,
)
from stretto_model.run import commands as asks
from stretto_model.run.commands import Command, Idempotency, Start
from stretto_model.run.failures import CANCELED, Error
from stretto_model.run.messages import Answer, RunMessage
from stretto_model.run.statuses import OPEN_RUN, WorkflowStatus
from stretto_model.run.steps import Erasure, Query

_REMEMBERED_COMMANDS = 16
_MOVES: dict[type[Command], Move] = {
    asks.Pause: Move.PAUSE,
    asks.Resume: Move.RESUME,
    asks.Cancel: Move.CANCEL,
    asks.Terminate: Move.TERMINATE,
    asks.Skip: Move.SKIP,
    asks.Upgrade: Move.UPGRADE,
    asks.Retry: Move.RETRY,
    asks.Rerun: Move.RERUN,
    asks.Restart: Move.RESTART,
    asks.Archive: Move.ARCHIVE,
}
_NEED_SETTLED_ROWS = (Move.SKIP, Move.UPGRADE, Move.RERUN, Move.RESTART)


def read_ahead(draft: Draft, messages: Sequence[RunMessage]) -> Query[None]:
    """Signals come in crowds, and each must be told from a repeat."""
    sent = [each.command for each in messages if isinstance(each.command, asks.SendSignal)]
    if len(sent) > 1:
        yield from receipts.load(draft, list(map(_digest, sent)))


def apply(draft: Draft, command: Command) -> Query[Answer]:
    """Raises a refusal before it has changed anything."""
    state = draft.state
    if isinstance(command, Start):
        return _start_again(draft, command)
    if isinstance(command, asks.Stop):
        _stop(draft, command)
        return Answer()
    if isinstance(command, asks.Overgrown):
        growth.fail_overgrown(draft, command)
        return Answer()
    if isinstance(command, asks.Erased):
        if state.erasure and state.erasure.steps == command.steps:
            state.erasure = None
        return Answer()
    if isinstance(command, asks.Recall):
        yield from lending.give_back(draft, command)
        return Answer()
    if isinstance(command, asks.Returned):
        lending.note_returned(state)
        return Answer()
    if isinstance(command, asks.Hide):
        if not state.deleted:
            masks.hide(draft, command.fields)
        return Answer()
    if _digest(command) in state.recent_commands:
        return Answer()
    if state.deleted or (state.delete_requested and not isinstance(command, asks.Delete)):
        raise no_such_run(draft.key.id)
    if isinstance(command, asks.SendSignal):
        return (yield from signals.accept(draft, command, _digest(command)))
    # A copy of a refused command may come again once the run's status would allow it.
    refused = _digest(command) + b"!"
    if refused in state.recent_commands:
        raise WrongState(f"This request to {draft.key.id} was refused. Send a new one.")
    try:
        if not (yield from _apply(draft, command)):
            return Answer(took_effect=False)
    except WrongState:
        # A parent that is still ending is asked again under the same id.
        if not (isinstance(command, asks.Retry) and command.for_child):
            _remember(state, refused)
        raise
    _remember(state, _digest(command))
    return Answer()


def _remember(state: RunState, digest: bytes) -> None:
    state.recent_commands.append(digest)
    del state.recent_commands[:-_REMEMBERED_COMMANDS]


def _apply(draft: Draft, command: Command) -> Query[bool]:
    state, has_ended = draft.state, draft.run.status not in OPEN_RUN
    if draft.run.archived_in and not isinstance(command, asks.Delete):
        return _refuse_archived(draft, command)
    if isinstance(command, asks.Retry) and command.for_child and not (has_ended or state.ending):
        yield from reopening.expect_child(draft, command.for_child)
        return False
    if state.ending and state.ending.continues and isinstance(command, asks.Pause | asks.Resume):
        state.ending.pauses_successor = isinstance(command, asks.Pause)
        return True
    if move := _MOVES.get(type(command)):
        require(draft.key.id, state, move)
        if move in _NEED_SETTLED_ROWS and (state.rewind or draft.outdated):
            raise WrongState(
                f"The workflow {draft.key.id} is being reopened or upgraded. Try again."
            )
    match command:
        case asks.Pause():
            _set_status(draft, WorkflowStatus.PAUSED)
        case asks.Resume():
            _set_status(draft, WorkflowStatus.RUNNING)
            draft.restart_deadline()
            # Results and timers that came during the pause were left in their rows.
            draft.scan_anew()
            signals.offer_first(draft)
        case asks.Terminate(reason=reason, with_failure_workflow=with_failure_workflow):
            end_run(
                draft,
                WorkflowStatus.TERMINATED,
                reason,
                with_failure_workflow=with_failure_workflow,
                at_once=True,
            )
        case asks.Cancel(reason=reason):
            _cancel(draft, reason or "It was canceled.")
        case asks.Upgrade():
            yield from upgrading.upgrade(draft, command)
        case asks.Review() if draft.advancing:
            draft.scan_anew()
        case asks.Restart():
            yield from reopening.restart(draft, command)
        case asks.Retry():
            return (yield from reopening.retry(draft, command))
        case asks.Rerun():
            if command.only_as_repeat:
                raise refusal(draft.key.id, state, Move.RERUN)
            yield from reopening.rerun(draft, command)
        case asks.Revive(request_id, reopen_count) if (
            has_ended and reopen_count == draft.run.reopen_count
        ):
            if reopening.can_retry(draft):
                yield from reopening.retry(draft, asks.Retry(request_id, resume_children=True))
            else:
                yield from reopening.restart(draft, asks.Restart(request_id, as_rerun=True))
            draft.run.lineage = command.lineage or draft.run.lineage
        case asks.Skip():
            yield from skipping.skip(draft, command)
        case asks.Delete():
            end_run(
                draft,
                WorkflowStatus.TERMINATED,
                "It was deleted.",
                with_failure_workflow=False,
                at_once=True,
            )
            draft.state.delete_requested = True
        case asks.Archive():
            draft.run.archive_asked = draft.record_changed = True
        case asks.Evict():
            return _evict(draft, command)
    return True


def _evict(draft: Draft, command: asks.Evict) -> bool:
    state, run = draft.state, draft.run
    if (
        run.status in OPEN_RUN
        or run.reopen_count != command.reopen_count
        or state.rewind
        or state.releasing
        or state.pending_starts
    ):
        return False
    if lending.may_lend(state):
        lending.recall(draft)
        return False
    run.archived_in, draft.record_changed = command.request_id, True
    state.agenda, state.buffered_signals, state.waiting_signals = [], [], 0
    state.erasure = Erasure(state.rows, state.step + 1, keeps_blobs=True)
    return True


def _refuse_archived(draft: Draft, command: Command) -> bool:
    """Raises, unless the command comes from the engine or asks for what is so already."""
    from_child = isinstance(command, asks.Retry) and command.for_child
    if from_child or isinstance(command, asks.Archive | asks.Evict | asks.Revive | asks.Review):
        return False
    raise WrongState(
        f"The workflow {draft.key.id} is archived, so it can only be read or deleted. "
        "Start another with its input."
    )


def _start_again(draft: Draft, start: Start) -> Answer:
    state = draft.state
    starter, is_same = start.run.starter, start.request_id == state.request_id
    is_news = not (start.handover or (is_same and starter and starter.waits and not state.deleted))
    if starter and is_news:
        draft.tell(starter.run_id, starter.subject)
    if is_same and not state.deleted:
        if start.fingerprint != state.fingerprint:
            raise InvalidArgument(
                f"The request id was already used to start {draft.key.id} with another name or "
                "input. Give each start an id of its own."
            )
        return Answer()
    if is_same or not start.run.idempotency_key:
        raise NotFound(f"The workflow {draft.key.id} was deleted. Start one with a new request id.")
    renews = start.idempotency is Idempotency.FAIL_ON_RUNNING and draft.run.status not in OPEN_RUN
    if state.deleted or renews:
        return Answer(took_effect=False, spent=True)
    if start.idempotency is not Idempotency.RETURN_EXISTING:
        raise AlreadyExists(f"The workflow {draft.key.id} already has this idempotency key.")
    return Answer(took_effect=False)


def _stop(draft: Draft, command: asks.Stop) -> None:
    parent = draft.run.parent
    is_theirs = (
        parent
        and parent.run_id == command.parent_id
        and draft.run.reopen_count <= command.reopen_count
    )
    if not (is_theirs and draft.run.status in OPEN_RUN):
        draft.tell(command.parent_id, command.subject)
    elif command.cleans_up:
        _cancel(draft, command.reason)
    else:
        end_run(
            draft,
            WorkflowStatus.TERMINATED,
            command.reason,
            with_failure_workflow=False,
            at_once=True,
        )


def _cancel(draft: Draft, reason: str) -> None:
    error = Error(CANCELED, reason)
    end_run(draft, WorkflowStatus.TERMINATED, reason, error=error, with_failure_workflow=False)


def _digest(command: Command) -> bytes:
    request = f"{command.tag}/{command.request_id}"
    return blake2b(request.encode(), digest_size=8).digest()


def _set_status(draft: Draft, status: WorkflowStatus) -> None:
    draft.run.status = status
    draft.record_changed = True
