"""Moves a run to another version: its rows are rewound under the old one, and replayed."""

from msgspec import msgpack

from stretto_blueprint.notes import POSTPONED_PER_NOTE, postponed_page_note
from stretto_blueprint.upgrade_plans import Plan, being_canceled, plan_upgrade, postponed_rows
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.lifecycle.run_input import fill_in_defaults
from stretto_evaluator.decider.masks import hide
from stretto_evaluator.decider.state import Rewind, Unwind, UnwindFanOut, Upgrading
from stretto_model.errors import WrongState
from stretto_model.run.commands import Upgrade
from stretto_model.run.keys import Place
from stretto_model.run.statuses import OPEN_RUN
from stretto_model.run.steps import Query
from stretto_model.run.upgrades import Difference


def upgrade(draft: Draft, command: Upgrade) -> Query[None]:
    state, run, blueprint = draft.state, draft.run, draft.blueprint
    if command.previous != run.blueprint:
        raise WrongState(f"The workflow {draft.key.id} has just changed version. Try again.")
    if run.status in OPEN_RUN:
        yield from _check_not_unwinding(draft)
    plan = yield from _plan(draft, command.difference)
    # Rewinding finds the last task again, among the rows that stay.
    state.total_tasks, state.last_key = state.total_tasks - blueprint.work_count, ""
    state.rewind = Rewind(
        run.superseded_through,
        upgrade=Upgrading(
            command.blueprint,
            command.version,
            command.difference.gone,
            plan.redone,
            plan.dropped,
            draft.time_limit,
        ),
        repeats_variables=plan.redoes_variables,
    )
    hide(draft, command.masked_fields)


def catch_up(draft: Draft, resumed: str) -> Query[Plan]:
    """Plans what an upgrade has postponed, for an ended run that is about to be reopened."""
    if draft.state.rewind or not (yield from postponed_rows(draft)):
        return Plan()
    plan = yield from _plan(draft, Difference(), resumed)
    if plan.redone:
        draft.state.upgraded_through = draft.state.rows
    return plan


def postpone(draft: Draft, key: str) -> Query[None]:
    """Has the row made again when a retry resumes its scope."""
    postponed = yield from draft.postponed()
    postponed.newest.append(key)
    if len(postponed.newest) == POSTPONED_PER_NOTE:
        draft.write_note(postponed_page_note(postponed.pages), msgpack.encode(postponed.newest))
        postponed.pages, postponed.newest = postponed.pages + 1, []


def _plan(draft: Draft, difference: Difference, resumed: str = "") -> Query[Plan]:
    plan = yield from plan_upgrade(draft, difference, resumed)
    if plan.postponed != (yield from postponed_rows(draft)):
        postponed = yield from draft.postponed()
        postponed.pages, postponed.newest = 0, []
        for key in sorted(plan.postponed):
            yield from postpone(draft, key)
    return plan


def _check_not_unwinding(draft: Draft) -> Query[None]:
    """The plan sees only rows, and a stop that has yet to reach its rows is on the agenda."""
    for job in draft.state.agenda:
        if isinstance(job, Unwind | UnwindFanOut):
            owner = yield from draft.latest_at(Place(job.place.node, job.place.rounds))
            if owner:
                raise being_canceled(owner)


def change_blueprint(draft: Draft, upgrading: Upgrading) -> None:
    state, run = draft.state, draft.run
    run.versions = (*run.versions, (run.version, draft.now))
    run.blueprint, run.version = upgrading.blueprint, upgrading.version
    # Rows that were set aside keep their keys, so those that replace them need others.
    run.generation += 1
    state.upgraded_through, state.has_loose_ends = state.rows, True
    # The replay finds it again, unless its task is now another or is computed again.
    state.deferred_failure, state.deferred_error = "", None
    draft.clear_agenda()
    draft.record_changed = draft.outdated = True


def take_up(draft: Draft, upgrading: Upgrading) -> Query[None]:
    """Adjusts the run to its new blueprint, in the first step under it."""
    state = draft.state
    state.total_tasks += draft.blueprint.work_count
    if state.repeat and state.repeat.place.node not in draft.blueprint.by_id:
        state.repeat = None
    if draft.time_limit != upgrading.time_limit:
        draft.restart_deadline()
    yield from fill_in_defaults(draft)
