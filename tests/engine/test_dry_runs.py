import pytest

from stretto import InvalidArgument, Mock
from support.flows import flow, inline, loop, simple, sub, switch, typed
from support.outcomes import is_idle, open_runs


def statuses(report):
    return [(task.ref, task.status) for task in report.tasks]


async def test_a_dry_run_skips_time_and_reaches_no_worker(stage, backends):
    wait = typed("WAIT", "nap", {"duration": "30 days"})
    choice = switch("s", "${score.output.band}", high=[inline("ok", "'approved'")])
    mocks = {"score": [Mock(status="FAILED"), {"band": "high"}]}
    report = await stage.client.dry_run(flow(wait, simple("score"), choice), mocks=mocks)
    assert (report.workflow.status, report.workflow.output) == ("COMPLETED", {"result": "approved"})
    assert statuses(report)[1:3] == [("score", "FAILED"), ("score", "COMPLETED")]
    assert report.workflow.ended_at_ms - report.workflow.started_at_ms == (30 * 86_400 + 60) * 1000
    assert not await open_runs(backends, stage.namespace)
    assert await is_idle(stage, "score")


async def test_a_dry_run_stops_at_a_task_with_no_mock_left(stage):
    definition = flow(loop("l", 3, simple("t")), timeoutSeconds=5, timeoutPolicy="TIME_OUT_WF")
    report = await stage.client.dry_run(definition, mocks={"t": [{}]})
    assert report.workflow.status == "RUNNING"
    assert statuses(report) == [("l", "IN_PROGRESS"), ("t__1", "COMPLETED"), ("t__2", "SCHEDULED")]


async def test_a_sub_workflow_is_played_or_mocked_whole(stage):
    await stage.client.register(flow(simple("inner"), name="child"))
    definition = flow(
        sub("a", "child"),
        sub("b", "child"),
        outputParameters={"v": ["${a.output.v}", "${b.output.v}"]},
    )
    report = await stage.client.dry_run(
        definition, mocks={"b": [{"v": 2}]}, children={"child": {"inner": [{"v": 1}]}}
    )
    assert report.workflow.output == {"v": [1, 2]}


@pytest.mark.parametrize("ref", ["ghost", "t"])
async def test_a_mock_that_could_never_be_used_is_refused(stage, ref):
    with pytest.raises(InvalidArgument, match=ref):
        await stage.client.dry_run(flow(inline("t", "1")), mocks={ref: [{}]})
