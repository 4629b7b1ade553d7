"""Puts back the results that an upgrade set aside, if a stop keeps the replay from computing them.

Clean-up would otherwise read null where the work that it undoes was given a value. A row that is
put back counts as postponed, so a retry that resumes its scope still computes it again.
"""

from msgspec import structs

from stretto_blueprint.notes import Fallbacks, latest_note
from stretto_evaluator.decider import stopping, variables
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.outcomes import open_cases, reach
from stretto_evaluator.decider.rerun import upgrading
from stretto_model.definition.definitions import DO_WHILE, SET_VARIABLE
from stretto_model.run.keys import Place, place_in
from stretto_model.run.records import WORK, Outcome, TaskKind, TaskRow
from stretto_model.run.statuses import TaskStatus
from stretto_model.run.steps import Query

_JOINS = (TaskKind.JOIN, TaskKind.EXCLUSIVE_JOIN)
_COMPUTED = (TaskKind.INLINE, TaskKind.SWITCH, *_JOINS)
_WITHOUT_RESULT = (TaskStatus.IN_PROGRESS, TaskStatus.CANCELED)


def keep(draft: Draft, row: TaskRow) -> Query[None]:
    """Takes a row that is about to be set aside. It replaces any earlier one at its place."""
    yield from forget(draft, row)
    place = row.task.place
    has_result = row.task.kind in _COMPUTED and row.status is TaskStatus.COMPLETED
    # A state machine has no clean-up, and its Catch must get the data of the state that failed.
    if has_result and not draft.blueprint.program and (yield from _stands_alone(draft, place)):
        (yield from _nearest(draft, place)).keys[str(place)] = row.task.key


def forget(draft: Draft, row: TaskRow) -> Query[None]:
    """Takes a row whose place is not to have its old result back."""
    if draft.run.versions:
        (yield from _nearest(draft, row.task.place)).keys.pop(str(row.task.place), None)


def put_back(draft: Draft, near: Place, inner: Place | None = None) -> Query[None]:
    """Looks in the scopes around a place, and then in the `inner` one that it owns."""
    if not draft.run.versions:
        return
    blueprint = draft.blueprint
    node = blueprint.node(near)
    around = (blueprint.scope_of(near, depth) for depth in range(node.guard_depth))
    for scope in (None, *around, *([inner] if inner else ())):
        if scope and blueprint.node(scope).type == DO_WHILE:
            continue
        fallbacks = yield from draft.fallbacks(scope)
        keys, fallbacks.keys = fallbacks.keys, {}
        places = (each for each in map(place_in, keys.values()) if each.node in blueprint.by_id)
        # In the definition's order, so that a switch is back before its cases are judged.
        for place in sorted(places, key=lambda each: blueprint.node(each).index):
            if not (yield from _is_missing(draft, place)):
                continue
            if (yield from stopping.is_stopping(draft, place)):
                yield from _put_row_back(draft, keys[str(place)])
            else:
                fallbacks.keys[str(place)] = keys[str(place)]


def _put_row_back(draft: Draft, key: str) -> Query[None]:
    row = yield from draft.row(key)
    assert row is not None and row.sealed is not None
    if join := (yield from draft.latest_at(row.task.place)):
        canceled = join.sealed or Outcome(TaskStatus.CANCELED, draft.now)
        yield from reach(draft, join.task.place)
        draft.seal(join, structs.replace(canceled, uncounted=True, superseded=True))
    draft.write_note(latest_note(row.task.place), key.encode())
    draft.seal(row, structs.replace(row.sealed, uncounted=False, superseded=False))
    draft.state.finished_tasks += row.task.kind in WORK
    draft.remember_place(row.task)
    if row.task.task_type == SET_VARIABLE:
        yield from variables.put_back(draft, row.task)
    yield from upgrading.postpone(draft, key)


def _nearest(draft: Draft, place: Place) -> Query[Fallbacks]:
    depth = draft.blueprint.node(place).guard_depth
    return draft.fallbacks(draft.blueprint.scope_of(place, depth - 1) if depth else None)


def _stands_alone(draft: Draft, place: Place) -> Query[bool]:
    """False if it belongs to a scope or a fan-out that is set aside with it."""
    blueprint, node = draft.blueprint, draft.blueprint.node(place)
    if place.child is not None:
        return False
    holders = [blueprint.owner_of(place)] if node.scopes else []
    if node.dynamic_fork is not None:
        holders.append(blueprint.place(node.dynamic_fork, place.rounds))
    return all((yield from draft.latest(holders)))


def _is_missing(draft: Draft, place: Place) -> Query[bool]:
    """Whether it has no new result, and no switch has sent the run past it."""
    blueprint, row = draft.blueprint, (yield from draft.latest_at(place))
    # A join's row is made as soon as its fork is reached.
    if row and not (row.task.kind in _JOINS and row.status in _WITHOUT_RESULT):
        return False
    node = above = blueprint.node(place)
    while above.parent is not None:
        if (above := blueprint.nodes[above.parent]).cases:
            switch = yield from draft.latest_at(Place(above.id, place.rounds[: len(above.scopes)]))
            if node.index not in open_cases(above, switch):
                return False
    return True
