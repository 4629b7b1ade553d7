"""Restart, retry and rerun: the commands that bring an ended run back."""

from stretto_blueprint.notes import Stage
from stretto_evaluator.decider import variables
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.lifecycle.run_input import accept_input
from stretto_evaluator.decider.operators import child
from stretto_evaluator.decider.rerun import replay, upgrading
from stretto_evaluator.decider.skipping import is_early
from stretto_evaluator.decider.state import Enter, Repeat, Rewind
from stretto_model.definition.definitions import DO_WHILE, FOR_EACH, RACE, TRY
from stretto_model.errors import InvalidArgument, WrongState
from stretto_model.run.commands import Rerun, Restart, Retry
from stretto_model.run.keys import Place
from stretto_model.run.records import WORK, Lineage, Run, TaskKind, TaskRow
from stretto_model.run.statuses import SUCCESSFUL, WorkflowStatus
from stretto_model.run.steps import Query


def restart(draft: Draft, command: Restart) -> Query[None]:
    state, run = draft.state, draft.run
    completed = run.status is WorkflowStatus.COMPLETED
    if completed and not (draft.blueprint.definition.restartable or command.as_rerun):
        raise WrongState("Its definition sets restartable to false, so start another instead.")
    yield from _take_changes(draft, command)
    _reopen(draft)
    run.generation += 1
    run.base, run.superseded_through, run.started_at = run.generation, state.rows, draft.now
    state.sealed_through, state.finished_tasks, state.total_tasks = state.rows, 0, 0
    state.last_key, state.has_fanned_out, state.has_skips = "", False, False
    state.waiting_signals = state.replays = state.ahead = state.upgraded_through = 0
    state.buffered_signals, state.repeat, state.may_have_left_behind = [], None, False
    variables.clear(draft)
    draft.clear_agenda()
    if command.blueprint and command.blueprint != run.blueprint:
        run.blueprint, run.version = command.blueprint, command.version
        draft.outdated = True
    # A blueprint that no upgrade has made gives its first node the id 0.
    state.agenda = [Enter(Place(0) if draft.outdated else draft.blueprint.place(0))]


def retry(draft: Draft, command: Retry) -> Query[bool]:
    """Retries an ended run.

    Gives False if the retry was for a sub-workflow that did not cause the end.
    """
    if command.for_child and not (yield from _failed_by_child(draft, command.for_child)):
        return False
    if not can_retry(draft):
        raise WrongState(f"The workflow {draft.key.id} has nothing to retry. Restart or rerun it.")
    state, plan = draft.state, (yield from upgrading.catch_up(draft, command.for_child))
    _reopen(draft)
    state.resumes_children, state.replaces_rows = command.resume_children, bool(command.for_child)
    state.rejoining = [command.for_child] if command.for_child else []
    if plan.redone:
        draft.run.generation, state.last_key = draft.run.generation + 1, ""
        draft.clear_agenda()
        state.rewind = Rewind(
            draft.run.superseded_through,
            repeats_variables=plan.redoes_variables,
            outdated=plan.redone,
        )
    elif not state.rewind:
        replay.begin(draft)
    return True


def expect_child(draft: Draft, key: str) -> Query[None]:
    """Notes a sub-workflow that was reopened after its parent, whose replay has yet to reach it."""
    state, row = draft.state, (yield from draft.row(key))
    is_due = row and replay.awaits_retry(draft, row) and key not in state.rejoining
    if is_due and (yield from _failed_by_child(draft, key)):
        state.rejoining.append(key)


def can_retry(draft: Draft) -> bool:
    state = draft.state
    if draft.run.status is WorkflowStatus.COMPLETED and draft.blueprint.has_clean_up:
        # A TERMINATE task has left a TRY early, whose body must not run again.
        return False
    return bool(state.has_loose_ends or state.agenda or state.rewind)


