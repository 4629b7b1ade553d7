"""A replay: the run goes through its definition again from the top, and takes over what it finds.

Retry, rerun and upgrade all end in one. Finished rows are passed, and counted afresh in their
joins. Finished scopes and earlier rounds are not looked into. Where no row is found, one is made.
"""

from msgspec import structs

from stretto_blueprint.notes import reopen_count_note
from stretto_evaluator.decider import attempts, signals
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.machines.tokens import has_old_token
from stretto_evaluator.decider.operators import child, operator_for
from stretto_evaluator.decider.outcomes import carry_on, follow
from stretto_evaluator.decider.paging import next_rows
from stretto_evaluator.decider.state import Enter, Recheck, Redo, ScanOpen
from stretto_model.definition.definitions import ENDING_TYPES, SUB_WORKFLOW
from stretto_model.run.keys import Place
from stretto_model.run.records import WORK, Run, TaskKind, TaskRow
from stretto_model.run.statuses import OPEN_RUN, SUCCESSFUL, TaskStatus, WorkflowStatus
from stretto_model.run.steps import Query

RERUN_INPUT_NOTE = "rerun"


def begin(draft: Draft) -> None:
    state = draft.state
    state.replays += 1
    draft.clear_agenda()
    if state.may_have_left_behind:
        draft.then(Redo(draft.run.superseded_through, state.retry_through))
    if state.open_rows:
        # Their messages may have come while the run was rewinding.
        draft.then(ScanOpen(state.sealed_through))
    draft.then(Enter(draft.blueprint.place(0)))
    signals.offer_first(draft)
    if state.ending:
        state.ending.scanned = False
        draft.scan_anew()


def goes_through(draft: Draft, place: Place) -> Query[bool]:
    """Whether there may be a row here already."""
    if not (draft.state.replays and place.rounds):
        return bool(draft.state.replays)
    return (yield from draft.scope(draft.blueprint.scope_of(place))).is_replayed


def awaits_retry(draft: Draft, row: TaskRow) -> bool:
    """Whether it had failed, or been canceled, when an operator reopened the run."""
    is_unsuccessful = row.sealed is not None and row.sealed.status not in SUCCESSFUL
    return is_unsuccessful and row.task.seq <= draft.state.retry_through


def adopt(draft: Draft, row: TaskRow) -> Query[None]:
    """Goes on from a row that stays as it is, or whose task gets another attempt."""
    task, sealed = row.task, row.sealed
    if sealed and not (awaits_retry(draft, row) or (yield from has_old_token(draft, row))):
        if task.task_type in ENDING_TYPES and sealed.status is TaskStatus.COMPLETED:
            yield from end_again(draft, row)
        yield from carry_on(draft, row, follows=True, is_stopping=False)
        return
    if task.key in draft.state.rejoining:
        draft.state.rejoining.remove(task.key)
    goes_on = task.followed or (sealed is not None and not sealed.held_back)
    if goes_on and task.place.child is None:
        follow(draft, row)
    if sealed and not (task.kind is TaskKind.CHILD and (yield from _rejoin(draft, row))):
        mark_retried(draft, row)
        yield from attempts.again(draft, row)


def end_again(draft: Draft, row: TaskRow | None) -> Query[None]:
    """Lets a task that ended the run end it again.

    Nothing follows such a task, so the run would else complete without the rest.
    """
    if row and (node := draft.blueprint.by_id.get(row.task.place.node)):
        yield from operator_for(draft, node.call.spec, row.task.task_type).act(draft, row, False)


def mark_retried(draft: Draft, row: TaskRow) -> None:
    assert row.sealed is not None
    uncount(draft, row)
    sealed = structs.replace(row.sealed, retried=True, uncounted=True)
    sealed.is_replaced = draft.state.replaces_rows
    draft.seal(row, sealed)


