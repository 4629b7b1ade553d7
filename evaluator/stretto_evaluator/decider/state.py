"""A run's small state, rewritten by each step. Its size does not depend on the run's.

Stored by position, like records: add a field only at the end, and with a default.
"""

from msgspec import Struct, msgpack

from stretto_model.run.commands import Receipt
from stretto_model.run.failures import Error
from stretto_model.run.keys import Place, RunKey
from stretto_model.run.messages import RunUpdate
from stretto_model.run.records import Permit, Run
from stretto_model.run.statuses import WorkflowStatus
from stretto_model.run.steps import Erasure

FORMAT = 2


class Enter(Struct, tag=1, array_like=True):
    """Schedule a node."""

    place: Place


class Branch(Struct, tag=2, array_like=True):
    """Begin a fork's branches, from this one on."""

    place: Place
    number: int


class Expand(Struct, tag=3, array_like=True):
    """Schedule a dynamic fork's children, from this chunk on."""

    place: Place
    chunk: int


class Recheck(Struct, tag=4, array_like=True):
    """The open task at this place may be able to end, or its scope to go on."""

    place: Place


class ScanOpen(Struct, tag=5, array_like=True):
    """Look at every open task after this one, or cancel them if the run is ending."""

    after_seq: int
    # Only joins and scopes are open, so some join waits for something that will never come.
    stuck: bool = False


class Redo(Struct, tag=6, array_like=True):
    """Retry those of these rows that a replay does not come to."""

    after_seq: int
    through_seq: int
    # Only format 1 has this here.
    resumes_children: bool = False


class Repeat(Struct, tag=7, array_like=True):
    """Run the task with this key again. Only format 1 has it on the agenda."""

    place: Place
    key: str


class Offer(Struct, tag=10, array_like=True):
    """Hand waiting signals to open tasks. It names the task and the signal that it tried last."""

    key: str = ""
    turn: int = 0


class Unwind(Struct, tag=8, array_like=True):
    """Cancel the open rows in the scope at this place, from this one of its nodes on."""

    place: Place
    part: int
    number: int
    start: int = 0


class UnwindFanOut(Struct, tag=9, array_like=True):
    """Cancel a dynamic fork's open children, from this one on."""

    place: Place
    start: int = 0


Job = Enter | Branch | Expand | Recheck | ScanOpen | Redo | Repeat | Unwind | UnwindFanOut | Offer


class Upgrading(Struct, array_like=True):
    blueprint: str
    version: int
    # The ids of the nodes that the new version lacks.
    gone: set[int]
    # As in the upgrade's plan.
    redone: set[str]
    dropped: set[str]
    # The older version's, in seconds.
    time_limit: int


class Rewind(Struct, array_like=True):
    """Prepares the rows after this one for a replay."""

    after_seq: int
    # The task that a rerun begins with.
    target: Place | None = None
    # The target waits for its sub-workflow again, instead of being set aside.
    attach: bool = False
    upgrade: Upgrading | None = None
    repeats_variables: bool = False
    # The scopes have no counts yet.
    recounts: bool = False
    # The keys of the rows that an earlier upgrade has left to be made again now.
    outdated: set[str] = set()


class BufferedSignal(Struct, array_like=True):
    """How 0.1.0 listed a signal that waits. It moves to the mailbox when that is next read."""

    ref: str
    digest: bytes


class Ending(Struct, array_like=True):
    """How the run will end, once its open tasks are canceled."""

    status: WorkflowStatus
    reason: str
    # Whether it calls for the failure workflow.
    with_failure_workflow: bool = False
    # The task that failed, or the TERMINATE that gives the output.
    key: str = ""
    # Every task has been told. Only sub-workflows are still to stop.
    scanned: bool = False
    error: Error | None = None
    # It is no termination, so sub-workflows are canceled and clean up.
    cleans_up: bool = False
    # The run has clean-up of its own too, so its scopes end one by one, from the inside.
    unwinds: bool = False
    # Its task is a CONTINUE_AS_NEW. A pause that comes meanwhile is kept for the successor.
    continues: bool = False
    pauses_successor: bool = False


