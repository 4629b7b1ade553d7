"""Finds a run's rows by key, place or ref, and assembles the outputs of joins."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from msgspec import Raw, msgpack

from stretto_evaluator.blueprint.compiler import Blueprint, Node
from stretto_evaluator.blueprint.notes import (
    FanOut,
    Tally,
    fan_out_note,
    latest_note,
    prefix_note,
    ref_note,
    tally_note,
)
from stretto_model import payloads
from stretto_model.keys import Place
from stretto_model.payloads import EMPTY
from stretto_model.records import OUTPUT_NOTE, Kind, Run, TaskRow
from stretto_model.statuses import TaskStatus
from stretto_model.steps import NeedNotes, NeedTasks, Reading

T = TypeVar("T")

SLICE = 500


class RunView:
    """Remembers what it has read. A step adds what it writes, and so sees its own changes."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.rows: dict[str, TaskRow | None] = {}
        self.notes: dict[str, bytes | None] = {}

    def load(self, keys: Iterable[str]) -> Reading[None]:
        if missing := [key for key in keys if key not in self.rows]:
            self.rows.update(zip(missing, (yield NeedTasks(missing)), strict=True))

    def load_notes(self, names: Iterable[str]) -> Reading[None]:
        if missing := [name for name in names if name not in self.notes]:
            self.notes.update(zip(missing, (yield NeedNotes(missing)), strict=True))

    def note(self, name: str) -> Reading[bytes | None]:
        if name not in self.notes:
            [self.notes[name]] = yield NeedNotes([name])
        return self.notes[name]

    def decoded_note(self, name: str, kind: type[T]) -> Reading[T | None]:
        value = yield from self.note(name)
        return None if value is None else msgpack.decode(value, type=kind)

    def tally(self, join: Place) -> Reading[Tally]:
        return (yield from self.decoded_note(tally_note(join), Tally)) or Tally()

    def fan_out(self, fork: Place) -> Reading[FanOut | None]:
        return self.decoded_note(fan_out_note(fork), FanOut)

    def latest(self, places: Sequence[Place]) -> Reading[list[TaskRow | None]]:
        """The newest attempt at each place."""
        keys = [place.key() for place in places]
        yield from self.load(keys)
        retried = {
            position: latest_note(places[position])
            for position, key in enumerate(keys)
            if (row := self.rows[key]) and row.sealed and row.sealed.retried
        }
        if retried:
            yield from self.load_notes(retried.values())
            for position, name in retried.items():
                if key := self.notes[name]:
                    keys[position] = key.decode()
            yield from self.load(keys)
        return [self.rows[key] for key in keys]

    def place_of(self, ref: str) -> Reading[Place | None]:
        if node := self.blueprint.by_ref.get(ref):
            return Place(node.index)
        if not self.blueprint.has_dynamic_fork:
            return None
        if place := (yield from self.decoded_note(ref_note(ref), Place)):
            return place
        if not (numbered := split_numbered(ref)):
            return None
        fork = yield from self.decoded_note(prefix_note(numbered[0]), Place)
        return fork and Place(fork.node, fork.rounds, numbered[1])

    def by_ref(self, ref: str) -> Reading[TaskRow | None]:
        place = yield from self.place_of(ref)
        return None if place is None else (yield from self.latest([place]))[0]

    def member(self, join: TaskRow, ref: str) -> Reading[TaskRow | None]:
        """One entry of a join's output, without reading the others."""
        node = self.blueprint.nodes[join.task.place.node]
        if node.dynamic_fork is None:
            return (yield from self.by_ref(ref)) if ref in node.join_on else None
        fork = join.task.place.at(node.dynamic_fork)
        fan_out = yield from self.fan_out(fork)
        numbered = split_numbered(ref)
        if fan_out and numbered and numbered[0] == fan_out.prefix:
            return (yield from self.latest([Place(fork.node, fork.rounds, numbered[1])]))[0]
        row = yield from self.by_ref(ref)
        return (
            row
            if row and row.task.place.node == fork.node and row.task.kind is Kind.WORKER
            else None
        )

    def input(self, row: TaskRow) -> bytes:
        if row.task.kind is not Kind.JOIN:
            return row.task.input
        join_on = self.blueprint.nodes[row.task.place.node].join_on
        return payloads.encode({"joinOn": list(join_on)}) if join_on else EMPTY

    def output(self, row: TaskRow) -> Reading[bytes]:
        if not is_gathered(row):
            return row.output
        node = self.blueprint.nodes[row.task.place.node]
        gathered = bytearray()
        size = yield from self._member_count(row, node)
        refs = list(node.join_on)
        for start in range(0, size, SLICE):
            # A view of its own, so that each slice's rows are dropped after use.
            view = RunView(self.blueprint)
            view.rows, view.notes = dict(self.rows), dict(self.notes)
            positions = range(start, min(start + SLICE, size))
            outputs: dict[str, Any] = {}
            for member in (yield from view._members(row, node, refs, positions)):
                if member and (output := (yield from view.output(member))) != EMPTY:
                    outputs[member.task.ref] = Raw(output)
            if outputs:
                gathered += b"," + payloads.encode(outputs)[1:-1]
            payloads.check_size(len(gathered), f"The output of the join {row.task.ref!r}")
        return b"".join((b"{", memoryview(gathered)[1:], b"}"))

    def run_output(self, run: Run) -> Reading[bytes]:
        if not run.output_of:
            return (yield from self.note(OUTPUT_NOTE)) or EMPTY
        yield from self.load([run.output_of])
        join = self.rows[run.output_of]
        return (yield from self.output(join)) if join else EMPTY

    def _member_count(self, join: TaskRow, node: Node) -> Reading[int]:
        if node.dynamic_fork is None:
            return len(node.join_on)
        fan_out = yield from self.fan_out(join.task.place.at(node.dynamic_fork))
        return fan_out.size if fan_out else 0

    def _members(
        self, join: TaskRow, node: Node, refs: list[str], positions: range
    ) -> Reading[list[TaskRow | None]]:
        if node.dynamic_fork is not None:
            rounds = join.task.place.rounds
            places = [Place(node.dynamic_fork, rounds, child) for child in positions]
        else:
            places = []
            for position in positions:
                if place := (yield from self.place_of(refs[position])):
                    places.append(place)
        return (yield from self.latest(places))


def is_gathered(row: TaskRow) -> bool:
    """Whether the row's output is assembled from others: a join that saw all of them finish."""
    if row.task.kind is not Kind.JOIN or row.sealed is None:
        return False
    return row.sealed.status is not TaskStatus.CANCELED


def split_numbered(ref: str) -> tuple[str, int] | None:
    """`_encode_7` is child 7 under the prefix `_encode_`."""
    stem, mark, digits = ref.rpartition("_")
    if stem and digits.isascii() and digits.isdigit() and len(digits) < 10:
        return (stem + mark, int(digits)) if str(int(digits)) == digits else None
    return None