def uncount(draft: Draft, row: TaskRow) -> None:
    """Takes it out of the run's finished tasks."""
    if (sealed := row.sealed) and not (sealed.retried or sealed.uncounted):
        draft.state.finished_tasks -= row.task.kind in WORK


def repeat(draft: Draft, place: Place) -> Query[bool]:
    """Begins the task that a rerun is from, if that is here and has an input to repeat."""
    wanted = draft.state.repeat
    if wanted is None or wanted.place != place:
        return False
    draft.state.repeat = None
    row, input = (yield from draft.row(wanted.key)), (yield from draft.note(RERUN_INPUT_NOTE))
    assert row is not None
    if not (input or (row.task.kind in WORK and row.status is not TaskStatus.SKIPPED)):
        return False
    if not input and (yield from has_old_token(draft, row)):
        return False
    yield from attempts.repeat(draft, row, input)
    return True


def retry_left_behind(draft: Draft, job: Redo) -> Query[None]:
    """Retries failed rows that the replay has not come to.

    A permissive task can have failed in an optional loop, which the replay passes as done.
    """
    rows = yield from next_rows(draft, job.after_seq)
    if rows and rows[-1].task.seq < job.through_seq:
        draft.then(structs.replace(job, after_seq=rows[-1].task.seq))
    else:
        draft.state.may_have_left_behind = False
    for row in rows:
        task, sealed = row.task, row.sealed
        node = draft.blueprint.by_id.get(task.place.node)
        if not (sealed and node and node.scopes and awaits_retry(draft, row)) or node.guard_depth:
            continue
        if sealed.held_back or sealed.retried or sealed.superseded or not draft.advancing:
            continue
        loop = yield from draft.latest_at(draft.blueprint.owner_of(task.place))
        if loop and loop.status in SUCCESSFUL:
            if (child_number := task.place.child) is not None:
                # No replay will come to it, so it must not count as ahead of one.
                (yield from draft.tally(draft.blueprint.join_after(task.place))).created = (
                    child_number + 1
                )
            mark_retried(draft, row)
            yield from attempts.again(draft, row)


def stop_rejoining(draft: Draft) -> Query[bool]:
    """Stops the reopened sub-workflows that an ending has kept the replay from reaching.

    Gives whether all of them have ended.
    """
    state, ending = draft.state, draft.state.ending
    assert ending is not None
    # A run that completes has gone past their tasks, and so leaves them to themselves.
    keys = [] if ending.status is WorkflowStatus.COMPLETED else state.rejoining
    yield from draft.load(keys)
    rows, state.rejoining = [draft.rows[key] for key in keys], []
    yield from child.load(draft, rows)
    for row in rows:
        assert row is not None and row.sealed is not None
        outcome = yield from child.stop(draft, row, f"Its parent ended as {ending.status}.")
        if outcome is None:
            state.rejoining.append(row.task.key)
        elif outcome.status is not TaskStatus.COMPLETED:
            # The next retry must not take this end for news.
            seen = outcome.child_reopen_count
            draft.seal(row, structs.replace(row.sealed, child_reopen_count=seen))
    return not state.rejoining


def _rejoin(draft: Draft, row: TaskRow) -> Query[bool]:
    """Waits for the same sub-workflow again, if that has been reopened or is to be."""
    task, sealed = row.task, row.sealed
    assert sealed is not None
    led_on = task.place.child is None and not sealed.held_back
    if task.task_type != SUB_WORKFLOW or not task.child_id or led_on:
        return False
    run = yield from child.run_of(draft, row)
    if not (isinstance(run, Run) and run.parent and run.parent.run_id == draft.key.id):
        return False
    if run.status not in OPEN_RUN and run.reopen_count == sealed.child_reopen_count:
        if not draft.state.resumes_children:
            return False
        draft.write_note(reopen_count_note(task.key), b"%d" % run.reopen_count)
    uncount(draft, row)
    draft.seal(row, None)
    draft.then(Recheck(task.place))
    return True
