"""Prepares a run's rows for a replay, a slice at a time. Nothing else happens meanwhile.

It sets aside the rows that will be made again, leaves the variables as the others set them, and
marks the open rows as ahead of the replay.
"""

from msgspec import structs

from stretto_blueprint.notes import ahead_note, fan_out_note
from stretto_blueprint.order import Fate, fate
from stretto_evaluator.decider import scopes, stragglers, variables
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.outcomes import is_ahead, reach
from stretto_evaluator.decider.paging import next_rows
from stretto_evaluator.decider.rerun import fallbacks, replay, upgrading
from stretto_evaluator.decider.skipping import is_early
from stretto_evaluator.decider.state import Rewind
from stretto_model.definition.definitions import FORK_JOIN, SET_VARIABLE
from stretto_model.run.records import Outcome, TaskKind, TaskRow
from stretto_model.run.statuses import TaskStatus
from stretto_model.run.steps import Query

_UPGRADED = "An upgrade has dropped or replaced it."


def rewind(draft: Draft, job: Rewind) -> Query[None]:
    state = draft.state
    if job.after_seq < state.rows:
        rows = yield from next_rows(draft, job.after_seq)
        for row in rows:
            if not (row.sealed and row.sealed.superseded) and not is_early(row):
                yield from _rewind_row(draft, job, row)
            elif _is_rerun(draft, job, row):
                yield from fallbacks.forget(draft, row)
        job.after_seq = rows[-1].task.seq if rows else state.rows
    elif job.upgrade and job.upgrade.blueprint != draft.run.blueprint:
        # The counts belong to scopes that only this blueprint may know.
        yield from scopes.notice_ends(draft)
        upgrading.change_blueprint(draft, job.upgrade)
    else:
        if job.upgrade:
            yield from upgrading.take_up(draft, job.upgrade)
        state.rewind = None
        replay.begin(draft)


def _rewind_row(draft: Draft, job: Rewind, row: TaskRow) -> Query[None]:
    task = row.task
    is_known = task.place.node in draft.blueprint.by_id
    if job.recounts and not row.sealed:
        draft.count_in_scope(task.place, 1)
    verdict = _fate(draft, job, row) if is_known else Fate.KEPT
    if verdict is Fate.SUPERSEDED:
        if not _is_rerun(draft, job, row):
            yield from fallbacks.keep(draft, row)
        yield from _set_aside(draft, row)
        return
    if verdict is Fate.REOPENED and row.sealed and row.status is not TaskStatus.SKIPPED:
        replay.uncount(draft, row)
        draft.seal(row, None)
    if job.upgrade and task.key in job.upgrade.dropped:
        _cut_off(draft, row)
    elif (
        not row.sealed and task.place.child is None and not (yield from is_ahead(draft, task.place))
    ):
        draft.write_note(ahead_note(task.place), b"1")
        draft.state.ahead += 1
    if job.repeats_variables and _sets_variables(row):
        yield from variables.repeat(draft, row)
    elif job.repeats_variables and is_known and task.kind is TaskKind.TRY and not task.attempt:
        yield from variables.renew_snapshot(draft, task)
    stays = task.place.node not in job.upgrade.gone if job.upgrade else job.target or job.outdated
    if is_known and stays:
        _remember(draft, row)


def _is_rerun(draft: Draft, job: Rewind, row: TaskRow) -> bool:
    """Whether a rerun begins at it or before it."""
    if not job.target or row.task.place.node not in draft.blueprint.by_id:
        return False
    return fate(draft.blueprint, job.target, row.task.place) is Fate.SUPERSEDED


def _fate(draft: Draft, job: Rewind, row: TaskRow) -> Fate:
    task = row.task
    if task.key in (job.upgrade.redone if job.upgrade else job.outdated):
        # A worker may have taken it since the upgrade was planned.
        has_begun = task.kind in (TaskKind.WORKER, TaskKind.WAIT) and (row.result or row.progress)
        return Fate.KEPT if has_begun and not row.sealed else Fate.SUPERSEDED
    if job.attach and task.place == job.target:
        return Fate.KEPT if row.sealed and row.sealed.retried else Fate.REOPENED
    return fate(draft.blueprint, job.target, task.place) if job.target else Fate.KEPT


def _cut_off(draft: Draft, row: TaskRow) -> None:
    """Ends an open row that the new version has no place for."""
    task = row.task
    if row.sealed:
        return
    draft.effects.disarm.append(task.key)
    if task.kind is TaskKind.WORKER and not row.result:
        draft.withdraw(task.key)
        stragglers.note(draft, row)
    outcome = row.result or Outcome(TaskStatus.CANCELED, draft.now, row.output, _UPGRADED)
    # Should a later version have the task again, it finds a result here or else nothing.
    is_done = outcome.status is TaskStatus.COMPLETED
    draft.seal(row, structs.replace(outcome, uncounted=True, superseded=not is_done))


def _set_aside(draft: Draft, row: TaskRow) -> Query[None]:
    task = row.task
    if _sets_variables(row):
        yield from variables.take_back(draft, row)
    replay.uncount(draft, row)
    _cut_off(draft, row)
    assert row.sealed is not None
    if not row.sealed.retried:
        # No replay will come to it, and the row that replaces it must not wait for one.
        yield from reach(draft, task.place)
    draft.seal(row, structs.replace(row.sealed, uncounted=True, superseded=True))
    if task.kind is TaskKind.FORK:
        draft.write_note(fan_out_note(task.place), b"")
    yield from draft.forget_place(task)


def _remember(draft: Draft, row: TaskRow) -> None:
    """Rows come in order, so this leaves the newest places as they then were."""
    task = row.task
    draft.remember_place(task)
    if task.kind is TaskKind.FORK and row.status is TaskStatus.COMPLETED:
        draft.state.has_fanned_out |= draft.blueprint.node(task.place).type != FORK_JOIN


def _sets_variables(row: TaskRow) -> bool:
    is_setter = row.task.kind is TaskKind.INLINE and row.task.task_type == SET_VARIABLE
    has_assigned = bool(row.sealed and row.sealed.assigned)
    return has_assigned or (is_setter and row.status is TaskStatus.COMPLETED)
