import asyncio
import json

import pytest

from stretto import NotFound
from stretto_model.run.keys import child_run_id
from support.flows import flow, fork, inline, join, loop, noop, once, simple, sub, typed, with_rules
from support.outcomes import (
    attempts,
    child_of,
    failure,
    is_idle,
    until_ended,
    until_history,
    until_item,
)
from support.stage import history
from support.waiting import PAST_A_STALL, eventually

CHILD = flow(once(simple("inner", {"x": "${workflow.input.x}"})), name="child")


@pytest.fixture(autouse=True)
async def registered(stage):
    await stage.client.register(CHILD)


async def test_a_sub_workflow_gets_the_input_and_gives_its_output(stage):
    run = await stage.start(flow(sub("call", "child", {"x": 1})), correlation_id="job")
    child = await child_of(stage, run, "call")
    await until_item(run, "call", waiting_for="CHILD", sub_workflow_id=child.id)
    assert await stage.work("inner", {"y": 2}) == {"x": 1}
    assert await run.result() == {"subWorkflowId": child.id, "y": 2}
    info = await child.info(payloads=True)
    assert (info.parent_workflow_id, info.correlation_id, info.input) == (run.id, "job", {"x": 1})


async def test_a_read_waits_for_a_child_that_is_about_to_start(stage, backends, monkeypatch):
    definition = flow(simple("first"), sub("call", "child"))
    earlier = await stage.start(definition)
    await stage.work("first")
    [attempt] = await eventually(lambda: attempts(earlier, "call"))
    run = await stage.start(definition)
    child = stage.client.run(child_run_id(attempt.task_id.replace(earlier.id, run.id)))
    read_runs, missed, has_started = backends.runs.read_runs, asyncio.Event(), asyncio.Event()

    async def answer_the_first_miss_late(keys):
        found = await read_runs(keys)
        if [key.id for key in keys] == [child.id] and not missed.is_set():
            missed.set()
            await has_started.wait()
        return found

    monkeypatch.setattr(backends.runs, "read_runs", answer_the_first_miss_late)
    reading = asyncio.create_task(child.info())
    await eventually(missed.is_set)
    await stage.work("first")
    await child_of(stage, run, "call")
    has_started.set()

    assert (await reading).parent_workflow_id == run.id


async def test_a_child_with_no_inputs_gets_an_empty_input(stage):
    run = await stage.start(
        flow(sub("call", flow(noop("n"), outputParameters={"in": "${workflow.input}"})))
    )
    assert (await run.result())["in"] == {}


async def test_a_version_left_out_is_the_latest_when_the_parent_started(stage):
    run = await stage.start(
        flow(simple("first"), sub("pinned", "child"), sub("new", "child", version=0))
    )
    await stage.client.register(flow(noop("n"), name="child", version=2))
    await stage.work("first")
    await stage.work("inner")
    await run.result()
    versions = [
        (await (await child_of(stage, run, ref)).info()).version for ref in ("pinned", "new")
    ]
    assert versions == [1, 2]


async def test_a_definition_can_come_from_data_and_a_bad_one_fails_the_task(stage):
    calling = flow(typed("SUB_WORKFLOW", "call", subWorkflowParam={"name": "made"}))
    calling["tasks"][0]["subWorkflowParam"]["workflowDefinition"] = "${workflow.input.plan}"
    run = await stage.start(calling, {"plan": flow(inline("t", "6 * 7"))})
    assert (await run.result())["result"] == 42
    run = await stage.start(calling, {"plan": flow()})
    assert "at least one task" in (await failure(run)).reason


async def test_a_failed_child_is_retried_as_a_new_one(stage):
    run = await stage.start(flow(with_rules(sub("call", "child"), retryCount=1)))
    await stage.work("inner", status="FAILED", reason="first")
    await stage.work("inner", status="FAILED", reason="second")
    assert "second" in (await failure(run)).reason
    assert len({each.sub_workflow_id for each in await attempts(run, "call")}) == 2


async def test_an_unregistered_child_fails_its_task(stage):
    run = await stage.start(flow(sub("call", "missing")))
    assert "no workflow 'missing'" in (await failure(run)).reason


async def test_a_parent_ends_only_once_all_below_it_have(stage):
    await stage.client.register(flow(sub("down", "child"), name="middle"))
    run = await stage.start(
        flow(fork("f", [sub("call", "middle")], [once(simple("t"))]), join("j", "call", "t"))
    )
    held = await stage.take("inner")
    await stage.work("t", status="FAILED")
    await failure(run)
    grandchild = stage.client.run(held.workflow_id)
    assert (await grandchild.info()).status == "TERMINATED"
    assert await stage.report(held) == "LATE"
    assert await history(grandchild) == {"inner": ["CANCELED"]}


async def test_a_child_whose_task_times_out_is_stopped(stage):
    run = await stage.start(flow(with_rules(sub("call", "child"), timeoutSeconds=PAST_A_STALL)))
    child = await child_of(stage, run, "call")
    assert (await failure(run)).status == "TIMED_OUT"
    assert (await child.info()).status == "TERMINATED"
    assert await is_idle(stage, "inner")


