"""The Stretto SDK: start and inspect workflows, and run their tasks."""

from stretto._blocking import BlockingClient, BlockingRun
from stretto._calls.starts import Mock
from stretto._client import Client, Run
from stretto._context import CallBackLater, TaskContext, TerminalError, current_task
from stretto._credentials import Tls
from stretto._records import (
    DryRun,
    LogLine,
    Progress,
    Registration,
    TaskInfo,
    WorkerInfo,
    WorkflowFailed,
    WorkflowInfo,
)
from stretto._tasks import Task, task
from stretto._trial import TaskTrial, TrialResult
from stretto._worker import Worker
from stretto_model.errors import (
    AlreadyExists,
    Exhausted,
    InvalidArgument,
    InvalidDefinition,
    LimitExceeded,
    NotFound,
    NotSupported,
    PermissionDenied,
    Problem,
    StrettoError,
    Unauthenticated,
    Unavailable,
    WrongState,
)
from stretto_model.extensions import ControlTask, SystemTask
from stretto_model.remaining import Queue, Remaining, WaitReason, WorkCounts, WorkItem, WorkState
from stretto_model.statuses import TaskStatus, WorkflowStatus

__all__ = [
    "AlreadyExists",
    "BlockingClient",
    "BlockingRun",
    "CallBackLater",
    "Client",
    "ControlTask",
    "DryRun",
    "Exhausted",
    "InvalidArgument",
    "InvalidDefinition",
    "LimitExceeded",
    "LogLine",
    "Mock",
    "NotFound",
    "NotSupported",
    "PermissionDenied",
    "Problem",
    "Progress",
    "Queue",
    "Registration",
    "Remaining",
    "Run",
    "StrettoError",
    "SystemTask",
    "Task",
    "TaskContext",
    "TaskInfo",
    "TaskStatus",
    "TaskTrial",
    "TerminalError",
    "Tls",
    "TrialResult",
    "Unauthenticated",
    "Unavailable",
    "WaitReason",
    "WorkCounts",
    "WorkItem",
    "WorkState",
    "Worker",
    "WorkerInfo",
    "WorkflowFailed",
    "WorkflowInfo",
    "WorkflowStatus",
    "WrongState",
    "current_task",
    "task",
]
