"""What an upgrade would do to one run's rows, or why it must be refused. It only reads."""

from enum import IntEnum

from msgspec import Struct

from stretto_blueprint.compiler import Node
from stretto_blueprint.notes import Stage, postponed_page_note, scope_note
from stretto_blueprint.view import SLICE, RunView, stage_of
from stretto_model import payloads
from stretto_model.definition import definitions as types
from stretto_model.errors import WrongState
from stretto_model.run import blob_refs
from stretto_model.run.keys import Place
from stretto_model.run.records import CONTAINERS, TaskKind, TaskRow
from stretto_model.run.statuses import OPEN_RUN, SUCCESSFUL, TaskStatus
from stretto_model.run.steps import NeedPage, NeedPause, Query
from stretto_model.run.upgrades import Difference

_ACTS = (TaskKind.WORKER, TaskKind.WAIT, TaskKind.CHILD)
_LOOPS = (TaskKind.LOOP, TaskKind.FOR_EACH)


class _Visit(IntEnum):
    """When a replay will next come to a row."""

    NEVER = 0
    # Its scope has failed in a run that goes on, and a retry of the run may resume it.
    ON_RETRY = 1
    NOW = 2


class Plan(Struct):
    # The keys of the rows that are made again, and of the open rows that have no node any more.
    redone: set[str] = set()
    dropped: set[str] = set()
    redoes_variables: bool = False
    # The ids of the nodes with rows that may stay, and with rows that are made again.
    kept_nodes: set[int] = set()
    redone_nodes: set[int] = set()
    # The keys of the outdated rows that stay until a retry resumes their scope.
    postponed: set[str] = set()


class _Choice(Struct):
    """A stale switch, dynamic fork or loop. It is made again only if no work was done under it."""

    row: TaskRow
    visit: _Visit
    under: list[TaskRow] = []
    worked: TaskRow | None = None


def plan_upgrade(view: RunView, difference: Difference, resumed: str = "") -> Query[Plan]:
    """Raises WrongState, naming the task, where an upgrade could repeat or misattribute work.

    The run is to go on from the row with the key `resumed`, so the choices above that stand.
    """
    postponed = yield from postponed_rows(view)
    planner, after = _Planner(view, difference, postponed, resumed), view.run.superseded_through
    while rows := (yield NeedPage(after, SLICE)):
        scratch = view.scratch()
        rows = [view.rows.get(stored.task.key) or stored for stored in rows]
        guards = (_guard_of(view, row) for row in rows if _may_be_cleaning_up(row))
        yield from scratch.load_notes(dict.fromkeys(scope_note(each) for each in guards if each))
        for row in rows:
            yield from planner.look_at(scratch, row)
        after = rows[-1].task.seq
        yield NeedPause()
    return planner.finish()


def postponed_rows(view: RunView) -> Query[set[str]]:
    """What the latest plan has postponed, and what has been put back since."""
    if not view.run.versions:
        return set()
    postponed = yield from view.postponed()
    keys, pages = set(postponed.newest), list(map(postponed_page_note, range(postponed.pages)))
    yield from view.load_notes(pages)
    for page in pages:
        keys.update((yield from view.decoded_note(page, list[str])) or ())
    return keys


