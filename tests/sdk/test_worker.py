import asyncio
import sys
import threading
from dataclasses import dataclass

import pytest

from stretto import (
    Client,
    InvalidArgument,
    Queue,
    StrettoError,
    TerminalError,
    Unavailable,
    Worker,
    current_task,
    task,
)
from support.flows import fan_out, flow, join, simple, with_rules
from support.outcomes import attempts, failure, until_history, until_queues
from support.processes import free_port
from support.stage import history
from support.waiting import PAST_A_STALL, eventually

ONE = flow(with_rules(simple("t"), retryCount=1))


@dataclass
class Movie:
    title: str


class Gate:
    """A task that runs until the test opens the gate."""

    def __init__(self):
        self.opened = asyncio.Event()
        self.entered = self.canceled = 0
        self.tasks = [task("t")(self.wait)]

    async def wait(self):
        self.entered += 1
        try:
            await self.opened.wait()
        except asyncio.CancelledError:
            self.canceled += 1
            raise
        return {"passed": True}


@pytest.fixture(params=["async", "plain"])
def serving(request, stage):
    """Makes a worker that runs a function for the task `t`, in each of the two styles."""

    def make(function):
        async def as_async():
            return function()

        return Worker(stage.client, [task("t")(as_async if request.param == "async" else function)])

    return make


def test_a_task_is_still_its_function_and_is_named_after_it():
    @task
    def add(a, b=1):
        """Adds."""
        return a + b

    assert (add(2), add.name, add.__doc__) == (3, "add", "Adds.")


def test_a_function_that_cannot_be_a_task_is_refused():
    for function in (lambda *args: None, lambda a, /: None, lambda: (yield)):
        with pytest.raises(TypeError, match="'t'"):
            task("t")(function)
    with pytest.raises(ValueError, match="name"):
        task("")(lambda: None)


def test_a_worker_refuses_bad_settings_before_it_connects():
    first, second = task("t")(lambda: 1), task("t")(lambda: 2)
    for tasks, concurrency, cause in [
        ([], 1, "at least one"),
        ([len], 1, "@task"),
        ([first, second], 1, "'t'"),
        ([first], 0, "concurrency"),
        ([first], 10_001, "concurrency"),
    ]:
        with pytest.raises(InvalidArgument, match=cause):
            Worker(Client(), tasks, concurrency=concurrency)


def test_there_is_no_current_task_outside_a_worker():
    with pytest.raises(StrettoError, match="inside a task"):
        current_task()


async def test_a_worker_that_never_reaches_a_server_says_so():
    async with Client(f"127.0.0.1:{free_port()}", patience=0.1) as client:
        with pytest.raises(Unavailable):
            await Worker(client, Gate().tasks).__aenter__()


async def test_parameters_take_the_inputs_that_they_name(stage):
    some = task("some")(lambda a, b="default": {"a": a, "b": b})
    every = task("every")(lambda **inputs: inputs)
    tasks = simple("some", {"a": 1, "c": 2}), simple("every", {"x-y": "${some.output}"})
    async with Worker(stage.client, [some, every]):
        assert await (await stage.start(flow(*tasks))).result() == {"x-y": {"a": 1, "b": "default"}}


async def test_a_missing_input_fails_for_good_and_is_named(stage):
    async with Worker(stage.client, [task("t")(lambda movie_id: None)]):
        run = await stage.start(ONE)
        assert "movie_id" in (await failure(run)).reason
    assert await history(run) == {"t": ["FAILED_WITH_TERMINAL_ERROR"]}


async def test_any_returned_value_becomes_an_object(stage, serving):
    values = iter([None, 0, "{", [1], Movie("M"), {"é": 2**63}])
    async with serving(lambda: next(values)):
        outputs = [await (await stage.start(ONE)).result() for _ in range(6)]
    assert outputs == [
        *({}, {"result": 0}, {"result": "{"}, {"result": [1]}),
        *({"title": "M"}, {"é": 2**63}),
    ]


async def test_an_exception_fails_the_attempt_and_the_retry_knows_its_number(
    stage, serving, caplog
):
    # pytest-xdist cannot send a captured log that holds half a surrogate pair.
    caplog.set_level("CRITICAL", "stretto")

    def flaky():
        if (context := current_task()).attempt == 1:
            raise OSError("disk full \udcff")
        return [context.workflow_id, context.ref, context.attempt]

    async with serving(flaky):
        run = await stage.start(ONE)
        assert await run.result() == {"result": [run.id, "t", 2]}
    assert (await attempts(run, "t"))[0].reason.startswith("OSError: disk full")


