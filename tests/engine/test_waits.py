import pytest

from stretto import NotFound, WrongState
from stretto_model.clock import now_ms
from stretto_proto.v1 import workflows_pb2 as pb
from support.flows import flow, fork, join, loop, noop, simple, sub, typed, with_rules
from support.outcomes import attempts, child_of, failure, log_of, until_history, until_item

HOLD = typed("WAIT", "hold")


async def test_a_wait_lasts_its_duration(stage):
    run = await stage.start(
        flow(typed("WAIT", "nap", {"duration": "${workflow.input.d}"})), {"d": "1s"}
    )
    await run.result()
    [nap] = await attempts(run, "nap")
    assert nap.ended_at_ms - nap.scheduled_at_ms >= 1000


async def test_a_computed_duration_that_cannot_be_read_fails_the_task(stage):
    run = await stage.start(
        flow(typed("WAIT", "nap", {"duration": "${workflow.input.d}"})), {"d": 5}
    )
    assert "The duration '5' cannot be read" in (await failure(run)).reason


async def test_a_signal_ends_a_wait_even_before_its_time(stage):
    run = await stage.start(flow(typed("WAIT", "hold", {"duration": "2 days"})))
    item = await until_item(run, "hold", waiting_for="TIMER")
    assert item.next_at_ms > now_ms() + 86_400_000
    assert await run.signal({"by": "hand"}) == item.task_id
    assert await run.result() == {"by": "hand"}
    with pytest.raises(WrongState):
        await run.signal()


async def test_signals_that_come_early_are_kept_in_order(stage):
    run = await stage.start(
        flow(simple("t"), loop("l", 2, HOLD), outputParameters={"l": "${l.output}"})
    )
    assert [await run.signal({"n": number}) for number in (1, 2)] == [None, None]
    await stage.work("t")
    assert await run.result() == {
        "l": {"iteration": 2, "1": {"hold": {"n": 1}}, "2": {"hold": {"n": 2}}}
    }


async def test_a_repeated_signal_counts_once_however_many_came_between(stage):
    run = await stage.start(flow(loop("l", 21, HOLD), outputParameters={"last": "${hold.output}"}))
    for number in [*range(20), 0, 20]:
        request = pb.SignalWorkflowRequest(
            workflow_id=run.id, request_id=f"r{number}", output_json=f'{{"n": {number}}}'
        )
        await stage.workflows.SignalWorkflow(request, metadata=stage.metadata)
    assert await run.result() == {"last": {"n": 20}}


async def test_a_human_task_is_ended_only_by_name(stage):
    run = await stage.start(
        flow(fork("f", [typed("HUMAN", "review")], [HOLD]), join("j", "review", "hold"))
    )
    await until_item(run, "review", state="WAITING", waiting_for="UPDATE")
    await run.signal()
    await until_history(run, "hold", "COMPLETED")
    with pytest.raises(WrongState, match="already ended"):
        await run.signal(ref="hold")
    with pytest.raises(NotFound):
        await run.signal(ref="ghost")
    await run.signal(ref="review", status="FAILED", reason="not good enough")
    assert "not good enough" in (await failure(run)).reason


async def test_a_signal_finds_a_wait_in_a_sub_workflow(stage):
    run = await stage.start(flow(sub("call", flow(HOLD, name="child"))))
    await until_history(await child_of(stage, run, "call"), "hold", "IN_PROGRESS")
    await run.signal({"deep": True})
    assert (await run.result())["deep"]


async def test_a_signal_during_a_pause_takes_effect_on_the_resume(stage):
    run = await stage.start(flow(HOLD, noop("after"), outputParameters={"v": "${hold.output.v}"}))
    await run.pause()
    await run.signal({"v": 1})
    await run.resume()
    assert await run.result() == {"v": 1}


async def test_a_human_task_times_out_like_any_other(stage):
    run = await stage.start(flow(with_rules(typed("HUMAN", "review"), timeoutSeconds=1)))
    assert (await failure(run)).status == "TIMED_OUT"