async def test_a_child_that_is_still_delayed_never_starts_once_its_parent_has_ended(stage):
    run = await stage.start(flow(sub("call", "child") | {"startDelay": 600}))
    await run.terminate()
    [call] = await attempts(run, "call")
    assert call.status == "CANCELED"
    with pytest.raises(NotFound):
        await stage.client.run(call.sub_workflow_id).info()


@pytest.mark.parametrize("verb", ["terminate", "delete"])
async def test_ending_a_child_cancels_its_task_in_the_parent(stage, verb):
    run = await stage.start(flow(sub("call", "child")))
    await getattr(await child_of(stage, run, "call"), verb)()
    assert (await failure(run)).status == "TERMINATED"
    assert await history(run) == {"call": ["CANCELED"]}


async def test_a_child_that_ends_during_a_pause_is_noticed_on_the_resume(stage):
    run = await stage.start(flow(sub("call", "child"), noop("after")))
    child = await child_of(stage, run, "call")
    await run.pause()
    await stage.work("inner")
    await child.result()
    assert "after" not in await history(run)
    await run.resume()
    await until_ended(run, "COMPLETED")
    assert await history(run) == {"call": ["COMPLETED"], "after": ["COMPLETED"]}


async def test_a_fan_out_runs_sub_workflows_and_never_expands_their_data(stage):
    await stage.client.register(flow(inline("t", "$.v", v="${workflow.input.v}"), name="${same}"))
    inputs = {"forkTaskWorkflow": "${workflow.input.name}", "forkTaskWorkflowVersion": 1}
    inputs["forkTaskInputs"] = "${workflow.input.items}"
    definition = flow(typed("FORK_JOIN_DYNAMIC", "f", inputs), join("j"))
    items = [{"v": number} for number in range(30)] + [{"v": "${workflow.workflowId}"}]
    output = await (await stage.start(definition, {"name": "${same}", "items": items})).result()
    assert [output[f"_f_{n}"]["result"] for n in range(31)] == [item["v"] for item in items]


async def test_each_round_of_a_loop_has_its_own_child(stage):
    run = await stage.start(
        flow(loop("l", 2, sub("call", "child", {"x": "${l.output.iteration}"})))
    )
    assert [await stage.work("inner"), await stage.work("inner")] == [{"x": 1}, {"x": 2}]
    await run.result()


async def test_endless_recursion_ends_at_the_limit(stage):
    run = await stage.start(flow(sub("again", "flow", version=1)))
    assert (await failure(run)).status == "FAILED"


async def test_start_workflow_does_not_wait_and_nothing_cascades(stage):
    request = {"name": "child", "input": {"x": 8}, "priority": 7}
    run = await stage.start(
        flow(typed("START_WORKFLOW", "spawn", {"startWorkflow": request}), simple("t"))
    )
    await until_history(run, "spawn", "COMPLETED")
    await run.terminate()
    delivery = await stage.take("inner")
    assert json.loads(delivery.input_json) == {"x": 8}
    assert (await attempts(run, "spawn"))[0].output == {"workflowId": delivery.workflow_id}
    info = await stage.client.run(delivery.workflow_id).info()
    assert (info.status, info.priority, info.parent_workflow_id) == ("RUNNING", 7, "")


async def test_parents_with_one_idempotency_key_share_a_child(stage):
    shared = flow(sub("call", "child", idempotencyKey="k", idempotencyStrategy="RETURN_EXISTING"))
    first = await stage.start(shared)
    await child_of(stage, first, "call")
    second = await stage.start(shared)
    await stage.work("inner", {"y": 1})
    assert await first.result() == await second.result()
    strict = flow(sub("call", "child", idempotencyKey="k", idempotencyStrategy="FAIL"))
    assert "already has its idempotency key" in (await failure(await stage.start(strict))).reason


@pytest.mark.parametrize("name", ["child", "${workflow.input.rescuer}", "$workflow.input.rescuer"])
async def test_the_failure_workflow_is_told_what_failed(stage, name):
    run = await stage.start(
        flow(once(simple("t")), failureWorkflow=name), {"x": 1, "rescuer": "child"}
    )
    failed = await stage.take("t")
    await stage.report(failed, {"code": 5}, "FAILED", reason="card expired")
    rescuer = stage.client.run((await failure(run)).output["conductor.failure_workflow"])
    assert await stage.work("inner") == {"x": 1}
    input = (await rescuer.info(payloads=True)).input
    assert (input["workflowId"], input["failureStatus"]) == (run.id, "FAILED")
    assert input["failureTaskId"] == failed.task_id
    assert "card expired" in input["reason"]
    assert [each["outputData"] for each in input["failedWorkflow"]["tasks"]] == [{"code": 5}]


async def test_terminating_starts_no_failure_workflow_and_a_missing_one_is_reported(stage):
    run = await stage.start(flow(simple("t"), failureWorkflow="child"))
    await run.terminate()
    assert "conductor.failure_workflow" not in (await failure(run)).output
    assert await is_idle(stage, "inner")
    run = await stage.start(flow(inline("t", "no.such"), failureWorkflow="missing"))
    assert "could not start" in (await failure(run)).output["conductor.failure_workflow"]
