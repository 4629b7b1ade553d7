"""TRY: a body, perhaps tried again, then perhaps a handler, and then what always runs.

Each try of the body is an attempt of the TRY's own row.
"""

from msgspec import structs

from stretto_blueprint import Node
from stretto_blueprint.notes import Failure, Scope, Stage, Trial
from stretto_evaluator.decider import stopping, variables
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.rerun import replay
from stretto_evaluator.decider.scopes.parts import ScopeKind, begin_part, finish
from stretto_evaluator.decider.wiring.filling import resolve
from stretto_model import payloads, reasons
from stretto_model.definition.definitions import THROW
from stretto_model.definition.scopes import number
from stretto_model.errors import InvalidArgument
from stretto_model.run.failures import CANCELED, INVALID_TASK, TIMEOUT, Error
from stretto_model.run.keys import Place, place_in
from stretto_model.run.records import Outcome, TaskKind, TaskRow
from stretto_model.run.statuses import TaskStatus, WorkflowStatus
from stretto_model.run.steps import Query


def _enter(draft: Draft, row: TaskRow) -> Query[None]:
    place = row.task.place
    trial = yield from draft.begin_progress(place, Trial(reopen_count=draft.run.reopen_count))
    trial.before_body = yield from variables.snapshot(draft, place)
    yield from draft.begin_scope(place)
    yield from _begin(draft, row, trial, Stage.BODY)


def _resume(draft: Draft, row: TaskRow) -> Query[None]:
    place = row.task.place
    trial = yield from draft.trial(place)
    stage: Stage | None = trial.stage
    if trial.reopen_count != draft.run.reopen_count:
        stage = trial.stage_to_resume
        trial.reopen_count, trial.retries, trial.wake_at = draft.run.reopen_count, {}, 0
        trial.runs_again = stage is Stage.HANDLER or (
            stage is Stage.FINALLY and bool(trial.failure)
        )
        if stage is not Stage.FINALLY and stage is not None:
            trial.failure = None
        if stage is Stage.BODY and trial.stage is not Stage.BODY:
            yield from variables.restore(draft, place, trial.after_body)
            body, *later = trial.passes
            first = body + 1 if body else min(filter(None, later))
            trial.undone.append((first, trial.last_pass))
        trial.clean_up_failure = None
        if stage is Stage.FINALLY and trial.left_by:
            yield from replay.end_again(draft, (yield from draft.row(trial.left_by)))
    if stage is Stage.HANDLER and trial.caught:
        # An upgrade may have moved or dropped it.
        trial.handler = _handler_for(draft.blueprint.node(place), trial.caught)
    if stage is None:
        yield from _run_again(draft, row, trial)
    elif stage is Stage.HANDLER and trial.handler is None:
        trial.failure, trial.failed_in = trial.caught, Stage.BODY
        yield from _begin_finally(draft, row, trial)
    elif trial.is_delayed and trial.wake_at:
        yield from _review(draft, row)
    else:
        # A try that was stopped during its delay has no pass to replay.
        yield from _begin(draft, row, trial, stage, replays=bool(trial.passes[stage]))


def _review(draft: Draft, row: TaskRow) -> Query[None]:
    place = row.task.place
    trial = yield from draft.trial(place)
    if trial.wake_at > draft.now:
        draft.wake(row.task.key, trial.wake_at)
    elif trial.is_delayed:
        _end_timer(draft, row, trial)
        yield from _begin(draft, row, trial, Stage.BODY)
    elif trial.wake_at:
        trial.wake_at = 0
        message = f"not finished within timeoutSeconds ({trial.seconds:g})"
        yield from _fail_body(draft, row, trial, TaskStatus.TIMED_OUT, Error(TIMEOUT, message))


def _cancel(draft: Draft, row: TaskRow) -> Query[None]:
    place = row.task.place
    trial, node = (yield from draft.trial(place)), draft.blueprint.node(place)
    was_delayed = trial.is_delayed
    _end_timer(draft, row, trial)
    if was_delayed:
        yield from _handle_cancellation(draft, row, trial)
    elif not _is_clean_up(node, trial):
        stopping.unwind(draft, place, _part(node, trial), trial.passes[trial.stage])


def _ended(draft: Draft, row: TaskRow, key: Place, scope: Scope) -> Query[None]:
    trial, node = (yield from draft.trial(key)), draft.blueprint.node(key)
    failure = scope.failure or scope.deferred
    _end_timer(draft, row, trial)
    if trial.stage is Stage.BODY:
        trial.after_body = yield from variables.snapshot(draft, key)
    if not _is_clean_up(node, trial) and (yield from stopping.is_stopping(draft, key)):
        trial.left_by = _left_by(draft, key)
        yield from (_begin_finally if trial.left_by else _handle_cancellation)(draft, row, trial)
    elif trial.stage is Stage.BODY:
        yield from _body_ended(draft, row, trial, failure)
    elif trial.stage is Stage.HANDLER:
        _handler_ended(draft, trial, failure)
        yield from _begin_finally(draft, row, trial)
    else:
        trial.is_finished = failure is None
        if failure:
            trial.clean_up_failure = stopping.after(trial.clean_up_failure, failure)
        yield from _close(draft, row, trial)