def event(inputs, sink="conductor:done", **fields):
    return typed("EVENT", "emit", inputs, sink=sink, **fields)


def handler(kind, arguments, name="handler", **fields):
    actions = [{"action": kind, kind: arguments}]
    return {
        "name": name,
        "event": "conductor:flow:done",
        "active": True,
        "actions": actions,
    } | fields


async def test_an_event_starts_a_workflow_through_each_active_handler_whose_condition_holds(stage):
    await stage.client.register(
        flow(simple("react", {"got": "${workflow.input}"}), name="listener")
    )
    start = {"name": "listener", "input": {"order": "${order.id}"}}
    for name, fields in {
        "yes": {"condition": "$.order.id > 10"},
        "no": {"condition": "$.order.id > 99"},
        "off": {"active": False},
        "broken": {"condition": "$.no.such"},
    }.items():
        await stage.client.register(handler("start_workflow", start, name, **fields))
    run = await stage.start(flow(event({"order": {"id": 12}})))
    assert (await run.result())["event_produced"] == "conductor:flow:done"
    [emit] = await attempts(run, "emit")
    marks = {
        "conductor.event.messageId": emit.task_id,
        "conductor.event.name": "conductor:flow:done",
    }
    assert await stage.work("react") == {"got": {"order": 12} | marks}
    broken, no, yes = sorted(await log_of(stage, run, "emit"))
    assert "'broken' failed" in broken and "TypeError" in broken
    assert "'no' was skipped" in no and "'yes', start_workflow: started" in yes
    assert not await stage.poll("react", seconds=0)


async def test_a_handlers_action_may_have_a_long_path(stage):
    target = {"workflowId": "${workflowInstanceId}", "taskRefName": "hold"}
    target["output"] = {"last": "${numbers[?(@ > 19998)]}"}
    await stage.client.register(handler("complete_task", target))
    run = await stage.start(flow(event({"numbers": list(range(20_000))}), HOLD))
    assert (await run.result())["last"] == [19_999]


async def test_an_event_gives_its_runs_domains_to_the_run_that_it_starts(stage):
    await stage.client.register(flow(simple("react"), name="listener"))
    await stage.client.register(handler("start_workflow", {"name": "listener"}))
    await stage.start(flow(event({})), task_to_domain={"react": "blue"})
    delivery = await stage.take("react", domain="blue")
    assert (await stage.client.task(delivery.task_id)).domain == "blue"


async def test_an_event_completes_a_wait_that_its_own_run_has_not_reached(stage):
    target = {
        "workflowId": "${workflowInstanceId}",
        "taskRefName": "hold",
        "output": {"pin": "${pin}"},
    }
    await stage.client.register(handler("complete_task", target))
    run = await stage.start(flow(event({"pin": 4711}), HOLD))
    assert (await run.result())["pin"] == 4711


async def test_an_async_event_is_published_once_and_waits_for_an_update(stage):
    await stage.client.register(flow(simple("react"), name="listener"))
    await stage.client.register(handler("start_workflow", {"name": "listener"}))
    run = await stage.start(flow(event({"n": 1}, asyncComplete=True)))
    await until_item(run, "emit", waiting_for="UPDATE")
    await run.evaluate_now()
    await stage.work("react")
    await run.signal({"answer": 2}, ref="emit")
    output = await run.result()
    assert (output["n"], output["answer"]) == (1, 2)
    [line] = await log_of(stage, run, "emit")
    assert "start_workflow: started" in line
    assert not await stage.poll("react", seconds=0)


async def test_an_event_provider_that_is_lacking_warns_and_then_fails_the_task(stage):
    definition = flow(event({}, sink="sqs:orders"))
    [warning] = (await stage.client.register(definition)).warnings
    assert "no event provider 'sqs'" in warning.message
    assert "no event provider 'sqs'" in (await failure(await stage.client.start("flow"))).reason
