"""A run's notes: the indexes and counts that let a step avoid reading its other tasks.

They are stored by position, like records: add a field only at the end, and with a default. An empty
note counts as absent. A restart leaves behind every note that has a colon in its name.
"""

from enum import IntEnum

from msgspec import Struct, field

from stretto_model.run.failures import Error
from stretto_model.run.keys import Place
from stretto_model.run.statuses import TaskStatus

ITEMS_PER_NOTE = 32
POSTPONED_PER_NOTE = 100
WATCHED_ITEMS = 20
SMALL_INPUTS_NOTE = "small inputs"
POSTPONED_NOTE = "upgrade:postponed"


class SmallInputs(Struct, array_like=True):
    """The small fields of a large input, so that reading one does not cost the whole."""

    # A JSON object.
    values: bytes
    other_keys: list[str]


class FanOut(Struct, array_like=True):
    """What a dynamic fork expands to."""

    size: int
    # Children are named by this and their position. Empty when they bring their own names.
    prefix: str
    # The first few, for describing it.
    task_types: list[str]


class Tally(Struct, array_like=True):
    """How far the tasks that one join waits for have come. It may precede the join's row."""

    # Final outcomes of any kind; the next three count some of them again.
    finished: int = 0
    with_errors: int = 0
    failed: int = 0
    canceled: int = 0
    first_failure: str = ""
    # For a dynamic fork: the children scheduled so far, and the key of the latest retry.
    created: int = 0
    last_retry: str = ""
    first_error: Error | None = None
    # The replay that it belongs to. Each one counts afresh.
    replay: int = 0

    def begin_again(self, replay: int) -> None:
        self.finished = self.with_errors = self.failed = self.canceled = self.created = 0
        self.first_failure, self.first_error, self.replay = "", None, replay


class Rounds(Struct, array_like=True):
    """Where a loop stands."""

    # Counts from 1.
    number: int = 0
    # This round has not come to its end. Format 1 has a count here.
    is_under_way: bool | int = False
    # A permissive task failed, so this round is the last.
    failure: str = ""
    keep_last: int = 0
    # How many items it goes over, if it does.
    items: int | None = None
    error: Error | None = None
    # Who had set its list's variables when the whole list was stored, and when it was last read.
    items_from: list[str] = []
    items_seen: list[str] = []

    @property
    def first_kept(self) -> int:
        return max(self.number - self.keep_last + 1, 1) if self.keep_last else 1


class Failure(Struct, frozen=True, array_like=True):
    """An error on its way up through the scopes."""

    status: TaskStatus
    # As the run would give it.
    reason: str
    error: Error


class Variable(Struct, frozen=True, array_like=True, omit_defaults=True):
    # As JSON. Empty if it is large, and lies in a note of its own.
    value: bytes
    size: int
    # The key and `seq` of the task that set it, and its position among that task's inputs.
    key: str = ""
    seq: int = 0
    position: int = 0


class Scope(Struct, array_like=True, omit_defaults=True):
    """A loop's round, the part that a TRY is in, a RACE's branch or a FOR_EACH's item."""

    # The open rows in it, and in no scope further down.
    open: int = 0
    # Its owner has heard that it ended.
    has_ended: bool = False
    # Nothing new may begin in it, but for clean-up.
    is_stopped: bool = False
    failure: Failure | None = None
    # A permissive task's, which counts once the rest is done.
    deferred: Failure | None = None
    # The run's count of replays when it began, or when a replay last came to it.
    replay: int = 0
    # It was the latter, so its places may have rows already.
    is_replayed: bool = False
    # The rest is for an item. This is the run's reopen count when the item last began.
    reopen_count: int = 0
    has_succeeded: bool = False
    # What `itemOutput` gave, or else the id of the node whose output is the item's.
    result: bytes = b""
    last_node: int = 0
    variables: dict[str, Variable] = {}


class Stage(IntEnum):
    BODY = 0
    HANDLER = 1
    FINALLY = 2


class Trial(Struct, array_like=True, omit_defaults=True):
    """Where a TRY stands."""

    stage: Stage = Stage.BODY
    # Each beginning of a stage is a pass, whose number is in its tasks' places. By stage, the
    # number of this try's pass, or 0.
    passes: list[int] = field(default_factory=lambda: [0, 0, 0])
    last_pass: int = 0
    # The last task of the body or the handler, whose output is the TRY's result.
    result: Place | None = None
    # What the body raised, and the position of the handler that took it.
    caught: Failure | None = None
    handler: int | None = None
    # What the TRY will fail with, and the stage that failed by accident or was cut off.
    failure: Failure | None = None
    failed_in: Stage = Stage.BODY
    clean_up_failure: Failure | None = None
    # The end of the body's time, which is `seconds` long, or of the delay before it.
    wake_at: int = 0
    seconds: float = 0
    is_delayed: bool = False
    # How often each retry rule has applied.
    retries: dict[int, int] = {}
    # The latest stage after the body that gave someone a task, and so may have undone things.
    worked_in: Stage = Stage.BODY
    # The key of a task inside it that completes the run, like a return from a function.
    left_by: str = ""
    # What always runs has run to its end.
    is_finished: bool = False
    # The run's, when it began or was last reopened.
    reopen_count: int = 0
    # An operator's retry has it finish its clean-up, and then run the body again.
    runs_again: bool = False
    # The variables that it may set, as they were.
    before_body: dict[str, Variable | None] = {}
    after_body: dict[str, Variable | None] = {}
    # The `timeoutSeconds` that gave `seconds`, as it was written.
    timeout_written: str = ""
    # The first and last of each stretch of passes whose variables a retry has put back.
    undone: list[tuple[int, int]] = []

    @property
    def stage_to_resume(self) -> Stage | None:
        """Where an operator's retry goes on. None if the body was undone, and must run again."""
        is_half_done = self.worked_in is Stage.FINALLY and not self.is_finished
        if self.stage is Stage.FINALLY and (is_half_done or not self.failure):
            return Stage.FINALLY
        if self.worked_in is Stage.BODY:
            return Stage.BODY
        is_unfinished = self.failed_in is Stage.HANDLER or not self.failure
        if self.worked_in is Stage.HANDLER and is_unfinished:
            return Stage.HANDLER
        return Stage.FINALLY if self.stage is Stage.FINALLY and not self.is_finished else None


