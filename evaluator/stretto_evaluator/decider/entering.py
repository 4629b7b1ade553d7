"""What happens when the run comes to a node: a new row, or in a replay the one that is there."""

from stretto_blueprint import Node
from stretto_blueprint.notes import Stage
from stretto_blueprint.view import stage_of
from stretto_evaluator.decider import attempts, growth, scopes, skipping, stopping, stragglers
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.operators import dynamic_fork, fork, join
from stretto_evaluator.decider.outcomes import reach
from stretto_evaluator.decider.rerun import fallbacks, replay
from stretto_evaluator.decider.state import Enter
from stretto_model.definition import definitions as types
from stretto_model.run.keys import Place
from stretto_model.run.records import OPERATOR_KINDS, PASSIVE, TaskKind, TaskRow
from stretto_model.run.steps import Query


def enter(draft: Draft, job: Enter) -> Query[None]:
    state, place = draft.state, job.place
    node = draft.blueprint.by_id[place.node]
    if (state.ending or node.guard_depth) and (yield from stopping.drops(draft, place)):
        return
    if state.stragglers and node.clean_up and stragglers.hold_job(draft, node, job):
        return
    if node.clean_up:
        yield from fallbacks.put_back(draft, place)
    if state.replays and (row := (yield from _earlier_row(draft, place))):
        yield from _adopt(draft, node, row)
    elif draft.run.lineage and (yield from growth.holds_back(draft, node.call, node)):
        draft.then(job)
    elif not (state.has_skips and (yield from skipping.step_over(draft, node, place))):
        if node.hidden_rounds and node.acts:
            yield from _note_work(draft, node, place)
        if not (state.repeat and (yield from replay.repeat(draft, place))):
            yield from _begin(draft, node, place)


def _begin(draft: Draft, node: Node, place: Place) -> Query[None]:
    kind = OPERATOR_KINDS.get(node.type)
    if kind is None:
        return attempts.enter(draft, node, place)
    if kind is TaskKind.FORK:
        is_written = node.type == types.FORK_JOIN
        return (
            fork.enter(draft, node, place) if is_written else dynamic_fork.enter(draft, node, place)
        )
    row = draft.add_operator(place, kind)
    return scopes.KINDS[kind].enter(draft, row) if kind in scopes.KINDS else join.review(draft, row)


def _earlier_row(draft: Draft, place: Place) -> Query[TaskRow | None]:
    if not (yield from replay.goes_through(draft, place)):
        return None
    yield from reach(draft, place)
    row = yield from draft.latest_at(place)
    return None if row is None or skipping.is_early(row) else row


def _adopt(draft: Draft, node: Node, row: TaskRow) -> Query[None]:
    task = row.task
    is_due = replay.awaits_retry(draft, row)
    if task.kind in PASSIVE and (is_due or not row.sealed):
        if row.sealed:
            draft.seal(row, None)
        kind = scopes.KINDS.get(task.kind)
        yield from kind.resume(draft, row) if kind else join.review(draft, row)
    elif task.kind is TaskKind.FORK and is_due:
        replay.mark_retried(draft, row)
        yield from dynamic_fork.enter(draft, node, task.place, task.attempt + 1)
    else:
        yield from replay.adopt(draft, row)


def _note_work(draft: Draft, node: Node, place: Place) -> Query[None]:
    """Notes that a TRY's handler or clean-up has begun work.

    That may undo the body, which a retry must know.
    """
    for depth, (index, part) in enumerate(zip(node.scopes, node.within, strict=True)):
        owner = draft.blueprint.nodes[index]
        if owner.type == types.TRY and (stage := stage_of(owner, part)) is not Stage.BODY:
            (yield from draft.trial(draft.blueprint.owner_of(place, depth))).worked_in = stage
