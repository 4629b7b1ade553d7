import pytest

from stretto import Queue
from stretto_proto.v1 import tasks_pb2 as pb
from support.flows import fan_out, flow, fork, join, simple, with_rules
from support.outcomes import failure, refusal, until_history, until_queues
from support.stage import history, long_grace
from support.streams import Stream, credit, result

ONE = flow(with_rules(simple("a")))


async def holding(stage, definition=ONE):
    run = await stage.start(definition)
    stream = await Stream.open(stage, credit(a=1))
    return run, stream, await stream.delivery()


async def test_a_worker_holds_no_more_than_its_credit(stage):
    await stage.start(flow(fan_out("f", "t"), join("j")), {"items": [0] * 6})
    stream = await Stream.open(stage, credit(total=2, t=5))
    first, _ = await stream.delivery(), await stream.delivery()
    await until_queues(stage.client, Queue("t", ready=4, running=2, workers=1))
    assert await stream.report(result(first)) == "ACCEPTED"
    await until_queues(stage.client, Queue("t", ready=3, running=2, workers=1))
    await stream.send(credit=credit(total=9, t=3))
    await until_queues(stage.client, Queue("t", ready=2, running=3, workers=1))


@long_grace
async def test_a_worker_that_reconnects_keeps_its_task_and_may_repeat_its_result(stage):
    run, stream, delivery = await holding(stage)
    for _ in range(2):
        stream.drop()
        stream = await Stream.open(stage, credit(a=2), held=[delivery])
        assert await stream.report(result(delivery, '{"n": 1}')) == "ACCEPTED"
        assert stream.unread["deliveries"] == []
    assert await run.result() == {"n": 1}
    assert await history(run) == {"a": ["COMPLETED"]}


@long_grace
async def test_a_task_that_never_arrived_costs_no_attempt(stage):
    run, stream, lost = await holding(stage)
    stream.drop()
    stream = await Stream.open(stage, credit(a=1))
    again = await stream.delivery()
    assert (again.task_id, again.attempt) == (lost.task_id, 1)
    assert await stream.report(result(lost)) == "STALE"
    assert await stream.report(result(again)) == "ACCEPTED"
    assert await history(run) == {"a": ["COMPLETED"]}


async def test_past_the_grace_an_attempt_times_out_and_a_returning_worker_is_told(stage):
    run, stream, delivery = await holding(stage)
    stream.drop()
    await until_history(run, "a", "TIMED_OUT", "SCHEDULED")
    stream = await Stream.open(stage, held=[delivery])
    assert await stream.cancellation() == delivery.task_id
    assert await stream.report(result(delivery)) == "LATE"
    assert (await stage.take("a")).attempt == 2


@long_grace
async def test_a_second_stream_of_one_session_ends_the_first(stage):
    _, old, delivery = await holding(stage)
    new = await Stream.open(stage, credit(a=1), held=[delivery])
    assert await refusal(old.end()) == ("UNAVAILABLE", "UNAVAILABLE")
    assert await new.report(result(delivery)) == "ACCEPTED"


async def test_a_goodbye_keeps_results_times_out_the_abandoned_and_returns_the_rest(stage):
    branches = [[with_rules(simple(ref, name="t"))] for ref in "abc"]
    run = await stage.start(flow(fork("f", *branches), join("j", *"abc")))
    stream = await Stream.open(stage, credit(t=3))
    held = {each.ref: each for each in [await stream.delivery() for _ in branches]}
    goodbye = pb.Goodbye(abandoned_task_ids=[held["b"].task_id])
    await stream.send(results=[result(held["a"])], goodbye=goodbye)
    assert (await stream.acknowledgement()).verdict == pb.VERDICT_ACCEPTED
    await stream.end()
    again = [await stage.take("t") for _ in range(2)]
    assert {(each.ref, each.attempt) for each in again} == {("b", 2), ("c", 1)}
    assert (await history(run))["b"] == ["TIMED_OUT", "IN_PROGRESS"]


async def test_a_canceled_task_keeps_its_slot_until_it_is_released(stage):
    run, stream, delivery = await holding(stage)
    await run.terminate()
    assert await stream.cancellation() == delivery.task_id
    following = await stage.start(ONE)
    await until_queues(stage.client, Queue("a", ready=1, workers=1))
    await stream.send(released_task_ids=[delivery.task_id])
    assert (await stream.delivery()).workflow_id == following.id


async def test_a_task_that_times_out_is_canceled_on_its_stream(stage):
    _, stream, delivery = await holding(stage, flow(with_rules(simple("a"), timeoutSeconds=1)))
    assert await stream.cancellation() == delivery.task_id


async def test_a_malformed_result_fails_its_task_and_spares_the_stream(stage):
    stream = await Stream.open(stage, credit(a=1))
    for fields, cause in [
        ({"output_json": "{broken"}, "JSON"),
        ({"output_json": "[1]"}, "object"),
        ({"status": "UNSPECIFIED"}, "status"),
        ({"status": "TIMED_OUT"}, "status"),
        ({"status": "IN_PROGRESS", "callback_after_seconds": -1}, "callback"),
    ]:
        run = await stage.start(ONE)
        assert await stream.report(result(await stream.delivery(), **fields)) == "REFUSED"
        assert cause in (await failure(run)).reason
    assert await stream.report(result(pb.Delivery(task_id="none", token="x"))) == "UNKNOWN_TASK"


@pytest.mark.parametrize(
    "first",
    [
        {"credit": credit(a=1)},
        {"hello": pb.Hello()},
        {"hello": pb.Hello(session_id="s"), "credit": credit(total=10_001, a=1)},
        {"hello": pb.Hello(session_id="s"), "credit": credit(total=1, a=-1)},
    ],
    ids=["no hello", "no session", "too much credit", "negative credit"],
)
async def test_a_bad_opening_is_refused(stage, first):
    stream = Stream(stage)
    await stream.send(**first)
    assert await refusal(stream.end()) == ("INVALID_ARGUMENT", "INVALID_ARGUMENT")
