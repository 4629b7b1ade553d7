"""Searching as a user does, from a running workflow to the answer."""

import pytest

from rest.caller import Caller, child, wait
from stretto import InvalidArgument, Schedule, quoted
from stretto_control_plane.runs.search import Search
from stretto_model.search.hits import TaskHit, WorkflowHit
from support.data_plane import backends_with_index, config_with_index  # noqa: F401
from support.flows import fan_out, flow, join, noop, simple, with_rules
from support.waiting import once_indexed


async def found(search, query="", count=1, **options):
    async def probe():
        result = await search(query, **options)
        assert result.total == count
        return result

    return (await once_indexed(probe)).hits


async def test_the_index_follows_a_run_from_its_start_to_its_deletion(stage):
    search, tasks = stage.client.search, stage.client.search_tasks
    definition = flow(
        with_rules(simple("encode", {"id": "${workflow.input.movieId}"}), retryCount=1)
    )
    run = await stage.start(definition, {"movieId": 42}, correlation_id="a*b")
    [hit] = await found(search, f"input.movieId = 42 AND correlationId = {quoted('a*b')}")
    assert (hit.workflow_id, hit.status, hit.ended_at_ms) == (run.id, "RUNNING", 0)
    await found(tasks, "status = SCHEDULED AND input.id = 42")

    delivery = await stage.take("encode")
    await found(tasks, "status = IN_PROGRESS AND workerId = tester")
    await run.pause()
    await stage.report(delivery, status="FAILED", reason="No codec")
    await found(search, "status = PAUSED")
    await found(tasks, "status = FAILED", text="codec")

    await run.resume()
    await stage.work("encode", {"title": "Metropolis"})
    await found(search, "status = COMPLETED", text="metropolis")
    [task] = await found(tasks, "output.title = Metropolis")
    assert (task.attempt, task.output_preview) == (2, '{"title": "Metropolis"}')

    await run.restart()
    await found(search, "status = RUNNING AND output.title IS NULL AND endTime IS NULL")
    await run.delete()
    await found(search, count=0)
    await found(tasks, count=0)


async def test_a_schedules_runs_are_found_by_its_name(stage):
    client, name = stage.client, "Été / 1*"
    await client.register(flow(noop("a"), name="quick"))
    await client.start("quick", {"_startedByScheduler": name})
    ids = []
    for each in (name, "Été / 12"):
        await client.create_schedule(Schedule(each, every="1d", paused=True), "quick")
        ids.append((await client.trigger_schedule(each)).workflow_id)

    await found(client.search, count=3)
    [hit] = await found(client.search, f"scheduleName = {quoted(name)}")
    assert hit.workflow_id == ids[0]
    await found(client.search, f"scheduleName != {quoted(name)}", count=2)
    await found(client.search, "scheduleName IS NULL")


async def test_masked_fields_never_reach_the_index(stage, backends):
    secrets = {"card": "4111secret", "deep": [{"card": {"pin": "9876secret"}}], "name": "Ada"}
    inputs = {"card": "${workflow.input.card}", "deep": "${workflow.input.deep}"}
    run = await stage.start(flow(simple("pay", inputs), maskedFields=["card"]), secrets)
    await stage.work("pay", secrets)
    await run.result()

    for kind, search in ((WorkflowHit, stage.client.search), (TaskHit, stage.client.search_tasks)):
        await found(search, "output.name = Ada AND status = COMPLETED")
        for path in ("input.card", "output.card", "input.deep.card.pin", "output.deep.card.pin"):
            assert not (await search(f"{path} IS NOT NULL")).total
        assert not (await search(text="4111*")).total + (await search(text="9876secret")).total
        assert "secret" not in repr(await Search(backends.search).find(kind, stage.namespace))


async def test_every_task_of_a_wide_run_is_found(stage):
    items = [{"n": number} for number in range(1100)]
    await stage.start(flow(fan_out("each", "encode"), join("all")), {"items": items})
    await found(stage.client.search_tasks, "taskType = encode AND input.n >= 100", 1000)


async def test_conductors_routes_search_and_correlate(stage):
    async with Caller(stage.http_address, stage.namespace) as api:
        inner = flow(noop("a"), name="inner")
        run = await api.start(flow(child("c", inner), wait("w")), {"n": 1}, correlationId="o/7")
        await found(stage.client.search_tasks, "status = IN_PROGRESS AND taskType = WAIT")
        [ended] = await found(stage.client.search, "status = COMPLETED")
        # Each index, and each run in it, catches up in its own time.
        await found(stage.client.search, "status = RUNNING")

        result = await api("GET /workflow/search", topLevelOnly=True, freeText="*")
        [summary] = result["results"]
        assert (result["totalHits"], summary["workflowId"]) == (1, run)
        assert summary["input"] == '{"n":1}' and summary["startTime"].endswith("Z")
        assert "endTime" not in summary

        async def ids(request, **query):
            return [each["workflowId"] for each in (await api(request, **query))["results"]]

        assert await ids("GET /workflow/search-v2", sort="workflowType:DESC") == [
            ended.workflow_id,
            run,
        ]
        for path in ("search-by-tasks", "search-by-tasks-v2"):
            assert await ids(f"GET /workflow/{path}", query="workflowType = flow") == [run]
        assert await ids("GET /tasks/search", query="taskType = WAIT") == [run]
        [task] = (await api("GET /tasks/search-v2", query="taskType=WAIT"))["results"]
        assert task["referenceTaskName"] == "w"

        [whole] = await api("GET /workflow/flow/correlated/o%2F7", includeTasks=True)
        assert [each["referenceTaskName"] for each in whole["tasks"]] == ["c", "w"]
        assert await api("POST /workflow/inner/correlated", ["o/7", "x"]) == {"o/7": [], "x": []}
        both = {"correlationIds": ["o/7"], "workflowNames": ["flow", "inner"]}
        assert (
            len((await api("POST /workflow/correlated/batch", both, includeClosed=True))["o/7"])
            == 2
        )
        bulk = await api("POST /workflow/bulk/search", [run, "none"])
        assert [each["workflowId"] for each in bulk["bulkSuccessfulResults"]] == [run]
        assert list(bulk["bulkErrorResults"]) == ["none"]

        error = await api("GET /workflow/search", code=400, query="namespace = other")
        assert "not a field" in error["message"]
        await api("GET /workflow/search", code=501, classifier="agent")
        with pytest.raises(InvalidArgument, match="not a field of tasks"):
            await stage.client.search_tasks(sort="version")
