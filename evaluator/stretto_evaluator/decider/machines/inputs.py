"""Makes the input of each task of a state, where wiring would in any other definition."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from msgspec import Struct, structs

from stretto_blueprint import outputs
from stretto_evaluator.decider.draft import Draft
from stretto_evaluator.decider.machines.child_rows import input_for, request_in
from stretto_evaluator.decider.machines.visits import Visit, timestamp
from stretto_evaluator.decider.wiring.scripts import ScriptRaised
from stretto_model import payloads
from stretto_model.definition.machine_steps import Phase
from stretto_model.definition.policy import Policy, TimeoutPolicy
from stretto_model.limits import LATEST_TICK_MS, MAX_INT32
from stretto_model.payloads import JsonObject
from stretto_model.run import blob_refs
from stretto_model.run.keys import Place
from stretto_model.run.records import TaskRow
from stretto_model.run.steps import Query
from stretto_states import items, processing
from stretto_states.environment import Env
from stretto_states.failures import StateFailed
from stretto_states.flow import calls, errors, http_calls
from stretto_states.flow.frames import is_inner
from stretto_states.flow.lowering import CHOICE_INPUT
from stretto_states.flow.structure import END
from stretto_states.machine import FailState, MapState, TaskState, WaitState
from stretto_states.processing import Exit
from stretto_states.resources import FOR_WORKERS, ResourceKind


class Made(Struct):
    inputs: JsonObject
    # For a worker's task.
    task_type: str = ""
    # In seconds, or 0.
    timeout: int = 0
    heartbeat: int = 0

    def limiting(self, policy: Policy) -> Policy:
        if not (self.timeout or self.heartbeat):
            return policy
        heartbeat = min(self.heartbeat, MAX_INT32)
        return structs.replace(
            policy,
            attempt_timeout_seconds=min(self.timeout, MAX_INT32) or policy.attempt_timeout_seconds,
            heartbeat_seconds=heartbeat,
            # A worker learns from this how often to send one.
            response_timeout_seconds=heartbeat or policy.response_timeout_seconds,
            timeout_policy=TimeoutPolicy.RETRY,
        )


def make(draft: Draft, place: Place, attempt: int = 0, ended: TaskRow | None = None) -> Query[Made]:
    """Raises ScriptRaised, with the state's error. `ended` is its task, if not yet sealed."""
    visit = Visit(draft, place, attempt, ended)
    phase = visit.step.phase
    if phase is Phase.FRAME:
        return Made({})
    if phase in (Phase.ROUTE, Phase.CYCLE):
        case = visit.step.cases.get((yield from visit.variable(visit.frame.next)))
        return Made({CHOICE_INPUT: case is not None if phase is Phase.CYCLE else case or END})
    try:
        raw, env = (yield from visit.input()), (yield from visit.env())
        return (yield from _BY_PHASE[phase](visit, raw, env))
    except StateFailed as failure:
        error = errors.error_of(failure.name, failure.cause)
        message = f"{error.name}: {error.message}" if error.message else error.name
        raise ScriptRaised(message, error) from None


def _begin(visit: Visit, raw: Any, env: Env) -> Query[Made]:
    state, values = visit.state, JsonObject()
    if isinstance(state, MapState):
        plan = yield from visit.do(items.plan_map, state, raw, env=env)
        concurrency = min(plan.max_concurrency, MAX_INT32)
        settings = {"items": plan.inputs, "concurrency": concurrency, "tolerated": _tolerated(plan)}
        return Made({visit.frame.plan: settings})
    arguments = yield from visit.do(processing.arguments, state, raw, env=env)
    for frame in map(visit.program.of, state.branches):
        values |= {frame.data: arguments} | {name: [] for name in frame.own.values()}
    return Made(values)


def _tolerated(plan: items.MapPlan) -> int:
    """How many iterations may fail. The limits count items, of which a batch has several."""
    sizes, limits = plan.sizes or [], []
    total = sum(sizes) or len(plan.inputs)
    if plan.tolerated_count is not None:
        limits.append(plan.tolerated_count)
    if plan.tolerated_percentage is not None:
        limits.append(math.floor(Fraction(str(plan.tolerated_percentage)) * total / 100))
    most = min(limits, default=0)
    return len(plan.inputs) if most >= total else most // max(sizes, default=1)


