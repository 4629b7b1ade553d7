"""The decider's two ways out: the facts it asks for, and the step it returns."""

from collections.abc import Callable, Generator
from typing import Any, Final, Literal, TypeVar

from msgspec import Struct

from stretto_model import payloads
from stretto_model.definition.origin import Origin
from stretto_model.errors import InvalidArgument
from stretto_model.expressions.pacing import Pace
from stretto_model.run.keys import RunKey
from stretto_model.run.messages import Answer, Ask, Notice, RunMessage
from stretto_model.run.records import Run, TaskRow
from stretto_model.run.writes import Writes

T = TypeVar("T")

DELETED: Final = "deleted"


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


class NeedRuns(Struct):
    """Answered for each id in the namespace with a `Run`, DELETED, or None if it never started."""

    ids: list[str]


class NeedOthersNotes(Struct):
    """Answered with bytes, or None, for each run id and name."""

    notes: list[tuple[str, str]]


class NeedBlobs(Struct):
    """Answered with bytes, or None, for each name. See `blob_refs`."""

    names: list[str]
    # The id of the run that they belong to, if it is another.
    owner: str = ""


class NeedArchivedNote(Struct):
    """Answered with bytes, or None, from a run that has left the hot store."""

    run_id: str
    run: Run
    name: str


class NeedServedQueues(Struct):
    """Answered with the set of queues that have a worker."""


class BlueprintRef(Struct, frozen=True):
    """A definition and its task definitions as they are now, stored as a blueprint."""

    name: str
    version: int
    digest: str
    # The workflow's semaphore refuses runs that it has no place for.
    may_be_rejected: bool = False
    # The workflow's own masked fields, and those of the workflows that its tasks name, however far
    # down.
    masked_fields: tuple[str, ...] = ()
    # The types that a start's domains can apply to. None if data decides on some.
    task_types: frozenset[str] | None = None
    origin: Origin | None = None
    # A state machine takes any JSON value as its input.
    is_machine: bool = False


class NeedBlueprint(Struct, frozen=True):
    """Answered with a `BlueprintRef`, or with the `StrettoError` that says why there is none."""

    name: str
    version: int | None
    # To use in place of a registered one.
    definition: bytes | None = None
    # A task holds the definition, so it is checked less strictly.
    is_nested: bool = False


class NeedScript(Struct):
    """Answered with a `ScriptAnswer`. The sandbox's `Script` explains the fields."""

    language: Literal["javascript", "python", "jq", "schema", "jsonata"]
    source: str
    data: bytes
    partial: list[tuple[list[str], list[str]]] = []


class NeedDecision(Struct):
    """Answered with a `ScriptAnswer` from a team's own control task."""

    task_type: str
    input: bytes


class ScriptAnswer(Struct):
    value: bytes = b"null"
    error: str = ""
    timed_out: bool = False
    missing: list[str] | None = None
    missing_all: bool = False
    elapsed_ms: int = 0
    raised: list[str] = []
    details: bytes = b"{}"

    def check_fit(self, what: str) -> None:
        """Reads it as the answer to a schema's check, and raises unless `what` passed."""
        if self.error:
            raise InvalidArgument(f"{what} could not be checked: {self.error}")
        if problems := payloads.decode(self.value):
            raise InvalidArgument(f"{what} does not match its schema: {'; '.join(problems)}")


class NeedThread(Struct):
    """Answered with a `ThreadAnswer`. The work is pure, and too long for the event loop."""

    work: Callable[[Pace], Any]


class ThreadAnswer(Struct):
    value: Any = None
    error: Exception | None = None
    cpu_ms: int = 0

    def result(self) -> Any:
        if self.error:
            raise self.error
        return self.value


class NeedPause(Struct):
    """Answered with nothing. It lets other runs have a turn during a long computation."""


StoredNeed = (
    NeedTasks
    | NeedNotes
    | NeedPage
    | NeedTaskDefinitions
    | NeedRuns
    | NeedOthersNotes
    | NeedServedQueues
    | NeedPause
    | NeedBlobs
    | NeedArchivedNote
)
# These may take seconds, and only an evaluator can answer them.
SlowNeed = NeedBlueprint | NeedScript | NeedDecision | NeedThread
Need = StoredNeed | SlowNeed

# A pure computation about one run that pauses whenever it needs stored facts.
Query = Generator[Need, Any, T]


class Erasure(Struct, array_like=True):
    """How large a deleted or archived run was. It is stored by position."""

    rows: int
    steps: int
    # Format 1 kept its place among the slices here.
    unused: int = 0
    # The run goes on in the archive, which refers to them.
    keeps_blobs: bool = False


class Effects(Struct):
    """Carried out after the commit, and possibly more than once."""

    # The id of the run's root, under which its tasks and messages take turns with others'.
    root: str = ""
    # Attempts that get an entry in their queue.
    enqueue: list[TaskRow] = []
    # Attempts whose entries are put where their rows say, if the given holder has them.
    moves: list[tuple[str | None, TaskRow]] = []
    # The keys of attempts whose entries go.
    dequeue: list[str] = []
    # Subjects whose timers are no longer wanted.
    disarm: list[str] = []
    messages: list[RunMessage] = []
    notices: list[Notice] = []
    answers: list[tuple[Ask, Answer]] = []
    # The run's rows are to be removed, after which it is sent `Erased`.
    erase: Erasure | None = None


class Step(Struct):
    run: RunKey
    # None when the messages changed nothing.
    writes: Writes | None
    effects: Effects
