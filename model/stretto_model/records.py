"""What is stored about a run.

Records are stored by position: add a field only at the end, and with a default.
"""

from enum import StrEnum

from msgspec import Struct

from stretto_model.keys import Place
from stretto_model.payloads import EMPTY
from stretto_model.policy import Policy
from stretto_model.statuses import TaskStatus, WorkflowStatus

# Notes are a run's named values besides its tasks. These two are its payloads.
INPUT_NOTE = "input"
OUTPUT_NOTE = "output"


class Run(Struct, array_like=True, gc=False):
    """A run as clients read it. A final status means that every task is sealed."""

    name: str
    version: int
    blueprint: str
    status: WorkflowStatus
    correlation_id: str
    priority: int
    started_at: int
    ended_at: int = 0
    reason: str = ""
    # The key of the join whose output is the run's. It is assembled only for a reader.
    output_of: str = ""


class Kind(StrEnum):
    WORKER = "WORKER"
    FORK = "FORK"
    JOIN = "JOIN"


class Task(Struct, array_like=True, gc=False):
    """One attempt, as the step that scheduled it wrote it."""

    key: str
    # Counts from 1 in the order of creation, with no gaps.
    seq: int
    place: Place
    kind: Kind
    ref: str
    name: str
    task_type: str
    input: bytes
    scheduled_at: int
    # Copied from the run, so that a delivery reads one row.
    workflow_name: str
    correlation_id: str
    priority: int
    policy: Policy
    attempt: int = 0
    available_at: int = 0
    first_scheduled_at: int = 0
    previous_failure: str = ""


class Progress(Struct, array_like=True, gc=False):
    """What dispatch knows about an open attempt."""

    running: bool
    deliveries: int
    token: str
    worker_id: str
    # The worker's session, or POLLED.
    holder: str
    started_at: int
    updated_at: int
    # When it may be delivered again, once handed back.
    available_at: int = 0
    output: bytes = EMPTY
    # The worker went away for good.
    lost: bool = False
    # The store's own: it orders writes. Carry it over to the progress that replaces this one.
    stamp: int = 0


class Outcome(Struct, array_like=True, gc=False):
    """How an attempt ended."""

    status: TaskStatus
    ended_at: int
    output: bytes = EMPTY
    reason: str = ""
    # The delivery that reported it. Empty when the engine decided it.
    token: str = ""
    retried: bool = False


class LogLine(Struct, array_like=True, gc=False):
    at: int
    text: str


class TaskRow(Struct, gc=False):
    """An attempt's pending and terminal partitions, merged: sealed, then result, then pending."""

    task: Task
    progress: Progress | None = None
    result: Outcome | None = None
    sealed: Outcome | None = None

    @property
    def outcome(self) -> Outcome | None:
        return self.sealed or self.result

    @property
    def status(self) -> TaskStatus:
        if outcome := self.sealed or self.result:
            return outcome.status
        if self.task.kind is not Kind.WORKER or (self.progress and self.progress.running):
            return TaskStatus.IN_PROGRESS
        return TaskStatus.SCHEDULED

    @property
    def output(self) -> bytes:
        source = self.sealed or self.result or self.progress
        return source.output if source else EMPTY

    @property
    def available_at(self) -> int:
        return max(self.task.available_at, self.progress.available_at if self.progress else 0)

    @property
    def started_at(self) -> int:
        if self.task.kind is not Kind.WORKER:
            return self.task.scheduled_at
        return self.progress.started_at if self.progress else 0

    @property
    def late_result(self) -> Outcome | None:
        """A result that lost to a timeout or a cancellation."""
        return self.result if self.sealed and not self.sealed.token else None