def rerun(draft: Draft, command: Rerun) -> Query[None]:
    state = draft.state
    row = yield from draft.row(command.key)
    is_known = row is not None and row.task.place.node in draft.blueprint.by_id
    if not (row and is_known) or is_early(row) or not (yield from draft.is_current(row)):
        raise InvalidArgument(f"The workflow {draft.key.id} has no such task to rerun from.")
    target = row.task.place
    if command.task_input is not None and row.task.kind not in (*WORK, TaskKind.SWITCH):
        raise InvalidArgument(f"A {row.task.task_type} takes no input of its own.")
    if command.attach and (
        row.task.kind is not TaskKind.CHILD or (row.sealed and row.sealed.retried)
    ):
        raise InvalidArgument("That sub-workflow is no longer the one that its parent uses.")
    if obstacle := (yield from _scope_in_the_way(draft, row)):
        raise InvalidArgument(
            f"{row.task.display_ref!r} cannot run again by itself, because of what {obstacle!r} "
            "has canceled or cleaned up. Rerun from that task instead."
        )
    yield from _take_changes(draft, command)
    outdated = (yield from upgrading.catch_up(draft, command.key)).redone
    _reopen(draft)
    draft.run.generation, state.replaces_rows = draft.run.generation + 1, True
    # Rewinding finds both again, among the rows that stay.
    state.has_fanned_out, state.last_key = False, ""
    yield from _turn_scopes_back(draft, target)
    draft.clear_agenda()
    state.rewind = Rewind(
        draft.run.superseded_through,
        target,
        command.attach,
        repeats_variables=True,
        outdated=outdated,
    )
    state.repeat = None if command.attach else Repeat(target, command.key)
    if not command.attach:
        draft.write_note(replay.RERUN_INPUT_NOTE, command.task_input or b"")


def _scope_in_the_way(draft: Draft, row: TaskRow) -> Query[str]:
    """The ref of the outermost scope that cannot go on from this task, if there is one."""
    blueprint, place = draft.blueprint, row.task.place
    node = blueprint.node(place)
    for depth, index in enumerate(node.scopes):
        owner = blueprint.nodes[index]
        if owner.type == TRY:
            trial = yield from draft.trial(blueprint.owner_of(place, depth))
            if trial.passes[Stage.BODY] != place.rounds[depth] or trial.worked_in is not Stage.BODY:
                return owner.ref
        elif owner.type == RACE:
            return owner.ref
    return ""


def _turn_scopes_back(draft: Draft, target: Place) -> Query[None]:
    """Makes each scope around the task the one that its owner is in."""
    blueprint = draft.blueprint
    for depth, number in enumerate(target.rounds):
        owner = blueprint.owner_of(target, depth)
        kind = blueprint.node(owner).type
        if kind == DO_WHILE:
            rounds = yield from draft.rounds(owner)
            rounds.number = number
        elif kind == FOR_EACH:
            item = yield from draft.scope(blueprint.scope_of(target, depth))
            (yield from draft.items(owner)).succeeded -= item.has_succeeded
            item.has_succeeded = False
        else:
            trial = yield from draft.trial(owner)
            trial.stage, trial.failure = Stage.BODY, None


def _failed_by_child(draft: Draft, key: str) -> Query[bool]:
    row = yield from draft.row(key)
    if not (row and row.sealed and row.task.kind is TaskKind.CHILD) or row.status in SUCCESSFUL:
        return False
    if row.sealed.retried or not (yield from draft.is_current(row)):
        return False
    if row.task.place.node not in draft.blueprint.by_id or (
        yield from _scope_in_the_way(draft, row)
    ):
        return False
    return isinstance((yield from child.run_of(draft, row)), Run)


def _take_changes(draft: Draft, command: Restart | Rerun) -> Query[None]:
    if command.input is not None:
        yield from accept_input(draft, command.input)
    if command.correlation_id is not None:
        draft.run.correlation_id = command.correlation_id


def _reopen(draft: Draft) -> None:
    state, run = draft.state, draft.run
    run.status, run.reason, run.ended_at, run.output_of = WorkflowStatus.RUNNING, "", 0, ""
    run.reopen_count, run.reopened_at, run.archive_asked = run.reopen_count + 1, draft.now, False
    # A census of its own, since the last may have found the tree overgrown.
    ancestors = run.lineage.ancestors if run.lineage else ()
    run.lineage = Lineage(draft.key.id, run.reopen_count, ancestors=ancestors)
    state.may_have_left_behind |= bool(state.deferred_failure and draft.blueprint.bodies)
    state.deferred_failure, state.has_loose_ends, state.starting = "", False, True
    run.error = state.deferred_error = None
    state.retry_through, state.resumes_children = state.rows, False
    state.replaces_rows = False
    draft.record_changed = True
