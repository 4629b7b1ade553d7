import pytest

from stretto import InvalidArgument, Mock, NotFound
from support.flows import flow, simple, with_rules

ENCODE = flow(
    with_rules(simple("encode", {"n": "${workflow.input.n}"}), responseTimeoutSeconds=600),
    simple("embargo", {"duration": "30 days"}, type="WAIT"),
    outputParameters={"url": "${encode.output.url}"},
)


async def test_each_attempt_uses_the_next_mock_and_time_is_skipped(stage):
    mocks = {"encode": [Mock("FAILED"), Mock(worked_ms=601_000), {"url": "u"}]}
    played = await stage.client.dry_run(ENCODE, {"n": 1}, mocks)
    assert (played.workflow.status, played.workflow.output) == ("COMPLETED", {"url": "u"})
    statuses = [each.status for each in played.tasks]
    assert statuses == ["FAILED", "TIMED_OUT", "COMPLETED", "COMPLETED"]
    assert played.tasks[0].input == {"n": 1}
    assert await stage.client.queues() == []
    with pytest.raises(NotFound):
        await stage.client.run(played.workflow.workflow_id).info()


async def test_a_registered_workflow_stops_at_a_task_with_no_mock(stage):
    await stage.client.register(ENCODE)
    played = await stage.client.dry_run("flow")
    assert (played.workflow.status, played.workflow.output) == ("RUNNING", None)
    assert [(each.ref, each.status) for each in played.tasks] == [("encode", "SCHEDULED")]


async def test_a_sub_workflow_takes_the_mocks_under_its_name(stage):
    await stage.client.register(ENCODE)
    call = simple("call", type="SUB_WORKFLOW", subWorkflowParam={"name": "flow"})
    loop = simple("loop", type="DO_WHILE", loopCondition="$.loop.iteration < 2", loopOver=[call])
    children = {"flow": {"encode": {"url": "u"}}}
    played = await stage.client.dry_run(flow(loop, name="caller"), children=children)
    calls = [(each.ref, each.rounds, each.output["url"]) for each in played.tasks if each.rounds]
    assert calls == [("call__1", (1,), "u"), ("call__2", (2,), "u")]


@pytest.mark.parametrize(
    ("mock", "cause"),
    [(Mock("SCHEDULED"), "one of"), (Mock(waited_ms=-1), "waited_ms"), ("text", "JSON object")],
)
async def test_a_mock_that_no_worker_could_report_is_refused(stage, mock, cause):
    with pytest.raises(InvalidArgument, match=cause):
        await stage.client.dry_run(ENCODE, mocks={"encode": [mock]})
