"""What follows once a task needs no further attempt."""

from msgspec import structs

from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.header import CloseJoin, Enter
from stretto_model.keys import Place
from stretto_model.records import Kind, Outcome, TaskRow
from stretto_model.statuses import RUN_STATUS_AFTER, SUCCESSFUL, TaskStatus
from stretto_model.steps import Reading


def conclude(draft: Draft, row: TaskRow, outcome: Outcome, *, fatal: bool = False) -> Reading[None]:
    """Seals the last attempt, counts it in its joins, and moves on or ends the run.

    A `fatal` failure ends the run even if the task is optional or permissive.
    """
    task, header = row.task, draft.header
    failed = outcome.status not in SUCCESSFUL
    if failed and task.policy.optional and not fatal and not header.ending:
        outcome, failed = structs.replace(outcome, status=TaskStatus.COMPLETED_WITH_ERRORS), False
    draft.seal(row, outcome)
    header.finished_tasks += task.kind is Kind.WORKER
    failure = _describe_failure(row, outcome) if failed else ""
    if failed and task.policy.permissive and not fatal:
        header.deferred_failure = header.deferred_failure or failure
    elif failed:
        draft.end(RUN_STATUS_AFTER[outcome.status], failure)

    node = draft.blueprint.nodes[task.place.node]
    is_child = task.place.child is not None
    # A fork's successor is entered by the job that begins its branches.
    if node.next is not None and not is_child and task.kind is not Kind.FORK and draft.advancing:
        draft.then(Enter(task.place.at(node.next)))
    for join in draft.blueprint.joins_naming.get(task.ref, ()):
        yield from _count(draft, task.place.at(join), outcome, failure)
    if is_child and node.next is not None:
        yield from _count(draft, task.place.at(node.next), outcome, failure)


def expected_by(draft: Draft, join: Place) -> Reading[int]:
    node = draft.blueprint.nodes[join.node]
    if node.dynamic_fork is None:
        return len(node.join_on)
    fan_out = yield from draft.fan_out(join.at(node.dynamic_fork))
    return fan_out.size if fan_out else 0


def _count(draft: Draft, join: Place, outcome: Outcome, failure: str) -> Reading[None]:
    tally = yield from draft.tally(join)
    tally.finished += 1
    if outcome.status is TaskStatus.CANCELED:
        tally.canceled += 1
    elif failure:
        tally.failed += 1
        tally.first_failure = tally.first_failure or failure
    elif outcome.status is TaskStatus.COMPLETED_WITH_ERRORS:
        tally.with_errors += 1
    # This spares a fan-out the read of its size until its last child.
    may_be_full = tally.finished >= tally.created and draft.advancing
    if may_be_full and tally.finished == (yield from expected_by(draft, join)):
        draft.then(CloseJoin(join))


def _describe_failure(row: TaskRow, outcome: Outcome) -> str:
    task = row.task
    verb = "timed out" if outcome.status is TaskStatus.TIMED_OUT else "failed"
    attempts = f" on attempt {task.attempt + 1}" if task.attempt else ""
    return f"Task {task.ref!r} {verb}{attempts}: {outcome.reason or 'no reason was given'}"
