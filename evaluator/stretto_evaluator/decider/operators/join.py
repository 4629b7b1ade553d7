"""JOIN: ends when its tally is full. Its output is assembled only for a reader."""

from stretto_evaluator.blueprint import Node
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.outcomes import conclude, expected_by
from stretto_model.keys import Place
from stretto_model.payloads import EMPTY
from stretto_model.records import Kind, Outcome, TaskRow
from stretto_model.statuses import TaskStatus, WorkflowStatus
from stretto_model.steps import Reading


def enter(draft: Draft, node: Node, place: Place) -> Reading[None]:
    row = draft.add_task(
        place,
        Kind.JOIN,
        ref=node.ref,
        name="JOIN",
        task_type="JOIN",
        policy=node.policy,
        input=EMPTY,
    )
    yield from review(draft, row)


def close(draft: Draft, place: Place) -> Reading[None]:
    """A join that has not been reached yet finds its full tally when it is."""
    [row] = yield from draft.latest([place])
    if row and not row.sealed:
        yield from review(draft, row)


def review(draft: Draft, row: TaskRow) -> Reading[None]:
    place = row.task.place
    tally = yield from draft.tally(place)
    if not draft.advancing or tally.finished < (yield from expected_by(draft, place)):
        return
    if tally.failed:
        outcome = Outcome(TaskStatus.FAILED, draft.now, reason=tally.first_failure)
    elif tally.with_errors:
        outcome = Outcome(TaskStatus.COMPLETED_WITH_ERRORS, draft.now)
    else:
        outcome = Outcome(TaskStatus.COMPLETED, draft.now)
    yield from conclude(draft, row, outcome)


def give_up(draft: Draft, row: TaskRow) -> Reading[None]:
    """Nothing is left that could finish the tasks that it names."""
    missing = ""
    for ref in draft.blueprint.nodes[row.task.place.node].join_on:
        named = yield from draft.by_ref(ref)
        if not (named and named.sealed):
            missing = ref
            break
    draft.end(
        WorkflowStatus.FAILED,
        f"The join {row.task.ref!r} waits for {missing!r}, which can never finish. "
        "Correct its joinOn.",
    )