async def test_no_misbehaving_handler_stops_the_worker(stage, serving):
    def raising(error):
        raise error

    retried, final = ["FAILED", "FAILED"], ["FAILED_WITH_TERMINAL_ERROR"]
    cases = [
        (lambda: raising(TerminalError("no rights")), final, "no rights"),
        (object, final, "JSON"),
        (lambda: sys.exit(3), retried, "SystemExit"),
        (lambda: next(iter([])), retried, "StopIteration"),
        (lambda: raising(asyncio.CancelledError()), retried, "CancelledError"),
    ]
    async with serving(lambda: cases[0][0]()):
        while cases:
            _, statuses, cause = cases[0]
            run = await stage.start(ONE)
            assert cause in (await failure(run)).reason
            assert await history(run) == {"t": statuses}
            del cases[0]


async def test_plain_handlers_run_side_by_side(stage):
    barrier = threading.Barrier(3, timeout=20)
    async with Worker(stage.client, [task("t")(lambda: barrier.wait())], concurrency=3):
        run = await stage.start(flow(fan_out("f", "t"), join("j")), {"items": [0] * 3})
        assert {each["result"] for each in (await run.result()).values()} == {0, 1, 2}


async def test_a_worker_runs_no_more_than_its_concurrency(stage):
    gate = Gate()
    async with Worker(stage.client, gate.tasks, concurrency=2, worker_id="box"):
        run = await stage.start(flow(fan_out("f", "t"), join("j")), {"items": [0] * 5})
        await until_queues(stage.client, Queue("t", ready=3, running=2, workers=1))
        await eventually(lambda: gate.entered == 2)
        gate.opened.set()
        assert len(await run.result()) == 5
    assert (await attempts(run, "_t_4"))[0].worker_id == "box"


async def test_heartbeats_keep_a_long_task_alive(stage):
    gate, limit = Gate(), PAST_A_STALL + 1
    async with Worker(stage.client, gate.tasks):
        run = await stage.start(flow(with_rules(simple("t"), responseTimeoutSeconds=limit)))
        await eventually(lambda: gate.entered)
        clock = flow(with_rules(simple("unserved"), pollTimeoutSeconds=limit + 1), name="clock")
        await failure(await stage.start(clock))
        gate.opened.set()
        await run.result()
    assert await history(run) == {"t": ["COMPLETED"]}


async def test_leaving_finishes_running_tasks_and_takes_no_new_ones(stage):
    gate = Gate()
    worker = await Worker(stage.client, gate.tasks).__aenter__()
    run = await stage.start(ONE)
    await eventually(lambda: gate.entered)
    leaving = asyncio.create_task(worker.__aexit__())
    await until_queues(stage.client, Queue("t", running=1))
    later = await stage.start(ONE)
    gate.opened.set()
    await leaving
    assert await run.result() == {"passed": True}
    assert await history(later) == {"t": ["SCHEDULED"]}


async def test_a_task_that_outlasts_the_drain_is_canceled_and_retried(stage):
    gate = Gate()
    async with Worker(stage.client, gate.tasks, drain_seconds=0):
        run = await stage.start(ONE)
        await eventually(lambda: gate.entered)
    await until_history(run, "t", "TIMED_OUT", "SCHEDULED")
    assert gate.canceled == 1


async def test_terminating_a_run_cancels_its_handler_and_frees_the_slot(stage):
    gate = Gate()
    async with Worker(stage.client, gate.tasks, concurrency=1):
        run = await stage.start(ONE)
        await eventually(lambda: gate.entered)
        await run.terminate()
        await eventually(lambda: gate.canceled)
        gate.opened.set()
        assert await stage.client.execute("flow") == {"passed": True}


async def test_a_canceled_plain_handler_keeps_its_slot_until_it_returns(stage):
    entered, release = threading.Event(), threading.Event()

    @task
    def t():
        entered.set()
        return release.wait(20)

    async with Worker(stage.client, [t], concurrency=1):
        run = await stage.start(ONE)
        await eventually(entered.is_set)
        await run.terminate()
        following = await stage.start(ONE)
        await until_queues(stage.client, Queue("t", ready=1, workers=1))
        release.set()
        assert await following.result() == {"result": True}
    [canceled] = await attempts(run, "t")
    assert (canceled.status, canceled.late_result.status) == ("CANCELED", "COMPLETED")
