"""FORK_JOIN: begins each branch, then the join that follows."""

from stretto_evaluator.blueprint import Node
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.header import Branch, Enter
from stretto_evaluator.decider.outcomes import conclude
from stretto_model.keys import Place
from stretto_model.payloads import EMPTY
from stretto_model.records import Kind, Outcome, TaskRow
from stretto_model.statuses import TaskStatus
from stretto_model.steps import Reading


def enter(draft: Draft, node: Node, place: Place) -> Reading[None]:
    yield from conclude(
        draft, add_row(draft, node, place), Outcome(TaskStatus.COMPLETED, draft.now)
    )
    draft.then(Branch(place, 0))


def add_row(draft: Draft, node: Node, place: Place, input: bytes = EMPTY) -> TaskRow:
    return draft.add_task(
        place,
        Kind.FORK,
        ref=node.ref,
        name="FORK",
        task_type="FORK",
        policy=node.policy,
        input=input,
    )


def begin_branch(draft: Draft, job: Branch) -> None:
    """One at a time, so that the agenda grows with a fork's depth and not its width."""
    node = draft.blueprint.nodes[job.fork.node]
    if job.number < len(node.branches):
        draft.then(Branch(job.fork, job.number + 1))
        draft.then(Enter(job.fork.at(node.branches[job.number])))
    elif node.next is not None:
        draft.then(Enter(job.fork.at(node.next)))