class RunState(Struct, array_like=True, omit_defaults=True):
    run: Run
    request_id: str
    fingerprint: bytes
    total_tasks: int
    step: int = 0
    rows: int = 0
    open_rows: int = 0
    # The open rows that only other tasks can end.
    open_passive: int = 0
    finished_tasks: int = 0
    # Every row up to this `seq` is sealed, so scans begin here.
    sealed_through: int = 0
    # The row whose output is the run's by default. See `blueprint.ranking`.
    last_key: str = ""
    # Work that did not fit into earlier steps, or that an end cut off. The last job is next.
    agenda: list[Job] = []
    # When the workflow's own timeout fires, or 0.
    deadline: int = 0
    has_fanned_out: bool = False
    # The run has just been started or reopened, and has yet to set its deadline and apply at its
    # semaphore.
    starting: bool = False
    ending: Ending | None = None
    # A permissive task failed: the run goes on, and ends with this instead of completing.
    deferred_failure: str = ""
    # Digests of the latest commands' request ids.
    recent_commands: list[bytes] = []
    # Whether a retry would have a task to go on from.
    has_loose_ends: bool = False
    has_skips: bool = False
    # The run's input has a `SmallInputs` note.
    has_large_input: bool = False
    buffered_signals: list[BufferedSignal] = []
    rewind: Rewind | None = None
    # The run's permit, held or asked for.
    permit: Permit | None = None
    # What other runs must hear, repeated at `resend_at` until they are seen to have.
    releasing: list[Permit] = []
    pending_starts: list[str] = []
    resend_at: int = 0
    # The run is to be deleted once it has ended. Then `deleted` holds, and `erasure` until all is
    # gone.
    delete_requested: bool = False
    deleted: bool = False
    erasure: Erasure | None = None
    # The reopen count and status that its status listener was last told of.
    notified: tuple[int, WorkflowStatus] | None = None
    # Open rows that stand for other runs. It misses those that 0.1.0 opened, so it may be negative.
    open_children: int = 0
    # What it last told its tree's census, and how many reports it has sent.
    counted: int = 0
    reports: int = 0
    # Some output is deep enough that a join or loop around it could pass the limit.
    has_deep_output: bool = False
    # Among it and its ancestors, a workflow's name comes again at least twice.
    is_recursive: bool = False
    waiting_signals: int = 0
    # The receipts that its chain's ledger is not known to have, and whether that was ever sent any.
    receipts: list[Receipt] = []
    has_ledger: bool = False
    # How many runs further on the newest of its chain was, when it last looked.
    newest_ahead: int = 0
    format: int = 1
    deferred_error: Error | None = None
    # How many replays have begun, and how many open rows the latest has yet to reach.
    replays: int = 0
    ahead: int = 0
    # An operator has asked for the unsuccessful rows up to this `seq` to be retried.
    retry_through: int = 0
    resumes_children: bool = False
    may_have_left_behind: bool = False
    # The task that a rerun is from, until the replay comes to it.
    repeat: Repeat | None = None
    # The last row that is older than the run's version.
    upgraded_through: int = 0
    # The open TRYs that wait to try again.
    delays: int = 0
    # Some sub-workflow has been told to stop, and is not yet known to have heard.
    stops_children: bool = False
    # A rerun or a sub-workflow reopened the run, so a new attempt replaces the one that it retries.
    replaces_rows: bool = False
    # When clean-up stops waiting for each withdrawn attempt, by its key. See `stragglers`.
    stragglers: dict[str, int] = {}
    # It waits to hear that no later run reads its signals. See `lending`.
    is_recalling: bool = False
    # The keys of sealed rows whose sub-workflows were reopened, until the replay comes to them.
    rejoining: list[str] = []


class _RunBeginning(Struct, array_like=True, gc=False):
    name: str
    version: int
    blueprint: str


class _StateBeginning(Struct, array_like=True, gc=False):
    run: _RunBeginning


def blueprint_in(state: bytes) -> str:
    """Skips the rest, which is cheaper than decoding it."""
    return _decode_beginning(state).run.blueprint


def progress_of(key: RunKey, state: RunState) -> RunUpdate:
    status, finished = state.run.status, state.finished_tasks
    # The total includes every case of a switch.
    total = finished if status is WorkflowStatus.COMPLETED else max(state.total_tasks, finished)
    return RunUpdate(key, state.step, status, finished, total)


encode_state = msgpack.Encoder().encode
decode_state = msgpack.Decoder(RunState).decode
_decode_beginning = msgpack.Decoder(_StateBeginning).decode
