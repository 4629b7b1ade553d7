"""RACE: the first branch to end decides, and the others are canceled."""

from stretto_blueprint.notes import Race, Scope
from stretto_evaluator.decider import signals, stopping
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.scopes.parts import ScopeKind, begin_part, finish
from stretto_model.run.keys import Place
from stretto_model.run.records import TaskRow
from stretto_model.run.steps import Query


def _enter(draft: Draft, row: TaskRow) -> Query[None]:
    yield from draft.begin_progress(row.task.place, Race())
    blueprint, turns = draft.blueprint, {}
    for key in _branches(draft, row):
        first = blueprint.node(key).parts[_position(key)]
        assert first is not None
        turns[key] = yield from signals.turn_of(
            draft, blueprint.nodes[first], row.task.shown_rounds
        )
    # Of answers that came before the race, the first wins.
    for key in sorted(turns, key=lambda key: (turns[key], key.child), reverse=True):
        _begin(draft, key, (yield from draft.begin_scope(key)), replays=False)


def _resume(draft: Draft, row: TaskRow) -> Query[None]:
    race = yield from draft.race(row.task.place)
    # An earlier winner goes last, so that the others get to clean-up that was cut off.
    keys = sorted(_branches(draft, row), key=lambda key: _position(key) == race.winner)
    race.winner = race.failure = None
    for key in reversed(keys):
        _begin(draft, key, (yield from draft.scope(key)), replays=True)


def _review(draft: Draft, row: TaskRow) -> Query[None]:
    yield from ()


def _ended(draft: Draft, row: TaskRow, key: Place, scope: Scope) -> Query[None]:
    race = yield from draft.race(row.task.place)
    is_canceled = yield from stopping.is_stopping(draft, row.task.place)
    others = yield from _unended(draft, row)
    if race.winner is None and not is_canceled:
        # A branch that has failed came first, though it is still canceling its other tasks.
        first = next((each for each, its in ({key: scope} | others).items() if its.failure), key)
        race.winner = _position(first)
        race.failure = (scope.failure or scope.deferred) if first == key else None
        race.result = draft.blueprint.last_in(key, race.winner, race.winner + 1)
        for other, its_scope in others.items():
            stopping.stop(draft, other, its_scope, _position(other), _position(other) + 1)
    elif race.winner == _position(key) and scope.failure:
        late = race.failure
        race.failure = stopping.after(scope.failure, late) if late else scope.failure
    elif race.winner is not None and scope.failure:
        race.failure = stopping.after(race.failure, scope.failure)
    if not others:
        yield from finish(draft, row, stopping.cancellation(draft) if is_canceled else race.failure)


def _cancel(draft: Draft, row: TaskRow) -> Query[None]:
    for key in (yield from _unended(draft, row)):
        stopping.unwind(draft, key, _position(key), _position(key) + 1)


def _begin(draft: Draft, key: Place, scope: Scope, *, replays: bool) -> None:
    begin_part(draft, key, scope, _position(key), _position(key) + 1, replays=replays)


def _branches(draft: Draft, row: TaskRow) -> list[Place]:
    place = row.task.place
    count = len(draft.blueprint.node(place).parts)
    return [Place(place.node, place.rounds, number) for number in range(1, count + 1)]


def _unended(draft: Draft, row: TaskRow) -> Query[dict[Place, Scope]]:
    scopes = {}
    for key in _branches(draft, row):
        if not (scope := (yield from draft.scope(key))).has_ended:
            scopes[key] = scope
    return scopes


def _position(branch: Place) -> int:
    assert branch.child is not None
    return branch.child - 1


RACE = ScopeKind(_enter, _resume, _review, _ended, _cancel)
