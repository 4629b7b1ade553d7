import asyncio
import uuid

import pytest

from stretto import AlreadyExists, NotFound
from stretto_proto.v1 import definitions_pb2
from stretto_proto.v1.workflows_pb2 import StartWorkflowRequest
from support.flows import flow, simple, with_rules
from support.outcomes import failure, refusal
from support.stage import Stage, history


def start(stage, **fields):
    request = StartWorkflowRequest(name="flow", **fields)
    return stage.workflows.StartWorkflow(request, metadata=stage.metadata)


async def test_a_start_takes_the_highest_version_unless_it_names_one(stage):
    for version in (2, 10, 9):
        await stage.client.register(flow(simple("a"), version=version))
    assert (await (await stage.client.start("flow")).info()).version == 10
    assert (await (await stage.client.start("flow", version=2)).info()).version == 2
    with pytest.raises(NotFound, match="version 3"):
        await stage.client.start("flow", version=3)


async def test_a_registered_version_changes_only_when_overwritten(stage):
    first, second = flow(simple("a"), ownerEmail="team@example.com"), flow(simple("b"))
    await stage.client.register(first)
    await stage.client.register(dict(reversed(first.items())))
    with pytest.raises(AlreadyExists):
        await stage.client.register(second)
    assert await stage.client.definition("flow") == first
    await stage.client.register(second, overwrite=True)
    assert await history(await stage.client.start("flow")) == {"b": ["SCHEDULED"]}


async def test_a_run_keeps_the_definitions_that_it_started_with(stage):
    await stage.client.register_task({"name": "b", "retryCount": 0, "inputTemplate": {"v": 1}})
    run = await stage.start(flow(simple("a"), simple("b")))
    await stage.client.register_task({"name": "b", "retryCount": 9, "inputTemplate": {"v": 2}})
    await stage.start(flow(simple("b")))
    assert await stage.work("b") == {"v": 2}
    request = definitions_pb2.DeleteWorkflowDefinitionRequest(name="flow", version=1)
    await stage.definitions.DeleteWorkflowDefinition(request, metadata=stage.metadata)
    await stage.work("a")
    assert await stage.work("b", status="FAILED") == {"v": 1}
    assert (await failure(run)).status == "FAILED"
    with pytest.raises(NotFound):
        await stage.client.start("flow")


async def test_an_embedded_task_definition_replaces_the_registered_one_entirely(stage):
    await stage.client.register_task({"name": "a", "retryCount": 0, "inputTemplate": {"v": 1}})
    await stage.start(flow(with_rules(simple("a"))))
    assert await stage.work("a", status="FAILED") == {}
    assert (await stage.take("a")).attempt == 2


async def test_racing_starts_with_one_idempotency_key_make_one_run(stage):
    await stage.client.register(flow(simple("a")))
    answers = await asyncio.gather(*(start(stage, idempotency_key="k") for _ in range(10)))
    assert len({answer.workflow_id for answer in answers}) == 1
    assert sum(answer.created for answer in answers) == 1
    assert len(await stage.poll("a", count=10)) == 1


async def test_an_idempotency_key_outlives_its_run_and_belongs_to_one_workflow(stage):
    run = await stage.start(flow(simple("a")), idempotency_key="k")
    await stage.work("a", {"n": 1})
    await run.result()
    assert await stage.client.execute("flow", {"other": 1}, idempotency_key="k") == {"n": 1}
    with pytest.raises(AlreadyExists):
        await stage.client.start("flow", idempotency_key="k", idempotency_strategy="FAIL")
    assert (await stage.start(flow(simple("a"), name="other"), idempotency_key="k")).id != run.id


async def test_a_repeated_request_counts_once_and_its_id_cannot_be_reused(stage):
    await stage.client.register(flow(simple("a")))
    first = await start(stage, request_id="r")
    assert await start(stage, request_id="r") == first
    reused = start(stage, request_id="r", input_json='{"n": 1}')
    assert await refusal(reused) == ("INVALID_ARGUMENT", "INVALID_ARGUMENT")
    assert len(await stage.poll("a", count=10)) == 1
    chosen = str(uuid.uuid4())
    assert (await start(stage, request_id=chosen)).workflow_id == chosen


async def test_a_repeated_start_finds_its_run_after_the_definition_is_deleted(stage):
    await stage.client.register(flow(simple("a")))
    first = await start(stage, request_id="r")
    request = definitions_pb2.DeleteWorkflowDefinitionRequest(name="flow", version=1)
    await stage.definitions.DeleteWorkflowDefinition(request, metadata=stage.metadata)
    assert await start(stage, request_id="r") == first


async def test_higher_priority_is_delivered_first(stage):
    for priority in (0, 99, 5):
        await stage.start(flow(simple("a", {"p": priority})), priority=priority)
    assert [(await stage.work("a"))["p"] for _ in range(3)] == [99, 5, 0]


async def test_namespaces_never_meet(stage):
    await stage.client.register_task({"name": "a"})
    run = await stage.start(flow(simple("a")), idempotency_key="k")
    async with Stage(stage.address, f"{stage.namespace}-2") as other:
        assert await other.poll("a", seconds=0) == []
        assert not any(queue.ready for queue in await other.client.queues())
        delivery = await stage.take("a")
        foreign = other.client.run(run.id)
        for call in (foreign.info, foreign.remaining, foreign.pause, foreign.terminate):
            with pytest.raises(NotFound):
                await call()
        for call, argument in [
            (other.client.start, "flow"),
            (other.client.task_definition, "a"),
            (other.client.task, delivery.task_id),
        ]:
            with pytest.raises(NotFound):
                await call(argument)
        assert await refusal(other.report(delivery)) == ("NOT_FOUND", "NOT_FOUND")
        twin = await other.start(
            flow(simple("a")), idempotency_key="k", idempotency_strategy="FAIL"
        )
        await other.work("a", {"in": "other"})
        assert await twin.result() == {"in": "other"}
    await stage.report(delivery, {"in": "own"})
    assert await run.result() == {"in": "own"}
