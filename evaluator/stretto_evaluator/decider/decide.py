"""The order of a step: commands, the deadline, tasks that were signalled, then the agenda."""

from collections.abc import Sequence

from stretto_evaluator.blueprint import Blueprint
from stretto_evaluator.blueprint.view import SLICE
from stretto_evaluator.decider import commands, ending
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.header import (
    Branch,
    CloseJoin,
    Enter,
    Expand,
    Job,
    Sweep,
    decode_header,
)
from stretto_evaluator.decider.operators import dynamic_fork, fork, join, worker
from stretto_model.definitions import FORK_JOIN, FORK_JOIN_DYNAMIC, JOIN
from stretto_model.errors import StrettoError, no_such_run
from stretto_model.keys import RunKey
from stretto_model.messages import WAKE, Answer, Notice, Signal, Start
from stretto_model.records import Kind, TaskRow
from stretto_model.statuses import OPEN_RUN, WorkflowStatus
from stretto_model.steps import Effects, NeedPage, Reading, Step

_ENTER = {FORK_JOIN: fork.enter, FORK_JOIN_DYNAMIC: dynamic_fork.enter, JOIN: join.enter}


def blueprint_needed(header: bytes | None, signals: Sequence[Signal]) -> str | None:
    if header:
        return decode_header(header).run.blueprint
    start = _first_start(signals)
    return start.run.blueprint if start else None


def decide(
    key: RunKey,
    blueprint: Blueprint | None,
    header: bytes | None,
    signals: Sequence[Signal],
    now: int,
) -> Reading[Step]:
    if blueprint is None:
        error = no_such_run(key.id)
        answers: list[Notice] = [
            Answer(signal.subject, error.code, str(error)) for signal in signals if signal.command
        ]
        return Step(key, None, Effects(notices=answers))
    try:
        draft = _open(key, blueprint, header, signals, now)
        yield from _advance(draft, signals)
    except Exception as error:
        # Evaluating again would only fail again, so the half-made step is dropped and the run ends.
        draft = _open(key, blueprint, header, signals, now)
        draft.end(WorkflowStatus.FAILED, f"It could not be evaluated: {error!r}")
        yield from _work(draft, with_output=False)
    return draft.finish(header)


def _first_start(signals: Sequence[Signal]) -> Start | None:
    return next((each.command for each in signals if isinstance(each.command, Start)), None)


def _open(
    key: RunKey, blueprint: Blueprint, header: bytes | None, signals: Sequence[Signal], now: int
) -> Draft:
    if header:
        draft = Draft(key, blueprint, decode_header(header), now)
    else:
        start = _first_start(signals)
        assert start is not None
        draft = commands.begin(key, blueprint, start, now)
    for signal in signals:
        if signal.command:
            try:
                answer = Answer(signal.subject, created=commands.apply(draft, signal.command))
            except StrettoError as error:
                answer = Answer(signal.subject, error.code, str(error))
            draft.effects.notices.append(answer)
    return draft


def _advance(draft: Draft, signals: Sequence[Signal]) -> Reading[None]:
    header = draft.header
    if 0 < header.deadline <= draft.now:
        seconds = draft.blueprint.definition.timeout_seconds
        draft.end(WorkflowStatus.TIMED_OUT, f"It ran for longer than timeoutSeconds ({seconds}).")
    if header.run.status not in OPEN_RUN:
        return
    keys = [signal.subject for signal in signals if not signal.command and signal.subject != WAKE]
    if keys and not header.ending:
        yield from _look_at(draft, keys)
    yield from _work(draft, with_output=True)


def _look_at(draft: Draft, keys: list[str]) -> Reading[None]:
    yield from draft.load(keys)
    for key in keys:
        if draft.advancing and (not draft.has_room or len(draft.header.agenda) >= SLICE):
            draft.effects.signals.append(Signal(draft.key, key))
        elif (row := draft.rows[key]) and not row.sealed:
            yield from _review(draft, row)


def _review(draft: Draft, row: TaskRow) -> Reading[None]:
    return (join.review if row.task.kind is Kind.JOIN else worker.review)(draft, row)


def _work(draft: Draft, *, with_output: bool) -> Reading[None]:
    """Does jobs until the step is full. They get room of their own, so signals starve none."""
    header = draft.header
    draft.renew_room()
    while header.run.status in OPEN_RUN and (header.ending or draft.advancing):
        if header.ending and not header.open_rows:
            yield from ending.close(draft, with_output=with_output)
        elif header.agenda:
            if not draft.has_room:
                return
            yield from _do(draft, header.agenda.pop())
        elif header.ending:
            draft.then(Sweep(header.sealed_through))
        elif not header.open_rows:
            failure = header.deferred_failure
            draft.end(WorkflowStatus.FAILED if failure else WorkflowStatus.COMPLETED, failure)
        elif header.open_rows == header.open_joins:
            draft.then(Sweep(header.sealed_through, stuck=True))
        else:
            return


def _do(draft: Draft, job: Job) -> Reading[None]:
    match job:
        case Enter(place):
            node = draft.blueprint.nodes[place.node]
            yield from _ENTER.get(node.spec.type, worker.enter)(draft, node, place)
        case Branch():
            fork.begin_branch(draft, job)
        case Expand():
            yield from dynamic_fork.expand(draft, job)
        case CloseJoin(place):
            yield from join.close(draft, place)
        case Sweep():
            yield from _sweep(draft, job)


def _sweep(draft: Draft, job: Sweep) -> Reading[None]:
    header = draft.header
    was_ending = header.ending
    stored: list[TaskRow] = yield NeedPage(job.after_seq, SLICE)
    # This step's copy of a row is the newer, and its own rows are not stored yet.
    rows = [draft.rows.get(row.task.key) or row for row in stored] or draft.added(job.after_seq)
    draft.use_room(len(rows) or SLICE, sum(len(row.task.input) for row in rows))
    if rows and rows[-1].task.seq < header.rows:
        draft.then(Sweep(rows[-1].task.seq, job.stuck))
    for row in rows:
        draft.rows[row.task.key] = row
        if row.sealed or header.ending != was_ending:
            continue
        if header.ending:
            yield from ending.cancel(draft, row)
        elif job.stuck:
            yield from join.give_up(draft, row)
        else:
            yield from _review(draft, row)
            if row.sealed:
                draft.effects.disarm.append(row.task.key)
