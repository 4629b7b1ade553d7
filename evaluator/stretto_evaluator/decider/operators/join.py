"""JOIN, which ends when its tally is full, and EXCLUSIVE_JOIN, which passes on one task's end."""

from stretto_blueprint.outputs import output_of
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.outcomes import conclude, expected_by
from stretto_evaluator.decider.rerun.replay import awaits_retry
from stretto_evaluator.decider.stopping import unplaced
from stretto_model.errors import InvalidArgument
from stretto_model.run.failures import TASK_CANCELED, Error
from stretto_model.run.keys import Place
from stretto_model.run.records import Outcome, TaskKind, TaskRow
from stretto_model.run.statuses import SUCCESSFUL, TaskStatus
from stretto_model.run.steps import Query


def review(draft: Draft, row: TaskRow) -> Query[None]:
    if draft.advancing:
        read = _tallied if row.task.kind is TaskKind.JOIN else _passed_on
        if outcome := (yield from read(draft, row.task.place)):
            yield from conclude(draft, row, outcome)


def give_up(draft: Draft, row: TaskRow) -> Query[None]:
    """Fails a join when nothing is left that could finish the tasks that it names."""
    place = row.task.place
    node = draft.blueprint.node(place)
    reason = "None of the tasks that it names has run. Add a defaultExclusiveJoinTask."
    for ref in node.join_on:
        named = yield from draft.joined(ref, place)
        if not (named and named.sealed):
            reason = f"It waits for {ref!r}, which can never finish. Correct its joinOn."
            break
    yield from conclude(draft, row, Outcome(TaskStatus.FAILED, draft.now, reason=reason))


def _tallied(draft: Draft, place: Place) -> Query[Outcome | None]:
    tally = yield from draft.tally(place)
    if tally.finished < (yield from expected_by(draft, place)):
        return None
    if tally.failed:
        return Outcome(
            TaskStatus.FAILED, draft.now, reason=tally.first_failure, error=tally.first_error
        )
    if tally.canceled:
        error = Error(TASK_CANCELED, "A task that it names was canceled.")
        return Outcome(TaskStatus.FAILED, draft.now, reason=error.message, error=error)
    status = TaskStatus.COMPLETED_WITH_ERRORS if tally.with_errors else TaskStatus.COMPLETED
    return Outcome(status, draft.now)


def _passed_on(draft: Draft, place: Place) -> Query[Outcome | None]:
    spec = draft.blueprint.node(place).call.spec
    for refs in (spec.join_on, spec.default_exclusive_join_task):
        for ref in refs:
            row = yield from draft.joined(ref, place)
            if row is None or row.status is TaskStatus.SKIPPED:
                continue
            if awaits_retry(draft, row) if row.sealed else row.task.followed:
                # An operator's retry has it run again, so the default must not stand in for it.
                return None
            if not row.sealed:
                break
            try:
                output = yield from output_of(draft, row)
            except InvalidArgument as error:
                return Outcome(TaskStatus.FAILED, draft.now, reason=str(error))
            if row.status in SUCCESSFUL:
                return Outcome(TaskStatus.COMPLETED, draft.now, output)
            cause = row.error and unplaced(row.error)
            return Outcome(TaskStatus.FAILED, draft.now, output, row.sealed.reason, error=cause)
    return None
