"""The Stretto SDK: start and inspect workflows, and run their tasks."""

from stretto._blocking import BlockingClient, BlockingRun
from stretto._calls.searches import Found, TaskHit, WorkflowHit
from stretto._calls.starts import Mock
from stretto._client import Client, Run
from stretto._compiler.refusals import CompileError
from stretto._context import CallBackLater, TaskContext, TerminalError, current_task
from stretto._credentials import Tls
from stretto._records import (
    DryRun,
    LateResult,
    LogLine,
    Progress,
    Registration,
    TaskInfo,
    WorkerInfo,
    WorkflowFailed,
    WorkflowInfo,
)
from stretto._steps import all_of, awaited, fork, parallel_map, sleep, wait_for_signal
from stretto._tasks import Task, task
from stretto._trial import TaskTrial, TrialResult
from stretto._worker import Worker
from stretto._workflows import TaskStub, TypedWorkflow, task_stub, workflow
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
from stretto_model.search.grammar import quoted
from stretto_model.statuses import TaskStatus, WorkflowStatus

__all__ = [
    "AlreadyExists",
    "BlockingClient",
    "BlockingRun",
    "CallBackLater",
    "Client",
    "CompileError",
    "ControlTask",
    "DryRun",
    "Exhausted",
    "Found",
    "InvalidArgument",
    "InvalidDefinition",
    "LateResult",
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
    "TaskHit",
    "TaskInfo",
    "TaskStatus",
    "TaskStub",
    "TaskTrial",
    "TerminalError",
    "Tls",
    "TrialResult",
    "TypedWorkflow",
    "Unauthenticated",
    "Unavailable",
    "WaitReason",
    "WorkCounts",
    "WorkItem",
    "WorkState",
    "Worker",
    "WorkerInfo",
    "WorkflowFailed",
    "WorkflowHit",
    "WorkflowInfo",
    "WorkflowStatus",
    "WrongState",
    "all_of",
    "awaited",
    "current_task",
    "fork",
    "parallel_map",
    "quoted",
    "sleep",
    "task",
    "task_stub",
    "wait_for_signal",
    "workflow",
]
