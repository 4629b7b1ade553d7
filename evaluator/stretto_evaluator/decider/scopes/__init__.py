"""The nodes that hold tasks, and stay open until those have ended. One file for each kind.

Each scope counts its open rows. When it has none, and no job either, its owner hears that it has
ended. A failure climbs to the nearest scope that handles it, and a cancellation descends.
"""

from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.lifecycle.end_cause import end_run
from stretto_evaluator.decider.rerun import fallbacks
from stretto_evaluator.decider.scopes.for_each import FOR_EACH
from stretto_evaluator.decider.scopes.loop import LOOP
from stretto_evaluator.decider.scopes.parts import ScopeKind
from stretto_evaluator.decider.scopes.race import RACE
from stretto_evaluator.decider.scopes.trial import TRY
from stretto_model.run.keys import Place
from stretto_model.run.records import GUARDS, TaskKind
from stretto_model.run.statuses import WorkflowStatus
from stretto_model.run.steps import Query

KINDS: dict[TaskKind, ScopeKind] = {
    TaskKind.LOOP: LOOP,
    TaskKind.FOR_EACH: FOR_EACH,
    TaskKind.TRY: TRY,
    TaskKind.RACE: RACE,
}


def notice_ends(draft: Draft) -> Query[None]:
    """Tells each scope's owner if the scope has ended.

    It is called between any two jobs, so that a RACE is decided before its losers take a step.
    """
    while draft.touched:
        key = next(iter(draft.touched))
        del draft.touched[key]
        scope = yield from draft.scope(key)
        is_over = not (scope.open or scope.has_ended or draft.jobs_in[key])
        if is_over and scope.replay == draft.state.replays and draft.advancing:
            row = yield from draft.latest_at(Place(key.node, key.rounds))
            if row and not row.sealed:
                scope.has_ended = True
                if (failure := scope.deferred) and draft.state.ending:
                    # A TERMINATE task must not complete the run past a permissive task's failure.
                    end_run(draft, WorkflowStatus.FAILED, failure.reason, error=failure.error)
                if row.task.kind in GUARDS:
                    yield from fallbacks.put_back(draft, row.task.place, key)
                yield from KINDS[row.task.kind].ended(draft, row, key, scope)
