"""The order of a step: commands, reports, the deadline, the tasks named, and then the agenda."""

from collections.abc import Sequence

from stretto_blueprint import Blueprint
from stretto_evaluator.decider import agenda, commands, format_1, growth, stragglers
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.lifecycle import (
    creation_and_deletion,
    forwarding,
    outbox,
    status_notifications,
)
from stretto_evaluator.decider.lifecycle.end_cause import end_run
from stretto_evaluator.decider.reports import Reports
from stretto_evaluator.decider.state import RunState, blueprint_in, decode_state, encode_state
from stretto_model.errors import InvalidArgument, StrettoError, no_such_run
from stretto_model.run.commands import Start, Stop
from stretto_model.run.keys import RunKey
from stretto_model.run.messages import WAKE, Answer, RunMessage
from stretto_model.run.records import TaskRow
from stretto_model.run.statuses import OPEN_RUN, WorkflowStatus
from stretto_model.run.steps import Effects, Query, Step
from stretto_model.run.writes import Head, Writes
from stretto_states.flow import errors


def blueprint_needed(state: bytes | None, messages: Sequence[RunMessage]) -> str:
    """The digest of the blueprint that the next step needs, or nothing."""
    if state:
        return blueprint_in(state)
    first = _first_start(messages)
    return first.run.blueprint if first else ""


def decide(
    key: RunKey,
    blueprint: Blueprint | None,
    state: bytes | None,
    messages: Sequence[RunMessage],
    now: int,
    budget: int,
) -> Query[Step]:
    if blueprint is None:
        return _absent(key, state, messages, no_such_run(key.id))
    try:
        draft = yield from _open(key, blueprint, state, messages, now, budget)
    except InvalidArgument as refusal:
        return _absent(key, state, messages, refusal)
    try:
        yield from _advance(draft, messages)
    except Exception as error:
        # Evaluating again would only fail again, so the half-made step is dropped and the run ends.
        draft = yield from _open(key, blueprint, state, messages, now, budget)
        draft.state.rewind, draft.state.starting = None, False
        end_run(
            draft,
            WorkflowStatus.FAILED,
            f"It could not be evaluated: {error!r}",
            with_failure_workflow=False,
            at_once=True,
        )
        yield from agenda.work(draft, with_output=False)
        growth.report_change(draft)
        if blueprint.definition.workflow_status_listener_enabled:
            yield from status_notifications.notify(draft)
    return draft.finish(state)


def decide_reports(
    key: RunKey, head: Head | None, messages: Sequence[RunMessage], now: int
) -> Query[Step]:
    """Stores the reports among the messages, and leaves it to another step to act on them."""
    step = Step(key, None, Effects())
    reports = Reports(step.effects, now)
    if head is None:
        reports.refuse(messages)
        return step
    state = decode_state(head.state)
    step.effects.root = state.run.root_id or key.id
    yield from _take_reports(reports, state, messages, {})
    progress, results = reports.finish({})
    have_stopped = state.stragglers and stragglers.forget(state, messages, now)
    if progress or results or have_stopped:
        state.step += 1
        after = Head(state.step, encode_state(state), head.wake_at, head.opened_at)
        step.writes = Writes(after, progress=progress, results=results)
    return step


def _take_reports(
    reports: Reports,
    state: RunState,
    messages: Sequence[RunMessage],
    rows: dict[str, TaskRow | None],
) -> Query[None]:
    if state.deleted or state.run.archived_in:
        reports.refuse(messages)
    else:
        yield from reports.take(messages, rows, state.run.blueprint)


def _is_about_a_task(message: RunMessage) -> bool:
    return not message.command and message.subject != WAKE


def _first_start(messages: Sequence[RunMessage]) -> Start | None:
    return next((each.command for each in messages if isinstance(each.command, Start)), None)


def _absent(
    key: RunKey, state: bytes | None, messages: Sequence[RunMessage], error: StrettoError
) -> Step:
    """The step for messages to a run that does not exist, and that they do not start."""
    step, refused = Step(key, None, Effects()), None if state else _first_start(messages)
    Reports(step.effects, 0).refuse(messages)
    for message in messages:
        command = message.command
        if message.is_forwarded:
            forwarding.put_off(step.effects, message)
        elif isinstance(command, Stop):
            step.writes = None if state else creation_and_deletion.never_to_start()
            step.effects.messages.append(
                RunMessage(RunKey(key.namespace, command.parent_id), command.subject)
            )
        elif isinstance(command, Start) and refused and command is not refused:
            # This start's input may be better than that of the one refused.
            step.effects.messages.append(message)
        elif message.ask and command:
            spent = bool(state and isinstance(command, Start) and command.run.idempotency_key)
            answer = Answer(error.code, str(error))
            step.effects.answers.append((message.ask, Answer(spent=True) if spent else answer))
        elif isinstance(command, Start) and (starter := command.run.starter):
            step.effects.messages.append(
                RunMessage(RunKey(key.namespace, starter.run_id), starter.subject)
            )
    return step


def _open(
    key: RunKey,
    blueprint: Blueprint,
    state: bytes | None,
    messages: Sequence[RunMessage],
    now: int,
    budget: int,
) -> Query[Draft]:
    if state:
        draft = Draft(key, blueprint, decode_state(state), now, budget)
        if draft.state.format == 1:
            format_1.convert(draft)
    else:
        start = _first_start(messages)
        assert start is not None
        draft = yield from creation_and_deletion.begin(key, blueprint, start, now, budget)
    if draft.state.stragglers:
        stragglers.forget(draft.state, messages, now)
    ours = yield from forwarding.forward(draft, messages)
    yield from commands.read_ahead(draft, ours)
    for message in ours:
        if message.command:
            try:
                answer = yield from commands.apply(draft, message.command)
            except StrettoError as error:
                answer = Answer(error.code, str(error))
            if message.ask:
                draft.effects.answers.append((message.ask, answer))
    yield from _take_reports(draft.reports, draft.state, messages, draft.rows)
    return draft


def _advance(draft: Draft, messages: Sequence[RunMessage]) -> Query[None]:
    state = draft.state
    if draft.outdated:
        return
    if state.resend_at or state.run.queued:
        yield from outbox.check(draft)
    if state.starting:
        yield from creation_and_deletion.open_up(draft)
    if 0 < state.deadline <= draft.now and not state.ending:
        seconds = draft.blueprint.definition.timeout_seconds
        reason = f"It ran for longer than timeoutSeconds ({seconds})."
        error = errors.error_of(errors.TIMEOUT, reason) if draft.blueprint.program else None
        end_run(draft, WorkflowStatus.TIMED_OUT, reason, error=error)
    if state.run.status in OPEN_RUN or state.rewind:
        keys = list({each.subject: None for each in messages if _is_about_a_task(each)})
        # The replay after a rewind looks at every open task.
        if keys and not state.rewind:
            yield from agenda.recheck(draft, keys)
        yield from agenda.work(draft, with_output=True)
    growth.report_change(draft)
    if draft.blueprint.definition.workflow_status_listener_enabled:
        yield from status_notifications.notify(draft)
    if state.resend_at and not (
        draft.is_held
        or state.ending
        or state.stops_children
        or state.releasing
        or state.pending_starts
        or state.is_recalling
    ):
        state.resend_at = 0
    if state.delete_requested or state.erasure:
        creation_and_deletion.delete(draft)
