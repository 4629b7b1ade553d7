"""Commands to runs. Each gets its request id here, so that sending it again counts once."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from stretto._calls.call import Call, nothing, optional_json, reported_status
from stretto._records import read_plan, workflow_status
from stretto_model.arguments import check_range
from stretto_model.clock import now_ms
from stretto_model.errors import InvalidArgument, StrettoError, error_from_code
from stretto_model.limits import MAX_BULK, MAX_INT32
from stretto_model.run.keys import new_id
from stretto_model.run.statuses import WorkflowStatus
from stretto_model.run.upgrades import UpgradePlan
from stretto_proto.v1 import workflows_pb2 as pb

Refusals = dict[str, StrettoError | None]


class Outcome(NamedTuple):
    # None if the run is deleted, or could not be read.
    status: WorkflowStatus | None
    cleaning_up: bool
    # The task that a signal ended.
    task_id: str | None
    plan: UpgradePlan | None


def pause(run_id: str) -> Call[None]:
    """Stops new tasks, retries and task timeouts. Queued tasks still run."""
    return _command(pb.PauseWorkflowRequest, run_id)


def resume(run_id: str) -> Call[None]:
    """Continues a paused run."""
    return _command(pb.ResumeWorkflowRequest, run_id)


def cancel(run_id: str, reason: str = "") -> Call[None]:
    """Stops the run's work and has it clean up. It does not wait for that: `result` does."""
    return _command(pb.CancelWorkflowRequest, run_id, reason=reason)


def terminate(
    run_id: str, reason: str = "", *, trigger_failure_workflow: bool = False
) -> Call[None]:
    """Ends the run at once, with no clean-up, and cancels its open tasks."""
    return _command(
        pb.TerminateWorkflowRequest,
        run_id,
        reason=reason,
        trigger_failure_workflow=trigger_failure_workflow,
    )


def upgrade(run_id: str, version: int | None = None, *, dry_run: bool = False) -> Call[UpgradePlan]:
    """Moves the run to this version, or to the highest. One that has ended then takes `retry`.

    A `dry_run` gives the same plan or refusal, and changes nothing.
    """
    check_range("The version", version or 0, 0, MAX_INT32)
    command = _command(pb.UpgradeWorkflowRequest, run_id, version=version, dry_run=dry_run)
    return Call(command.request, read_plan)


def restart(run_id: str, use_latest: bool = False) -> Call[None]:
    """Begins an ended run again. `use_latest` takes the definitions as they are now."""
    return _command(pb.RestartWorkflowRequest, run_id, use_latest=use_latest)


def retry(run_id: str, resume_children: bool = False) -> Call[None]:
    """Reopens a run that did not complete, and gives each unsuccessful task another attempt.

    `resume_children` goes on inside failed sub-workflows, instead of starting new ones.
    """
    return _command(pb.RetryWorkflowRequest, run_id, resume_children=resume_children)


def rerun(
    run_id: str,
    task_id: str | None = None,
    task_input: object = None,
    input: object = None,
    correlation_id: str | None = None,
) -> Call[None]:
    """Reopens an ended run at a task, or at the top. What is given replaces what there was."""
    return _command(
        pb.RerunWorkflowRequest,
        run_id,
        task_id=task_id,
        task_input_json=optional_json(task_input, "The task's input"),
        input_json=optional_json(input, "The workflow's input"),
        correlation_id=correlation_id,
    )


def skip(run_id: str, ref: str, input: object = None, output: object = None) -> Call[None]:
    """Has the run pass a task by. Later tasks read this input and output as its own."""
    return _command(
        pb.SkipTaskRequest,
        run_id,
        ref=ref,
        input_json=optional_json(input, "The task's input"),
        output_json=optional_json(output, "The task's output"),
    )


def signal_json(value: object, what: str) -> str | None:
    """A signal's JSON.

    An output is an object, so any other value goes under `result`, as a task's does.
    """
    text = optional_json(value, what)
    return text if text is None or text.startswith("{") else f'{{"result":{text}}}'


def signal(
    run_id: str,
    output: object = None,
    *,
    ref: str | None = None,
    status: str = "COMPLETED",
    reason: str = "",
    signal_id: str = "",
) -> Call[str | None]:
    """Ends the task with this ref or signal name, or else the first open WAIT.

    Gives its id, or None if the signal was kept for a task that has not been reached. Signals with
    the same `signal_id` count once.
    """
    command = _command(
        pb.SignalWorkflowRequest,
        run_id,
        ref=ref,
        status=reported_status(status),
        output_json=signal_json(output, "The task's output"),
        reason=reason,
        signal_id=signal_id,
    )
    return Call(command.request, lambda response: response.task_id or None)


def delete(run_id: str) -> Call[None]:
    """Ends the run if it is open, and erases it for good."""
    return _command(pb.DeleteWorkflowRequest, run_id)


def evaluate_now(run_id: str) -> Call[None]:
    """Has the run look at all of its open tasks. A healthy run does not need it."""
    return Call(pb.EvaluateWorkflowRequest(workflow_id=run_id), nothing)


_ACTIONS: dict[str, Callable[..., Call[Any]]] = {
    each.__name__: each
    for each in (
        *(pause, resume, cancel, terminate, upgrade, restart),
        *(retry, rerun, skip, signal, delete),
    )
}


def bulk(action: str, ids: Iterable[str], **options: Any) -> Call[Refusals]:
    """Gives many runs the command of `Run` with this name, and returns each one's error or None."""
    if action not in _ACTIONS:
        raise InvalidArgument(f"The action must be one of {', '.join(_ACTIONS)}, not {action!r}.")
    if isinstance(ids, str):
        raise InvalidArgument("Give the ids as a list, even if there is only one.")
    command: dict[str, Any] = {action: _ACTIONS[action]("", **options).request}
    refusals: Refusals = dict.fromkeys(ids)
    distinct = list(refusals)

    def batch_from(first: int) -> Call[Refusals]:
        end = first + MAX_BULK

        def read(response: pb.SteerWorkflowsResponse) -> Refusals | Call[Refusals]:
            for run_id, refusal in response.refusals.items():
                refusals[run_id] = error_from_code(refusal.code, refusal.message)
            return batch_from(end) if end < len(distinct) else refusals

        return Call(pb.SteerWorkflowsRequest(workflow_ids=distinct[first:end], **command), read)

    return batch_from(0)


def bulk_outcomes(
    action: str, ids: list[str], **options: Any
) -> Call[dict[str, Outcome | StrettoError]]:
    """One call of `bulk`, which also says what became of the runs that took the command."""
    command: dict[str, Any] = {action: _ACTIONS[action]("", **options).request}

    def answer(response: pb.SteerWorkflowsResponse, run_id: str) -> Outcome | StrettoError:
        if refusal := response.refusals.get(run_id):
            return error_from_code(refusal.code, refusal.message)
        outcome = response.outcomes[run_id]
        return Outcome(
            workflow_status(outcome.status) if outcome.status else None,
            outcome.cleaning_up,
            outcome.task_id or None,
            read_plan(outcome.plan) if outcome.HasField("plan") else None,
        )

    request = pb.SteerWorkflowsRequest(workflow_ids=ids, include_outcomes=True, **command)
    return Call(request, lambda response: {each: answer(response, each) for each in ids})


def _command(kind: Callable[..., Any], run_id: str, **fields: object) -> Call[None]:
    return Call(kind(workflow_id=run_id, request_id=new_id(now_ms()), **fields), nothing)
