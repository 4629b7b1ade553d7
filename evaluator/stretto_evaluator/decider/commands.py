"""Start, pause, resume and terminate."""

from hashlib import blake2b

from msgspec import structs

from stretto_evaluator.blueprint import Blueprint
from stretto_evaluator.blueprint.compiler import with_defaults
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.header import Enter, Header, Sweep
from stretto_model import payloads
from stretto_model.errors import AlreadyExists, InvalidArgument, WrongState
from stretto_model.keys import Place, RunKey
from stretto_model.messages import Command, Pause, Resume, Review, Start, Terminate
from stretto_model.records import INPUT_NOTE
from stretto_model.statuses import OPEN_RUN, WorkflowStatus

_REMEMBERED_COMMANDS = 16


def begin(key: RunKey, blueprint: Blueprint, start: Start, now: int) -> Draft:
    run = structs.replace(start.run, started_at=now)
    header = Header(run, start.request_id, start.fingerprint, blueprint.worker_count)
    draft = Draft(key, blueprint, header, now)
    draft.record_changed = True
    input = start.input
    if defaults := blueprint.definition.input_template:
        input = payloads.encode(with_defaults(payloads.decode(input), defaults))
    draft.write_note(INPUT_NOTE, input)
    _restart_deadline(draft)
    draft.then(Enter(Place(0)))
    return draft


def apply(draft: Draft, command: Command) -> bool:
    """Raises the refusal, if any. Returns False for a start that found another's run."""
    if isinstance(command, Start):
        return _is_same_start(draft, command)
    if has_applied(draft.header, command):
        return True
    match command:
        case Pause():
            _pause(draft)
        case Resume():
            _resume(draft)
        case Terminate():
            _terminate(draft, command.reason)
        case Review():
            if draft.advancing:
                _review_all(draft.header)
    recent = draft.header.recent_commands
    recent.append(_digest(command))
    del recent[:-_REMEMBERED_COMMANDS]
    return True


def has_applied(header: Header, command: Command) -> bool:
    return _digest(command) in header.recent_commands


def _digest(command: Command) -> bytes:
    request = f"{type(command).__name__}/{command.request_id}"
    return blake2b(request.encode(), digest_size=8).digest()


def _is_same_start(draft: Draft, start: Start) -> bool:
    header = draft.header
    if start.request_id == header.request_id:
        if start.fingerprint != header.fingerprint:
            raise InvalidArgument(
                f"The request id was already used to start {draft.key.id} with another name or "
                "input. Give each start an id of its own."
            )
        return True
    if start.fail_if_exists:
        raise AlreadyExists(f"The workflow {draft.key.id} already has this idempotency key.")
    return False


def _status(draft: Draft) -> WorkflowStatus:
    return draft.header.ending or draft.header.run.status


def _refusal(draft: Draft, verb: str) -> WrongState:
    return WrongState(f"The workflow {draft.key.id} is {_status(draft)}, so it cannot be {verb}.")


def _set_status(draft: Draft, status: WorkflowStatus) -> None:
    draft.header.run.status = status
    draft.record_changed = True


def _pause(draft: Draft) -> None:
    if _status(draft) not in OPEN_RUN:
        raise _refusal(draft, "paused")
    _set_status(draft, WorkflowStatus.PAUSED)


def _resume(draft: Draft) -> None:
    if _status(draft) is not WorkflowStatus.PAUSED:
        raise _refusal(draft, "resumed")
    _set_status(draft, WorkflowStatus.RUNNING)
    _restart_deadline(draft)
    # Results and timers that came during the pause were left in their rows.
    _review_all(draft.header)


def _review_all(header: Header) -> None:
    others = [job for job in header.agenda if not isinstance(job, Sweep)]
    header.agenda = [Sweep(header.sealed_through), *others]


def _terminate(draft: Draft, reason: str) -> None:
    if _status(draft) in OPEN_RUN:
        draft.end(WorkflowStatus.TERMINATED, reason)
    elif _status(draft) is not WorkflowStatus.TERMINATED:
        raise _refusal(draft, "terminated")


def _restart_deadline(draft: Draft) -> None:
    definition = draft.blueprint.definition
    if definition.timeout_seconds and definition.timeout_policy == "TIME_OUT_WF":
        draft.header.deadline = draft.now + definition.timeout_seconds * 1000