def _call(visit: Visit, raw: Any, env: Env) -> Query[Made]:
    state = visit.state
    assert isinstance(state, TaskState)
    resource = visit.program.resources[state.name]
    made = (yield from _limits(visit, raw, env)) if state.timeout or state.heartbeat else Made({})
    arguments = yield from visit.do(processing.arguments, state, raw, env=env)
    if resource.kind in FOR_WORKERS:
        made.task_type, made.inputs = calls.for_worker(resource, arguments)
    elif resource.kind is ResourceKind.HTTP:
        made.inputs = http_calls.request(arguments if isinstance(arguments, dict) else {})
    else:
        made.inputs = input_for(visit.draft, resource, calls.start_request(resource, arguments))
    # Only a worker sends heartbeats, and those for a token go to the task that waits.
    if resource.waits_for_token or resource.kind not in FOR_WORKERS:
        made.heartbeat = 0
    return made


def _limits(visit: Visit, raw: Any, env: Env) -> Query[Made]:
    assert isinstance(visit.state, TaskState)
    timeout, heartbeat = yield from visit.do(processing.timeouts, visit.state, raw, env=env)
    return Made({}, "", timeout, heartbeat)


def _wait(visit: Visit, raw: Any, env: Env) -> Query[Made]:
    assert isinstance(visit.state, WaitState)
    until = yield from visit.do(processing.wake_time, visit.state, raw, env=env)
    return Made({"until": timestamp(min(max(until, 0), LATEST_TICK_MS))})


def _fail(visit: Visit, raw: Any, env: Env) -> Query[Made]:
    assert isinstance(visit.state, FailState)
    raise StateFailed(*(yield from visit.do(processing.failure_of, visit.state, raw, env=env)))


def _leave(visit: Visit, raw: Any, env: Env) -> Query[Made]:
    state = visit.state
    if state.type in ("Task", "Parallel", "Map"):
        work = visit.do(processing.finish, state, raw, (yield from _result(visit)), env=env)
    else:
        work = visit.do(processing.pass_through, state, raw, env=env)
    return _variables_after(visit, raw, (yield from work))


def _catch(visit: Visit, raw: Any, env: Env) -> Query[Made]:
    caught = (yield from visit.draft.trial(visit.draft.blueprint.owner_of(visit.place))).caught
    assert caught is not None
    catcher, output = visit.state.catch[visit.step.catcher], payloads.decode(caught.error.details)
    leaving = yield from visit.do(processing.caught, catcher, raw, output, env=env)
    return _variables_after(visit, raw, leaving)


def _variables_after(visit: Visit, raw: Any, leaving: Exit) -> Made:
    frame = visit.frame
    values: JsonObject = {frame.next: leaving.next or END}
    if not (leaving.output is raw and visit.has_stored_input):
        values[frame.data] = leaving.output
    for name, value in leaving.assigned.items():
        values[frame.own[name]] = [value] if is_inner(frame.own[name]) else value
    return Made(values)


def _result(visit: Visit) -> Query[Any]:
    state = visit.state
    if state.type == "Parallel":
        results = []
        for branch in state.branches:
            results.append((yield from visit.variable(visit.program.of(branch).data)))
        return results
    row = visit.ended or (yield from visit.row(state.name))
    assert row is not None and row.sealed is not None
    stored = yield from outputs.output_of(visit.draft, row)
    output = payloads.decode((yield from blob_refs.resolved(stored)))
    if state.type == "Map":
        for error in output.get("errors", ()):
            output["results"][error["index"]] = error["details"]
        return output.get("results", [])
    resource = visit.program.resources[state.name]
    if resource.waits_for_token:
        return calls.worker_result(structs.replace(resource, kind=ResourceKind.WORKER), output)
    if resource.kind is ResourceKind.HTTP:
        return http_calls.result(output)
    if row.task.child_id:
        request, times = (yield from request_in(row)), (row.started_at, row.sealed.ended_at)
        return calls.child_result(resource, request, row.task.child_id, times, output)
    return calls.worker_result(resource, output)


_BY_PHASE: dict[Phase, Callable[[Visit, Any, Env], Query[Made]]] = {
    Phase.INPUT: _begin,
    Phase.CALL: _call,
    Phase.CALLBACK: _limits,
    Phase.WAIT: _wait,
    Phase.FAIL: _fail,
    Phase.OUTPUT: _leave,
    Phase.CATCH: _catch,
}
