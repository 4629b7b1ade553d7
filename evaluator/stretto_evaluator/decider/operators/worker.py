"""A task that a worker runs: scheduling, results, timeouts and retries."""

from msgspec import structs

from stretto_evaluator.blueprint import Node
from stretto_evaluator.blueprint.compiler import with_defaults
from stretto_evaluator.blueprint.notes import latest_note
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.outcomes import conclude
from stretto_evaluator.decider.wiring import encode_payload, resolve
from stretto_model.deadlines import Timeout, next_timeout
from stretto_model.errors import InvalidArgument
from stretto_model.keys import Place
from stretto_model.messages import Signal, queued_task
from stretto_model.payloads import EMPTY
from stretto_model.policy import Policy, TimeoutPolicy
from stretto_model.records import Kind, Outcome, Task, TaskRow
from stretto_model.statuses import RETRIABLE, TaskStatus
from stretto_model.steps import Reading


def enter(draft: Draft, node: Node, place: Place) -> Reading[None]:
    input, error = yield from _resolve_input(draft, node, place, attempt=0)
    spec = node.spec
    yield from schedule(
        draft, place, node.ref, spec.name, spec.task_type, node.policy, input, error
    )


def schedule(
    draft: Draft,
    place: Place,
    ref: str,
    name: str,
    task_type: str,
    policy: Policy,
    input: bytes,
    error: str = "",
) -> Reading[None]:
    """The first attempt. With an `error` it fails at once, and no worker sees it."""
    row = draft.add_task(
        place, Kind.WORKER, ref=ref, name=name, task_type=task_type, policy=policy, input=input
    )
    row.task.available_at += policy.start_delay * 1000
    yield from _offer(draft, row, error)


def review(draft: Draft, row: TaskRow) -> Reading[None]:
    """Acts on a result or a timeout, if the open attempt has one."""
    if not draft.advancing:
        # Resuming looks at every open task. Until then, only a fan-out's counts are kept true.
        done = row.result and row.result.status is TaskStatus.COMPLETED
        if row.result and done and row.task.place.child is not None:
            yield from conclude(draft, row, row.result)
    elif row.result:
        yield from _ended(draft, row, row.result)
    elif timeout := next_timeout(row):
        due, kind = timeout
        if due > draft.now:
            draft.effects.signals.append(Signal(draft.key, row.task.key, due))
        else:
            yield from _time_out(draft, row, kind)


def _offer(draft: Draft, row: TaskRow, error: str) -> Reading[None]:
    if error:
        refusal = Outcome(TaskStatus.FAILED_WITH_TERMINAL_ERROR, draft.now, reason=error)
        yield from conclude(draft, row, refusal)
        return
    draft.effects.enqueue.append(queued_task(draft.key, row))
    if timeout := next_timeout(row):
        draft.effects.signals.append(Signal(draft.key, row.task.key, timeout[0]))


def _time_out(draft: Draft, row: TaskRow, kind: Timeout) -> Reading[None]:
    policy = row.task.policy
    draft.effects.withdraw.append(row.task.key)
    outcome = Outcome(TaskStatus.TIMED_OUT, draft.now, row.output, kind.value.format(policy))
    # A silent worker is no verdict on the task, so it is retried whatever the policy.
    silent = kind in (Timeout.LOST, Timeout.RESPONSE)
    if policy.timeout_policy is TimeoutPolicy.TIME_OUT_WF and not silent:
        yield from conclude(draft, row, outcome, fatal=True)
    else:
        yield from _ended(draft, row, outcome)


def _ended(draft: Draft, row: TaskRow, outcome: Outcome) -> Reading[None]:
    task, policy = row.task, row.task.policy
    if outcome.status not in RETRIABLE or task.attempt >= policy.retry_count:
        yield from conclude(draft, row, outcome)
    elif 0 < policy.total_timeout_seconds * 1000 <= draft.now - task.first_scheduled_at:
        yield from conclude(draft, row, outcome, fatal=True)
    else:
        draft.seal(row, structs.replace(outcome, retried=True))
        yield from _retry(draft, task, outcome.reason)


def _retry(draft: Draft, failed: Task, reason: str) -> Reading[None]:
    place, attempt = failed.place, failed.attempt + 1
    node = draft.blueprint.nodes[place.node]
    input, error = failed.input, ""
    if place.child is None and node.inputs.expressions:
        input, error = yield from _resolve_input(draft, node, place, attempt)
    row = draft.add_task(
        place,
        Kind.WORKER,
        ref=failed.ref,
        name=failed.name,
        task_type=failed.task_type,
        policy=failed.policy,
        input=input,
        attempt=attempt,
    )
    task = row.task
    task.available_at += failed.policy.retry_delay_ms(failed.attempt, draft.task_id(failed.key))
    task.first_scheduled_at = failed.first_scheduled_at
    task.previous_failure = reason
    draft.write_note(latest_note(place), task.key.encode())
    if place.child is not None and node.next is not None:
        (yield from draft.tally(place.at(node.next))).last_retry = task.key
    yield from _offer(draft, row, error)


def _resolve_input(
    draft: Draft, node: Node, place: Place, attempt: int
) -> Reading[tuple[bytes, str]]:
    task_id = draft.task_id(place.key(attempt, draft.header.generation))
    try:
        input = yield from resolve(draft, node.inputs, "Its input", task_id)
        return encode_payload(with_defaults(input, node.defaults), "Its input"), ""
    except InvalidArgument as error:
        return EMPTY, str(error)
