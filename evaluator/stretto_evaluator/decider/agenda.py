"""Does a run's jobs until the step is full, and notices when there is nothing left to do."""

from stretto_blueprint.view import SLICE
from stretto_evaluator.decider import (
    attempts,
    cancelling,
    entering,
    scopes,
    signals,
    stopping,
    stragglers,
)
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.lifecycle import ending
from stretto_evaluator.decider.lifecycle.end_cause import end_run
from stretto_evaluator.decider.operators import child, dynamic_fork, fork, join
from stretto_evaluator.decider.outcomes import is_ahead
from stretto_evaluator.decider.paging import next_rows
from stretto_evaluator.decider.rerun import replay, rewinding
from stretto_evaluator.decider.state import (
    Branch,
    Enter,
    Expand,
    Job,
    Offer,
    Recheck,
    Redo,
    ScanOpen,
    Unwind,
    UnwindFanOut,
)
from stretto_model.run.records import CONTAINERS, PASSIVE, TaskRow
from stretto_model.run.statuses import OPEN_RUN, WorkflowStatus
from stretto_model.run.steps import Query


def recheck(draft: Draft, keys: list[str]) -> Query[None]:
    """Looks at the tasks that were woken."""
    yield from draft.load(keys)
    rows, has_children = [], False
    for key in keys:
        if (row := draft.rows[key]) and not row.sealed:
            rows.append(row)
            has_children = has_children or bool(row.task.child_id)
    if has_children:
        yield from child.load(draft, rows)
    for row in rows:
        if (not draft.has_budget or len(draft.state.agenda) >= SLICE) and draft.advancing:
            draft.wake(row.task.key)
        elif not row.sealed:
            yield from _review(draft, row)
            if draft.touched:
                yield from scopes.notice_ends(draft)


def work(draft: Draft, *, with_output: bool) -> Query[None]:
    """Jobs get a budget of their own, so that messages starve none."""
    state = draft.state
    draft.renew_budget()
    while True:
        if draft.touched:
            yield from scopes.notice_ends(draft)
        if state.rewind:
            if draft.outdated or not draft.has_budget:
                return
            yield from rewinding.rewind(draft, state.rewind)
        elif state.run.status not in OPEN_RUN:
            return
        elif state.ending and not state.open_rows:
            if state.rejoining and not (yield from replay.stop_rejoining(draft)):
                return
            if state.stragglers and stragglers.hold_end(draft):
                return
            yield from ending.close(draft, with_output=with_output)
        elif not draft.advancing:
            if not state.ending or state.ending.scanned or not draft.has_budget:
                return
            yield from _cancel_some(draft)
        elif state.agenda:
            if draft.is_held or not draft.has_budget:
                return
            yield from _do(draft, draft.next_job())
        elif not state.open_rows:
            failure = state.deferred_failure
            status = WorkflowStatus.FAILED if failure else WorkflowStatus.COMPLETED
            end_run(draft, status, failure, error=state.deferred_error)
        elif state.open_rows == state.open_passive and not state.delays:
            draft.then(ScanOpen(state.sealed_through, stuck=True))
        else:
            return


def _review(draft: Draft, row: TaskRow) -> Query[None]:
    task = row.task
    may_stop = draft.state.ending or task.place.rounds
    if may_stop and (yield from stopping.is_stopping(draft, task.place)):
        # A pause holds up the unwinding of a scope, which resuming takes up again.
        if draft.advancing or draft.state.ending:
            yield from cancelling.cancel(draft, row)
    elif task.kind not in PASSIVE:
        yield from attempts.review(draft, row)
    elif draft.advancing and not (yield from is_ahead(draft, task.place)):
        kind = scopes.KINDS.get(task.kind)
        yield from (kind.review if kind else join.review)(draft, row)


def _do(draft: Draft, job: Job) -> Query[None]:
    match job:
        case Enter():
            return entering.enter(draft, job)
        case Branch():
            return fork.begin_branch(draft, job)
        case Expand():
            return dynamic_fork.expand(draft, job)
        case Recheck():
            return _recheck_place(draft, job)
        case Offer():
            return signals.offer(draft, job)
        case ScanOpen():
            return _scan_open(draft, job)
        case Unwind():
            return cancelling.unwind(draft, job)
        case UnwindFanOut():
            return cancelling.unwind_fan_out(draft, job)
    assert isinstance(job, Redo), "converting a state of format 1 takes its Repeat off the agenda"
    return replay.retry_left_behind(draft, job)


def _recheck_place(draft: Draft, job: Recheck) -> Query[None]:
    # A join that has not been reached yet finds its full tally when it is.
    if (row := (yield from draft.latest_at(job.place))) and not row.sealed:
        yield from _review(draft, row)


def _scan_open(draft: Draft, job: ScanOpen) -> Query[None]:
    rows = yield from _open_rows(draft, job)
    if job.after_seq < draft.state.rows:
        draft.then(job)
    for row in rows:
        if not draft.advancing:
            return
        if row.sealed:
            continue
        if not job.stuck:
            yield from _review(draft, row)
            yield from scopes.notice_ends(draft)
            if row.sealed:
                draft.effects.disarm.append(row.task.key)
        elif row.task.kind not in CONTAINERS:
            # If it was optional, the run may be stuck no longer.
            draft.state.agenda.clear()
            yield from join.give_up(draft, row)
            return
    assert not job.stuck or draft.state.agenda, "a scope waits for tasks that are not there"


def _cancel_some(draft: Draft) -> Query[None]:
    """Cancels a slice of the open rows, whatever their scopes, for an ending with nothing to clean
    up.
    """
    state = draft.state
    assert state.ending is not None
    job = next(job for job in state.agenda if isinstance(job, ScanOpen))
    for row in (yield from _open_rows(draft, job)):
        yield from cancelling.cancel(draft, row)
    state.ending.scanned = job.after_seq >= state.rows


def _open_rows(draft: Draft, job: ScanOpen) -> Query[list[TaskRow]]:
    """The open rows in the scan's next slice. Reading them moves the job on."""
    rows = yield from next_rows(draft, job.after_seq)
    if rows:
        job.after_seq = rows[-1].task.seq
    rows = [row for row in rows if not row.sealed]
    yield from child.load(draft, rows)
    return rows
