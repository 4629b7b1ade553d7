"""What can be asked of an entity. Each has a request id, so that a repeat counts once.

A log entry may hold one, by position: add a field only at the end, and with a default.
"""

from enum import StrEnum

from msgspec import Struct

from stretto_model.payloads import EMPTY
from stretto_model.run.records import Lineage, Outcome, Permit, Run
from stretto_model.run.upgrades import Difference
from stretto_model.schedule.records import Payloads, Schedule


class Idempotency(StrEnum):
    """What a start does when a run of its workflow already has its idempotency key."""

    RETURN_EXISTING = "RETURN_EXISTING"
    FAIL = "FAIL"
    # Starts another if that one has ended.
    FAIL_ON_RUNNING = "FAIL_ON_RUNNING"


class _Command(Struct, tag=True, array_like=True):
    request_id: str

    @property
    def tag(self) -> str:
        """The name under which this kind of command is stored and sent. It never changes."""
        return str(self.__struct_config__.tag)


class Receipt(Struct, array_like=True, omit_defaults=True, gc=False):
    """What a run remembers of a signal that it has accepted."""

    # Of the signal's id.
    digest: bytes
    # The task that was open for it.
    task_id: str = ""
    # That is a worker's task or a sub-workflow's, which the sender goes on to end.
    is_elsewhere: bool = False


class Handover(Struct, array_like=True):
    """What a successor inherits of its predecessor's run state."""

    permit: Permit | None
    recent_commands: list[bytes]
    waiting_signals: int
    receipts: list[Receipt]
    has_ledger: bool


class Start(_Command):
    # A digest of what was asked for, which tells a repeated request from a reused id.
    fingerprint: bytes
    run: Run
    input: bytes
    idempotency: Idempotency = Idempotency.RETURN_EXISTING
    handover: Handover | None = None


class Pause(_Command):
    pass


class Resume(_Command):
    pass


class Terminate(_Command):
    reason: str
    # Whether to start the failure workflow.
    with_failure_workflow: bool = False


class Cancel(_Command):
    """End the run once its scopes have cleaned up."""

    reason: str


class Upgrade(_Command):
    """Go on with another blueprint, which was made to follow the `previous` one."""

    previous: str
    blueprint: str
    version: int
    difference: Difference
    masked_fields: tuple[str, ...] = ()


class Review(_Command):
    """Look at every open task now."""


class Restart(_Command):
    """Begin again from the top. What is given replaces what the run had."""

    blueprint: str = ""
    version: int = 0
    input: bytes | None = None
    correlation_id: str | None = None
    # A rerun from the top is allowed even where `restartable` is off.
    as_rerun: bool = False


class Retry(_Command):
    """Give every unsuccessful task another attempt."""

    # Go on inside failed sub-workflows, instead of starting new ones.
    resume_children: bool = False
    # The key of a task whose sub-workflow was reopened. Nothing happens unless it failed the run.
    for_child: str = ""


class Rerun(_Command):
    """Run one task again, and all that followed from it."""

    key: str
    task_input: bytes | None = None
    input: bytes | None = None
    correlation_id: str | None = None
    # The task's sub-workflow was rerun itself, so wait for it instead of starting another.
    attach: bool = False
    # It does nothing, and is refused unless the run has already carried out this request.
    only_as_repeat: bool = False


class Skip(_Command):
    ref: str
    input: bytes = EMPTY
    output: bytes = EMPTY


class SendSignal(_Command, tag="Mail"):
    """An outcome for a waiting task that may not have been reached yet."""

    # Empty for the next WAIT.
    ref: str
    outcome: Outcome
    # Its sender has looked for an open WAIT in the run's sub-workflows, and found this one or none.
    task_below: str = ""
    has_looked_below: bool = False


class KeepReceipts(_Command):
    """To a chain's ledger."""

    receipts: list[Receipt]


class Recall(_Command):
    """To the newest run of a chain: read no more signals from the run that the request id names."""

    # That run's number in the chain.
    number: int


class Returned(_Command):
    """The reply to a `Recall`."""


class Delete(_Command):
    pass


class Archive(_Command):
    """Leave the hot store once archived, whatever the retention."""


class Evict(_Command):
    """Leave the hot store.

    The request id names the batch that has a whole copy of this reopen count.
    """

    reopen_count: int


class Erased(_Command):
    """From the run's owner: the erasure that names this many steps is done."""

    steps: int


class Stop(_Command):
    """A parent stops its child. A child that has not started then never starts."""

    reason: str
    parent_id: str
    subject: str
    # A run that has been reopened since is left alone.
    reopen_count: int
    # It is a cancellation, and no termination.
    cleans_up: bool = False


class Revive(_Command):
    """From a parent: retry, or else restart, unless the run has been reopened since this reopen
    count.
    """

    reopen_count: int
    # The run's place in the tree that the parent is now counted in.
    lineage: Lineage | None = None


class Acquire(_Command, tag="Apply"):
    """Asks a semaphore for a permit. The request id names the member."""

    run_id: str
    limit: int
    may_wait: bool


class Release(_Command, tag="Leave"):
    """Gives a permit back to its semaphore. The request id names the member."""

    run_id: str


class Report(_Command):
    """To a census: how many open runs the sender answers for."""

    run_id: str
    head_id: str
    # Orders the sender's reports.
    number: int
    runs: int
    # The sender wants to be woken once this is counted.
    waits: bool
    is_recursive: bool


class Overgrown(_Command):
    """The tree has passed its limit. The request id names its census."""

    reason: str


class Hide(_Command):
    """To the run that started the sender, which hides these fields."""

    fields: tuple[str, ...]


class SaveSchedule(_Command):
    schedule: Schedule
    payloads: Payloads
    overwrite: bool = False
    # None leaves it as it is.
    paused: bool | None = None
    pause_reason: str = ""
    # If given, the save is refused unless the schedule still has this `ScheduleState.digest`.
    replaces: str = ""


class PauseSchedule(_Command):
    reason: str
    # A schedule that is paused already keeps its own reason.
    keeps_reason: bool = False


class ResumeSchedule(_Command):
    # If given, a schedule that was paused for another reason stays so.
    only_for_reason: str | None = None


class Trigger(_Command):
    """To a schedule: start a run now."""


class Backfill(_Command):
    """To a schedule: run the ticks in this range, with both its ends, that have no run."""

    start_at: int
    end_at: int
    concurrency: int


class StopBackfill(_Command):
    pass


Command = (
    Start
    | Pause
    | Resume
    | Terminate
    | Cancel
    | Upgrade
    | Review
    | Restart
    | Retry
    | Rerun
    | Skip
    | SendSignal
    | KeepReceipts
    | Recall
    | Returned
    | Delete
    | Archive
    | Evict
    | Erased
    | Stop
    | Revive
    | Acquire
    | Release
    | Report
    | Overgrown
    | Hide
    | SaveSchedule
    | PauseSchedule
    | ResumeSchedule
    | Trigger
    | Backfill
    | StopBackfill
)