def _begin(
    draft: Draft, row: TaskRow, trial: Trial, stage: Stage, *, replays: bool = False
) -> Query[None]:
    place = row.task.place
    node = draft.blueprint.node(place)
    if not replays:
        trial.last_pass += 1
        trial.passes[stage] = trial.last_pass
    trial.passes[stage + 1 :] = [0] * (Stage.FINALLY - stage)
    trial.stage, trial.is_finished, trial.is_delayed = stage, False, False
    scope = yield from draft.scope(place)
    begin_part(draft, place, scope, _part(node, trial), trial.passes[stage], replays=replays)
    if stage is not Stage.FINALLY:
        trial.left_by = ""
        trial.result = draft.blueprint.last_in(place, _part(node, trial), trial.passes[stage])
    if stage is not Stage.BODY:
        return
    trial.caught = trial.handler = None
    yield from _set_deadline(draft, row, trial)


def _set_deadline(draft: Draft, row: TaskRow, trial: Trial) -> Query[None]:
    """Sets a try's deadline.

    One that an upgrade has changed still counts from when the try began.
    """
    place = row.task.place
    call = draft.blueprint.node(place).call
    written, began_at = str(call.spec.timeout_seconds), draft.now
    if trial.wake_at and written != trial.timeout_written:
        began_at = trial.wake_at - round(1000 * trial.seconds)
        _end_timer(draft, row, trial)
    if call.options and not trial.wake_at:
        try:
            given = yield from resolve(draft, call.options, "Its timeoutSeconds", place)
            trial.seconds = number("timeoutSeconds", given["timeoutSeconds"])
        except InvalidArgument as error:
            status = TaskStatus.FAILED_WITH_TERMINAL_ERROR
            yield from _fail_body(draft, row, trial, status, Error(INVALID_TASK, str(error)))
            return
        trial.wake_at = began_at + round(1000 * trial.seconds) if trial.seconds else 0
        trial.timeout_written = written
    if trial.wake_at:
        draft.wake(row.task.key, trial.wake_at)


def _fail_body(
    draft: Draft, row: TaskRow, trial: Trial, status: TaskStatus, error: Error
) -> Query[None]:
    if not (scope := (yield from draft.scope(row.task.place))).is_stopped:
        scope.failure = stopping.own_failure(row, status, error)
        stopping.stop(draft, row.task.place, scope, 0, trial.passes[Stage.BODY])


def _body_ended(draft: Draft, row: TaskRow, trial: Trial, failure: Failure | None) -> Query[None]:
    node = draft.blueprint.node(row.task.place)
    trial.caught, trial.failure, trial.failed_in = failure, failure, Stage.BODY
    for position, rule in enumerate(node.call.spec.retry):
        if failure and failure.error.is_among(rule.errors):
            if (count := trial.retries.get(position, 0)) >= rule.retry_count:
                break
            trial.retries[position] = count + 1
            delay_ms = rule.delay_ms(count, draft.task_id(row.task.key))
            yield from _try_again(draft, row, trial, failure, delay_ms)
            return
    trial.handler = _handler_for(node, failure) if failure else None
    if trial.handler is None:
        yield from _begin_finally(draft, row, trial)
    else:
        trial.failure = None
        yield from _begin(draft, row, trial, Stage.HANDLER)


def _handle_cancellation(draft: Draft, row: TaskRow, trial: Trial) -> Query[None]:
    trial.failure, trial.failed_in = stopping.cancellation(draft), trial.stage
    trial.runs_again = False
    position = _handler_for(draft.blueprint.node(row.task.place), trial.failure)
    if position is None:
        yield from _begin_finally(draft, row, trial)
    else:
        trial.handler, trial.caught, trial.failed_in = position, trial.failure, Stage.HANDLER
        yield from _begin(draft, row, trial, Stage.HANDLER)


def _handler_for(node: Node, failure: Failure) -> int | None:
    is_canceled = _is_cancellation(failure)
    for position, handler in enumerate(node.call.spec.catch):
        if handler.is_clean_up if is_canceled else failure.error.is_among(handler.errors):
            return position
    return None


