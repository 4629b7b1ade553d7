"""The Stretto SDK: start and inspect workflows, and run their tasks."""

from stretto._blocking import BlockingClient, BlockingRun
from stretto._client import Client, Run
from stretto._records import Progress, Registration, TaskInfo, WorkflowFailed, WorkflowInfo
from stretto._tasks import Task, TaskContext, TerminalError, current_task, task
from stretto._worker import Worker
from stretto_model.errors import (
    AlreadyExists,
    InvalidArgument,
    InvalidDefinition,
    LimitExceeded,
    NotFound,
    Problem,
    StrettoError,
    Unavailable,
    WrongState,
)
from stretto_model.remaining import Queue, Remaining, WaitReason, WorkCounts, WorkItem, WorkState
from stretto_model.statuses import TaskStatus, WorkflowStatus

__all__ = [
    "AlreadyExists",
    "BlockingClient",
    "BlockingRun",
    "Client",
    "InvalidArgument",
    "InvalidDefinition",
    "LimitExceeded",
    "NotFound",
    "Problem",
    "Progress",
    "Queue",
    "Registration",
    "Remaining",
    "Run",
    "StrettoError",
    "Task",
    "TaskContext",
    "TaskInfo",
    "TaskStatus",
    "TerminalError",
    "Unavailable",
    "WaitReason",
    "WorkCounts",
    "WorkItem",
    "WorkState",
    "Worker",
    "WorkflowFailed",
    "WorkflowInfo",
    "WorkflowStatus",
    "WrongState",
    "current_task",
    "task",
]