class _Planner:
    def __init__(
        self, view: RunView, difference: Difference, postponed: set[str], resumed: str
    ) -> None:
        self._blueprint = view.blueprint
        self._is_open = view.run.status in OPEN_RUN
        self._difference, self._postponed, self._resumed = difference, postponed, resumed
        self._plan = Plan()
        self._choices: dict[Place, _Choice] = {}

    def look_at(self, view: RunView, row: TaskRow) -> Query[None]:
        task, sealed, difference = row.task, row.sealed, self._difference
        node = self._blueprint.by_id.get(task.place.node)
        if node is None or (sealed and (sealed.superseded or sealed.retried)):
            return
        if _may_be_cleaning_up(row):
            yield from self._check_not_stopping(view, row)
        why, depth = difference.doubts.get(node.id, ("", 0))
        matters = _has_worked(row) or (
            task.task_type == types.SET_VARIABLE and node.id not in difference.gone
        )
        if why and matters and (yield from self._next_visit(view, node, task.place, depth)):
            raise _refusal(row, why, "Keep that task as it was, and add a new one after it.")
        for choice in self._choices_above(node, task.place):
            is_under_way = not sealed and task.kind in (TaskKind.TRY, TaskKind.CHILD)
            if _has_worked(row) or is_under_way or task.key == self._resumed:
                choice.worked, choice.under = row, []
            elif not choice.worked:
                choice.under.append(row)
        if node.id in difference.gone:
            yield from self._drop(view, node, row)
            return
        self._plan.kept_nodes.add(node.id)
        if task.place.child is not None or not self._is_outdated(node, row):
            return
        visit = yield from self._next_visit(view, node, task.place, len(node.scopes))
        if visit is _Visit.ON_RETRY:
            self._plan.postponed.add(task.key)
        if visit and task.kind in (TaskKind.SWITCH, TaskKind.FORK):
            self._choices[task.place] = _Choice(row, visit)
        elif visit and task.kind in _LOOPS:
            # A worker may take a task of an open one at any moment.
            self._choices[task.place] = _Choice(row, visit, worked=None if sealed else row)
        elif visit is _Visit.NOW:
            self._redo(row)

    def finish(self) -> Plan:
        for place, choice in self._choices.items():
            ref = choice.row.task.ref
            if not choice.worked:
                for row in (choice.row, *choice.under) if choice.visit is _Visit.NOW else ():
                    self._redo(row)
            elif place.node in self._difference.relisted:
                why = f"the new version gives {ref!r} another list"
                raise _refusal(choice.worked, why, "Keep its items as they were.")
            elif _case_of(choice.row) in self._difference.cases.get(place.node, ()):
                why = f"the new version sends {ref!r} to another case"
                raise _refusal(choice.worked, why, "Keep that case as it was.")
        return self._plan

    def _redo(self, row: TaskRow) -> None:
        self._plan.redone.add(row.task.key)
        self._plan.redone_nodes.add(row.task.place.node)
        self._plan.redoes_variables |= row.task.task_type == types.SET_VARIABLE

    def _drop(self, view: RunView, node: Node, row: TaskRow) -> Query[None]:
        if row.task.task_type == types.SET_VARIABLE:
            nodes, gone = self._blueprint.nodes, self._difference.gone
            depth = sum(nodes[index].id not in gone for index in node.scopes)
            # This cannot wait for a retry, since the new version does not know the row's scopes.
            if (yield from self._next_visit(view, node, row.task.place, depth)):
                self._redo(row)
        if row.sealed:
            return
        if row.task.kind in (TaskKind.CHILD, TaskKind.TRY):
            why = "the new version drops it before it can clean up"
            raise _refusal(
                row, why, "Let it end first, or cancel the workflow and then upgrade it."
            )
        self._plan.dropped.add(row.task.key)

    def _choices_above(self, node: Node, place: Place) -> list[_Choice]:
        found, index = [], node.index if place.child is not None else node.parent
        while self._choices and index is not None:
            above = self._blueprint.nodes[index]
            if choice := self._choices.get(Place(above.id, place.rounds[: len(above.scopes)])):
                found.append(choice)
            index = above.parent
        return found

    def _is_outdated(self, node: Node, row: TaskRow) -> bool:
        if row.status is TaskStatus.SKIPPED or (
            row.task.kind in _LOOPS and row.status in SUCCESSFUL
        ):
            return False
        is_unbegun = not row.sealed and row.task.kind in (TaskKind.WORKER, TaskKind.WAIT)
        is_remade = is_unbegun and not _has_worked(row) and node.id in self._difference.changed
        return is_remade or node.id in self._difference.stale or row.task.key in self._postponed

    def _next_visit(self, view: RunView, node: Node, place: Place, depth: int) -> Query[_Visit]:
        """When a replay would go into its scopes, this far down."""
        run, needs_retry = view.run, False
        for level in range(depth):
            at, number = self._blueprint.owner_of(place, level), place.rounds[level]
            owner, kind = (yield from view.latest_at(at)), self._blueprint.node(at)
            if not owner or owner.status in SUCCESSFUL:
                return _Visit.NEVER
            # The latest retry has yet to reach a scope that ended before it.
            needs_retry |= bool(owner.sealed and owner.sealed.ended_at > run.reopened_at)
            if kind.type == types.DO_WHILE and (yield from view.rounds(at)).number != number:
                return _Visit.NEVER
            if kind.type == types.FOR_EACH:
                item = yield from view.scope(Place(at.node, at.rounds, number))
                if item.has_succeeded:
                    return _Visit.NEVER
                needs_retry |= bool(item.failure) and item.reopen_count == run.reopen_count
            if kind.type == types.TRY:
                trial, stage = (yield from view.trial(at)), stage_of(kind, node.within[level])
                is_in_it = not owner.sealed and trial.stage is stage
                if trial.passes[stage] != number or not (
                    is_in_it or trial.stage_to_resume is stage
                ):
                    return _Visit.NEVER
                needs_retry |= not (is_in_it or owner.sealed)
        # A run that has ended goes on only by a retry.
        return _Visit.ON_RETRY if needs_retry and self._is_open else _Visit.NOW

    def _check_not_stopping(self, view: RunView, row: TaskRow) -> Query[None]:
        place, kind = row.task.place, row.task.kind
        is_stopping = False
        if kind is TaskKind.TRY:
            trial = yield from view.trial(place)
            scope = yield from view.scope(place)
            is_stopping = scope.is_stopped and not scope.has_ended
            if trial.stage is Stage.HANDLER and place.node in self._difference.changed:
                why = "the new version changes it while one of its handlers runs"
                raise _refusal(row, why, "Try again once that has ended.")
        elif kind is TaskKind.RACE:
            is_stopping = (yield from view.race(place)).winner is not None
        elif kind is TaskKind.FOR_EACH:
            is_stopping = (yield from view.items(place)).failure is not None
        if not is_stopping and (guard := _guard_of(view, row)):
            is_stopping = (yield from view.scope(guard)).is_stopped
        if is_stopping:
            raise being_canceled(row)


