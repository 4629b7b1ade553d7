"""The decider's two ways out: the facts it asks for, and the step it returns."""

from collections.abc import Generator
from typing import Any, TypeVar

from msgspec import Struct

from stretto_model.keys import RunKey
from stretto_model.messages import Notice, QueuedTask, Signal
from stretto_model.records import Outcome, Run, Task

T = TypeVar("T")


class NeedTasks(Struct):
    """Answered with a `TaskRow`, or None, for each key."""

    keys: list[str]


class NeedNotes(Struct):
    """Answered with bytes, or None, for each name."""

    names: list[str]


class NeedPage(Struct):
    """Answered with the next rows in the order of creation. Only the end gives none."""

    after_seq: int
    limit: int


class NeedTaskDefinitions(Struct):
    """Answered with the JSON of those that are registered, by name."""

    names: list[str]


class NeedPause(Struct):
    """Answered with nothing. It lets other runs have a turn during a long computation."""


Need = NeedTasks | NeedNotes | NeedPage | NeedTaskDefinitions | NeedPause

# A pure computation about one run that pauses whenever it needs stored facts.
Reading = Generator[Need, Any, T]


class Erasure(Struct, array_like=True):
    """How large a deleted run was, and which slice of it is next."""

    rows: int
    steps: int
    part: int = 0


class Writes(Struct, array_like=True):
    """Stored together or not at all."""

    # Counts from 1 within the run.
    number: int
    # The decider's own state, which nobody else interprets.
    header: bytes
    # When the run needs a step though nothing happened to a task, or None.
    wake_at: int | None
    tasks: list[Task]
    # None reopens a row.
    seals: dict[str, Outcome | None]
    notes: dict[str, bytes]
    # Present when it changed. Readers must see it last.
    record: Run | None
    # Whether repair must keep an eye on the run.
    open: bool = True
    # Removes the record.
    deleted: bool = False


class Effects(Struct, array_like=True):
    """Carried out after the commit, in this order, and possibly more than once."""

    # Keys of tasks to take off their queues.
    withdraw: list[str] = []
    # Subjects whose timers are no longer wanted.
    disarm: list[str] = []
    signals: list[Signal] = []
    enqueue: list[QueuedTask] = []
    notices: list[Notice] = []


class Step(Struct, array_like=True):
    run: RunKey
    # None when the signals changed nothing.
    writes: Writes | None
    effects: Effects