class Race(Struct, array_like=True, omit_defaults=True):
    """Where a RACE stands."""

    # The position of the branch that ended first.
    winner: int | None = None
    # Its last task, whose output is the result.
    result: Place | None = None
    failure: Failure | None = None


class Items(Struct, array_like=True, omit_defaults=True):
    """Where a FOR_EACH stands. Items count from 1."""

    size: int = 0
    # How many may be open, and how many may fail.
    window: int = 0
    tolerated: int = 0
    # The items up to here have begun, and up to here have been looked at since the last replay.
    begun: int = 0
    passed: int = 0
    open: int = 0
    succeeded: int = 0
    failed: int = 0
    first_failure: str = ""
    # Why it is stopping its items.
    failure: Failure | None = None
    # While it stops: the items up to here have not been told yet.
    untold: int | None = None
    # Its list has been read.
    is_listed: bool = False
    # The run's, when it began or was last reopened.
    reopen_count: int = 0
    # Up to WATCHED_ITEMS of the open items, so that a reader finds one that lags behind.
    watched: list[int] = []


class Fallbacks(Struct, array_like=True):
    """The results that an upgrade has set aside, and that may not have been computed again yet."""

    # The rows' keys, by place.
    keys: dict[str, str] = {}


class Postponed(Struct, array_like=True):
    """The keys of the rows that an upgrade has outdated, and that a retry will make again."""

    # The older keys lie in this many notes of their own, so that adding one does not cost them all.
    pages: int = 0
    newest: list[str] = []


def postponed_page_note(page: int) -> str:
    return f"{POSTPONED_NOTE}:{page}"


def fallbacks_note(scope: Place | None) -> str:
    """For one part of a TRY, a RACE or a FOR_EACH, or for the rest of the run."""
    return f"fallbacks:{scope or ''}"


def scope_note(scope: Place) -> str:
    return f"scope:{scope}"


def progress_note(owner: Place) -> str:
    """The `Trial`, `Race` or `Items` of the scope's owner at this place."""
    return f"owner:{owner}"


def value_note(variable: Variable) -> str:
    return f"value:{variable.key}:{variable.position}"


def ahead_note(place: Place) -> str:
    """The note that exists while a replay has yet to reach a row that was open when it began."""
    return f"ahead:{place}"


def stored_name(name: str, base: int) -> str:
    return f"{base}/{name}" if base and ":" in name else name


def fan_out_note(fork: Place) -> str:
    return f"fan:{fork}"


def chunk_note(fork: Place, number: int) -> str:
    """Children that are still to be scheduled."""
    return f"chunk:{fork}:{number}"


def tally_note(join: Place) -> str:
    return f"tally:{join}"


def rounds_note(loop: Place) -> str:
    return f"rounds:{loop}"


def items_note(loop: Place, index: int) -> str:
    """The slice of a loop's list that holds this index."""
    return f"items:{loop}:{index // ITEMS_PER_NOTE}"


def latest_note(place: Place) -> str:
    """The key of the newest attempt. Written only when that is not the first."""
    return f"latest:{place}"


def ref_note(ref: str, inside: tuple[int, ...] = ()) -> str:
    """The newest place of a ref that is in a loop, or that the blueprint does not give.

    Only places whose rounds begin with `inside` count.
    """
    return f"ref{_dotted(inside)}:{ref}"


def prefix_note(prefix: str, inside: tuple[int, ...] = ()) -> str:
    """The place of the fork whose children have this prefix."""
    return f"prefix{_dotted(inside)}:{prefix}"


def skip_note(node: int) -> str:
    """The input and output with which to skip the node when it is next reached."""
    return f"skip:{node}"


def signal_note(request_digest: bytes) -> str:
    """Where 0.1.0 kept a signal."""
    return f"mail:{request_digest.hex()}"


def receipt_note(request_digest: bytes) -> str:
    return f"receipt/{request_digest.hex()}"


def reopen_count_note(key: str) -> str:
    """The reopen count of a sub-workflow that a reopened task has already seen end."""
    return f"turn:{key}"


def pending_start_note(run_id: str) -> str:
    """The start of a failure workflow or a listener's run, until it is known to have happened."""
    return f"rescue/{run_id}"


def permit_note(member: str) -> str:
    """The state of one request for a permit."""
    return f"member:{member}"


def _dotted(numbers: tuple[int, ...]) -> str:
    return "".join(f".{number}" for number in numbers)


ADMITTED, WAITING, REJECTED, LEFT = b"admitted", b"waiting", b"rejected", b"left"