def being_canceled(row: TaskRow) -> WrongState:
    """The refusal while a scope stops. A replay would set that scope going again."""
    return _refusal(row, "it is being canceled", "Try again once it has cleaned up.")


def _may_be_cleaning_up(row: TaskRow) -> bool:
    """Whether it is open, and of a kind that stays open for a while after it is canceled."""
    return not row.sealed and (row.task.kind in CONTAINERS or row.task.kind is TaskKind.CHILD)


def _guard_of(view: RunView, row: TaskRow) -> Place | None:
    """The nearest scope around it that a failure would stop."""
    node = view.blueprint.by_id.get(row.task.place.node)
    if not (node and node.guard_depth):
        return None
    return view.blueprint.scope_of(row.task.place, node.guard_depth - 1)


def _has_worked(row: TaskRow) -> bool:
    """Whether it has done its work, or someone is doing it."""
    if row.task.kind not in _ACTS:
        return False
    if outcome := row.outcome:
        return outcome.status is TaskStatus.COMPLETED
    return row.task.kind is TaskKind.CHILD or bool(row.progress and row.progress.deliveries)


def _case_of(row: TaskRow) -> object:
    fields = {} if blob_refs.MARK in row.output else payloads.decode(row.output)
    return fields.get("selectedCase", fields.get("caseOutput", [None])[0])


def _refusal(row: TaskRow, why: str, remedy: str) -> WrongState:
    state = "has run" if row.outcome else "is under way"
    return WrongState(
        f"The workflow cannot be upgraded: the task {row.task.display_ref!r} {state}, and {why}. "
        f"{remedy}"
    )