def _handler_ended(draft: Draft, trial: Trial, failure: Failure | None) -> None:
    caught = trial.caught
    assert caught is not None
    is_meant = failure is None or _was_thrown(draft, failure.error, caught.error)
    trial.failed_in = Stage.BODY if is_meant else Stage.HANDLER
    trial.runs_again &= is_meant
    if _is_cancellation(caught):
        trial.failure, trial.clean_up_failure = caught, None if is_meant else failure
    elif failure and not is_meant:
        reason = reasons.followed_by(failure.reason, f"It was handling this: {caught.reason}")
        trial.failure = structs.replace(failure, reason=reason)
    else:
        trial.failure = failure


def _begin_finally(draft: Draft, row: TaskRow, trial: Trial) -> Query[None]:
    if draft.blueprint.node(row.task.place).parts[-1] is None:
        return _close(draft, row, trial)
    return _begin(draft, row, trial, Stage.FINALLY)


def _close(draft: Draft, row: TaskRow, trial: Trial) -> Query[None]:
    place, failure, in_clean_up = row.task.place, trial.failure, trial.clean_up_failure
    if (yield from stopping.is_stopping(draft, place)):
        if in_clean_up:
            yield from stopping.fail_clean_up(draft, place, in_clean_up)
        yield from finish(draft, row, in_clean_up or stopping.cancellation(draft))
    elif in_clean_up:
        first = None if failure and _is_cancellation(failure) else failure
        yield from finish(draft, row, stopping.after(first, in_clean_up))
    elif failure and trial.runs_again:
        yield from _run_again(draft, row, trial)
    else:
        yield from finish(draft, row, failure)


def _run_again(draft: Draft, row: TaskRow, trial: Trial) -> Query[None]:
    """Runs the body again for an operator's retry, once clean-up has undone it."""
    assert trial.failure is not None
    yield from variables.restore(draft, row.task.place, trial.before_body)
    trial.undone = [(1, trial.last_pass)]
    yield from _try_again(draft, row, trial, trial.failure, 0)


def _try_again(
    draft: Draft, row: TaskRow, trial: Trial, failure: Failure, delay_ms: int
) -> Query[None]:
    task, output = row.task, payloads.encode({"error": failure.error.as_json()})
    outcome = Outcome(failure.status, draft.now, output, failure.reason, retried=True)
    draft.seal(row, structs.replace(outcome, held_back=True, error=failure.error))
    row = draft.add_operator(task.place, TaskKind.TRY, attempt=task.attempt + 1)
    row.task.previous_failure, row.task.previous_key = failure.reason, task.key
    row.task.first_scheduled_at = task.first_scheduled_at
    trial.passes, trial.stage, trial.worked_in = [0, 0, 0], Stage.BODY, Stage.BODY
    trial.failure, trial.handler, trial.runs_again = None, None, False
    if delay_ms:
        row.task.available_at = trial.wake_at = draft.now + delay_ms
        trial.is_delayed = True
        draft.state.delays += 1
        draft.wake(row.task.key, trial.wake_at)
    else:
        yield from _begin(draft, row, trial, Stage.BODY)


def _end_timer(draft: Draft, row: TaskRow, trial: Trial) -> None:
    if trial.wake_at > draft.now:
        draft.effects.disarm.append(row.task.key)
    draft.state.delays -= trial.is_delayed
    trial.wake_at, trial.is_delayed = 0, False


def _part(node: Node, trial: Trial) -> int:
    if trial.stage is Stage.HANDLER and trial.handler is not None:
        # An upgrade may have dropped the handler, which counts as empty until the replay comes.
        return trial.handler + 1 if trial.handler + 2 < len(node.parts) else len(node.parts)
    return 0 if trial.stage is Stage.BODY else len(node.parts) - 1


def _is_clean_up(node: Node, trial: Trial) -> bool:
    if trial.stage is Stage.HANDLER and (part := _part(node, trial)) < len(node.parts):
        return node.call.spec.catch[part - 1].is_clean_up
    return trial.stage is Stage.FINALLY


def _left_by(draft: Draft, place: Place) -> str:
    """The key of the task that is completing the run, if that is inside the TRY at this place."""
    ending = draft.state.ending
    if not (ending and ending.key and ending.status is WorkflowStatus.COMPLETED):
        return ""
    return ending.key if draft.blueprint.is_inside(place_in(ending.key), place) else ""


def _is_cancellation(failure: Failure) -> bool:
    return failure.error.name == CANCELED and not failure.error.key


def _was_thrown(draft: Draft, error: Error, caught: Error) -> bool:
    """Whether a handler ended as it was written to: it passed the error on, or gave another."""
    if error.key == caught.key:
        return True
    source = draft.blueprint.by_id.get(place_in(error.key).node)
    return source is not None and source.type == THROW


TRY = ScopeKind(_enter, _resume, _review, _ended, _cancel)
