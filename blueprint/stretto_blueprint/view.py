"""Finds a run's rows by key, place or ref."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from msgspec import msgpack

from stretto_blueprint.compiler import Blueprint, Node
from stretto_blueprint.notes import (
    POSTPONED_NOTE,
    Fallbacks,
    FanOut,
    Items,
    Postponed,
    Race,
    Rounds,
    Scope,
    Stage,
    Tally,
    Trial,
    Variable,
    fallbacks_note,
    fan_out_note,
    latest_note,
    prefix_note,
    progress_note,
    ref_note,
    rounds_note,
    scope_note,
    stored_name,
    tally_note,
)
from stretto_model.definition.definitions import DO_WHILE, FOR_EACH, FORK_JOIN_DYNAMIC, RACE
from stretto_model.run import blob_refs
from stretto_model.run.keys import Place
from stretto_model.run.records import Run, TaskRow
from stretto_model.run.steps import NeedNotes, NeedTasks, Query

T = TypeVar("T")
S = TypeVar("S", Tally, Rounds, Scope, Trial, Race, Items, Fallbacks, Postponed)

SLICE = 500


class RunView:
    """Remembers what it has read. A step adds what it writes, and so sees its own changes."""

    def __init__(self, blueprint: Blueprint, run: Run) -> None:
        self.blueprint = blueprint
        self.run = run
        self.rows: dict[str, TaskRow | None] = {}
        # By stored name.
        self._notes: dict[str, bytes | None] = {}
        self._states: dict[str, Any] = {}
        # The variables that have been set, once they are read.
        self.variables: dict[str, Variable] | None = None

    def scratch(self) -> "RunView":
        """A copy for one slice of a long reading, so that its rows are dropped after use."""
        view = RunView(self.blueprint, self.run)
        view.rows, view._notes, view._states = (
            dict(self.rows),
            dict(self._notes),
            dict(self._states),
        )
        return view

    def load(self, keys: Iterable[str]) -> Query[None]:
        if missing := [key for key in keys if key not in self.rows]:
            self.rows.update(zip(missing, (yield NeedTasks(missing)), strict=True))

    def row(self, key: str) -> Query[TaskRow | None]:
        yield from self.load([key])
        return self.rows[key]

    def load_notes(self, names: Iterable[str]) -> Query[None]:
        if missing := [name for name in map(self._stored_name, names) if name not in self._notes]:
            self._notes.update(zip(missing, (yield NeedNotes(missing)), strict=True))

    def note(self, name: str, *, by_reference: bool = False) -> Query[bytes | None]:
        if (name := self._stored_name(name)) not in self._notes:
            [self._notes[name]] = yield NeedNotes([name])
        if (note := self._notes[name]) and blob_refs.MARK in note and not by_reference:
            return (yield from blob_refs.resolved_note(note))
        return note or None

    def decoded_note(self, name: str, kind: type[T]) -> Query[T | None]:
        value = yield from self.note(name)
        return None if value is None else msgpack.decode(value, type=kind)

    def tally(self, join: Place) -> Query[Tally]:
        return self._state(tally_note(join), Tally)

    def rounds(self, loop: Place) -> Query[Rounds]:
        return self._state(rounds_note(loop), Rounds)

    def scope(self, scope: Place) -> Query[Scope]:
        return self._state(scope_note(scope), Scope)

    def trial(self, place: Place) -> Query[Trial]:
        return self._state(progress_note(place), Trial)

    def race(self, place: Place) -> Query[Race]:
        return self._state(progress_note(place), Race)

    def items(self, place: Place) -> Query[Items]:
        return self._state(progress_note(place), Items)

    def fallbacks(self, scope: Place | None) -> Query[Fallbacks]:
        return self._state(fallbacks_note(scope), Fallbacks)

    def postponed(self) -> Query[Postponed]:
        return self._state(POSTPONED_NOTE, Postponed)

    def fan_out(self, fork: Place) -> Query[FanOut | None]:
        return self.decoded_note(fan_out_note(fork), FanOut)

    def latest(self, places: Sequence[Place]) -> Query[list[TaskRow | None]]:
        """The newest attempt at each place that no rerun has set aside."""
        base, was_rerun = self.run.base, self.run.generation != self.run.base
        keys = [place.key(0, base) for place in places]
        yield from self.load(keys)
        rows = [self.rows[key] for key in keys]
        replaced = {
            position: latest_note(places[position])
            for position, row in enumerate(rows)
            if (_is_replaced(row) if row else was_rerun)
        }
        if replaced:
            yield from self.load_notes(replaced.values())
            newest = {at: self._notes[self._stored_name(name)] for at, name in replaced.items()}
            yield from self.load(key.decode() for key in newest.values() if key)
            for position, key in newest.items():
                row = self.rows[key.decode()] if key else rows[position]
                rows[position] = None if row and row.sealed and row.sealed.superseded else row
        return rows

    def latest_at(self, place: Place) -> Query[TaskRow | None]:
        return (yield from self.latest([place]))[0]

    def rounds_inside(self, owner: Place, part: int) -> Query[tuple[int, ...] | None]:
        """The rounds of the tasks in one part of a TRY or a RACE. None if this try has no such."""
        node = self.blueprint.node(owner)
        if node.type == RACE:
            return (*owner.rounds, part + 1)
        trial = yield from self.trial(owner)
        stage = stage_of(node, part)
        is_taken = trial.passes[stage] and (stage is not Stage.HANDLER or trial.handler == part - 1)
        return (*owner.rounds, trial.passes[stage]) if is_taken else None

    def place_of(self, ref: str, near: Place | None = None) -> Query[Place | None]:
        """The newest place of a ref, as a task at `near` sees it: in its own item and try."""
        if node := self.blueprint.by_ref.get(ref):
            return (yield from self._place_of_node(node, near)) if node.scopes else Place(node.id)
        if not self.blueprint.has_dynamic_fork:
            return None
        items = self.items_around(near)
        for inside in [*(near.rounds[: len(item.rounds) + 1] for item in items if near), ()]:
            if place := (yield from self.decoded_note(ref_note(ref, inside), Place)):
                return place
            if (numbered := split_numbered(ref)) and (
                fork := (yield from self.decoded_note(prefix_note(numbered[0], inside), Place))
            ):
                return Place(fork.node, fork.rounds, numbered[1])
        return None

    def place_beside(self, ref: str, join: Place) -> Query[Place | None]:
        """A join means the task of its own round, where a task would take an earlier one's."""
        node, ours = self.blueprint.by_ref.get(ref), self.blueprint.node(join)
        if node and _shares(ours, node, len(node.scopes)):
            return Place(node.id, join.rounds[: len(node.scopes)])
        return (yield from self.place_of(ref, join))

    def by_ref(self, ref: str, near: Place | None = None) -> Query[TaskRow | None]:
        place = yield from self.place_of(ref, near)
        return None if place is None else (yield from self.latest([place]))[0]

    def joined(self, ref: str, join: Place) -> Query[TaskRow | None]:
        place = yield from self.place_beside(ref, join)
        return None if place is None else (yield from self.latest([place]))[0]

    def by_display_ref(self, text: str) -> Query[TaskRow | None]:
        """Takes `poll__3` as well as `poll`."""
        if row := (yield from self.by_ref(text)):
            return row
        ref, numbers = text, list[int]()
        while True:
            ref, _, number = ref.rpartition("__")
            if not (ref and _is_number(number)):
                return None
            numbers.insert(0, int(number))
            row = yield from self._by_numbers(ref, numbers)
            if row and row.task.display_ref == text:
                return row

    def is_current(self, row: TaskRow) -> Query[bool]:
        """Whether the row still counts: it was neither set aside nor dropped by `keepLastN`."""
        if row.task.seq <= self.run.superseded_through or (row.sealed and row.sealed.superseded):
            return False
        place = row.task.place
        node = self.blueprint.by_id.get(place.node)
        for depth, index in enumerate(node.scopes if node else ()):
            if self.blueprint.nodes[index].type == DO_WHILE:
                rounds = yield from self.rounds(self.blueprint.owner_of(place, depth))
                if place.rounds[depth] < rounds.first_kept:
                    return False
        return True

    def _place_of_node(self, node: Node, near: Place | None) -> Query[Place | None]:
        depth = node.guard_depth
        inside: tuple[int, ...] | None = ()
        if depth and near and _shares(self.blueprint.node(near), node, depth):
            inside = near.rounds[:depth]
        elif depth:
            guard = self.blueprint.nodes[node.scopes[depth - 1]]
            owner = None if guard.type == FOR_EACH else (yield from self._owner(guard, near))
            inside = (
                (yield from self.rounds_inside(owner, node.within[depth - 1])) if owner else None
            )
        if inside is None:
            return None
        if depth == len(node.scopes):
            return Place(node.id, inside)
        place = yield from self.decoded_note(ref_note(node.ref, inside), Place)
        # Before an upgrade the ref may have been another node's.
        return place if place and place.node == node.id else None

    def _owner(self, guard: Node, near: Place | None) -> Query[Place | None]:
        if near and guard.index in self.blueprint.node(near).scopes:
            return Place(guard.id, near.rounds[: len(guard.scopes)])
        return (yield from self.place_of(guard.ref, near))

    def items_around(self, near: Place | None) -> Iterator[Place]:
        """The FOR_EACH items around a place, innermost first."""
        blueprint = self.blueprint
        node = near and blueprint.by_id.get(near.node)
        while near and node and node.item_depth:
            yield blueprint.scope_of(near, node.item_depth - 1)
            node = blueprint.nodes[node.scopes[node.item_depth - 1]]

    def _by_numbers(self, ref: str, numbers: list[int]) -> Query[TaskRow | None]:
        if node := self.blueprint.by_ref.get(ref):
            place = yield from self._numbered(node, numbers)
            return (yield from self.latest_at(place)) if place else None
        for fork in self.blueprint.nodes if self.blueprint.has_dynamic_fork else ():
            if fork.type == FORK_JOIN_DYNAMIC and (
                at := (yield from self._numbered(fork, numbers))
            ):
                child = yield from self.place_of(ref, at)
                if child and child.node == fork.id:
                    return (yield from self.latest_at(Place(fork.id, at.rounds, child.child)))
        return None

    def _numbered(self, node: Node, numbers: list[int]) -> Query[Place | None]:
        """The node's place in these rounds and items, and in the present pass of each TRY."""
        if len(numbers) != len(node.scopes) - node.hidden_rounds.bit_count():
            return None
        rounds: tuple[int, ...] = ()
        shown = iter(numbers)
        for depth, (index, part) in enumerate(zip(node.scopes, node.within, strict=True)):
            if not node.hidden_rounds >> depth & 1:
                rounds = (*rounds, next(shown))
            elif inside := (
                yield from self.rounds_inside(self.blueprint.place(index, rounds), part)
            ):
                rounds = inside
            else:
                return None
        return Place(node.id, rounds)

    def _state(self, name: str, kind: type[S]) -> Query[S]:
        """The same object each time, so a step changes it in place."""
        stored_name = self._stored_name(name)
        if stored_name not in self._states:
            self._states[stored_name] = (yield from self.decoded_note(name, kind)) or kind()
        state: S = self._states[stored_name]
        return state

    def _stored_name(self, name: str) -> str:
        return stored_name(name, self.run.base)


def stage_of(trial: Node, part: int) -> Stage:
    return Stage.FINALLY if part == len(trial.parts) - 1 else Stage(min(part, 1))


def _shares(one: Node, other: Node, depth: int) -> bool:
    """Whether both are in the same parts of the same scopes, this far down."""
    return one.scopes[:depth] == other.scopes[:depth] and one.within[:depth] == other.within[:depth]


def split_numbered(ref: str) -> tuple[str, int] | None:
    """`_encode_7` is child 7 under the prefix `_encode_`."""
    stem, mark, digits = ref.rpartition("_")
    return (stem + mark, int(digits)) if stem and _is_number(digits) else None


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 10 and str(int(text)) == text


def _is_replaced(row: TaskRow) -> bool:
    return row.sealed is not None and (row.sealed.retried or row.sealed.superseded)
