"""Commands, singly and in bulk."""

from rest.caller import noop, statuses, wait
from support.flows import flow, simple, with_rules

NOBODY = "00000000-0000-4000-8000-000000000000"
FRAGILE = flow(noop("begin"), with_rules(simple("job"), retryCount=0))


async def test_commands_in_the_wrong_state_get_conductors_codes(api):
    run = await api.start(flow(wait("hold"), restartable=False))
    await api(f"PUT /workflow/{run}/resume", {}, 409)
    await api(f"POST /workflow/{run}/restart", {}, 409)
    await api(f"POST /workflow/{run}/retry", {}, 404)
    await api(f"PUT /workflow/{run}/skiptask/hold", {}, 409)
    await api(f"PUT /workflow/decide/{run}", {})

    await api(f"POST /tasks/{run}/hold/COMPLETED/sync")

    await api(f"POST /workflow/{run}/restart", {}, 404)
    await api(f"POST /workflow/{run}/retry", {}, 409)
    await api(f"PUT /workflow/{run}/pause", {}, 409)
    await api(f"DELETE /workflow/{run}", {}, 409)
    await api(f"DELETE /workflow/{run}/terminate-remove", {}, 409, archiveWorkflow="False")
    await api(f"PUT /workflow/{NOBODY}/pause", {}, 404)
    await api(f"POST /tasks/{NOBODY}/hold/COMPLETED", {}, 404)


async def test_what_a_rerun_or_restart_set_aside_is_left_out(api):
    run = await api.start(FRAGILE)
    failed = await api.work("job", status="FAILED")
    await api.until(run, "FAILED")

    rerun = {"reRunFromTaskId": failed["taskId"], "taskInput": {"fixed": 1}, "workflowInput": None}
    assert await api(f"POST /workflow/{run}/rerun", rerun) == run
    assert (await api.work("job"))["inputData"] == {"fixed": 1}
    workflow = await api.until(run, "COMPLETED")
    assert statuses(workflow) == [("begin", "COMPLETED"), ("job", "COMPLETED")]
    assert workflow["failedReferenceTaskNames"] == []

    await api(f"POST /workflow/{run}/restart", {}, 204, useLatestDefinitions="False")
    await api.take("job")
    workflow = await api(f"GET /workflow/{run}")
    assert statuses(workflow) == [("begin", "COMPLETED"), ("job", "IN_PROGRESS")]


async def test_a_skipped_task_takes_its_output_from_the_body_or_from_pythons_query(api):
    run = await api.start(flow(wait("hold"), simple("one"), simple("two")))
    skip = f"PUT /workflow/{run}/skiptask"

    await api(f"{skip}/one", {"taskOutput": {"n": 1}})
    await api(f"{skip}/two", {}, 400, skipTaskRequest="{'taskOutput': open('x')}")
    await api(f"{skip}/two", {}, skipTaskRequest=str({"taskOutput": {"ok": True}}))

    tasks = (await api(f"POST /tasks/{run}/hold/COMPLETED/sync"))["tasks"]
    assert [task["outputData"] for task in tasks[1:]] == [{"n": 1}, {"ok": True}]


async def test_a_workflow_is_removed_only_when_no_archive_is_asked_for(api):
    run, other = await api.start(FRAGILE), await api.start(FRAGILE)

    for path in (f"{run}/remove", f"{run}/terminate-remove", "bulk/remove"):
        refusal = await api(f"DELETE /workflow/{path}", [run], 501)
        assert "archiveWorkflow=false" in refusal["message"]
    assert (await api(f"GET /workflow/{run}"))["status"] == "RUNNING"

    await api(f"DELETE /workflow/{run}/remove", archiveWorkflow="False")
    await api(f"DELETE /workflow/{other}/terminate-remove", archiveWorkflow=False, reason="old")
    await api(f"GET /workflow/{run}", code=404)
    await api(f"GET /workflow/{other}", code=404)


async def test_bulk_commands_answer_for_each_workflow(api):
    runs = [await api.start(FRAGILE) for _ in range(3)]

    async def bulk(request, **query):
        method, command = request.split()
        answer = await api(f"{method} /workflow/bulk/{command}", [*runs, NOBODY], **query)
        assert answer["bulkSuccessfulResults"] == runs
        assert list(answer["bulkErrorResults"]) == [NOBODY]
        workflows = [await api.get(f"/workflow/{run}") for run in runs]
        [status] = {each.json()["status"] for each in workflows}
        return status

    assert await bulk("PUT pause") == "PAUSED"
    assert await bulk("PUT resume") == "RUNNING"
    assert await bulk("POST terminate", reason="obsolete") == "TERMINATED"
    assert (await api(f"GET /workflow/{runs[0]}"))["reasonForIncompletion"] == "obsolete"
    assert await bulk("POST retry") == "RUNNING"
    assert await bulk("POST terminate", triggerFailureWorkflow="False") == "TERMINATED"
    assert await bulk("POST restart") == "RUNNING"
    assert await bulk("DELETE terminate-remove", archiveWorkflow=False) == 404
    runs = [await api.start(FRAGILE)]
    assert await bulk("DELETE remove", archiveWorkflow=False) == 404
    await api("PUT /workflow/bulk/pause", [NOBODY] * 1001, 400)


async def test_terminating_a_failed_workflow_succeeds_and_changes_nothing(api):
    run = await api.start(FRAGILE)
    await api.work("job", status="FAILED")
    await api.until(run, "FAILED")

    response = await api.delete(f"/workflow/{run}")

    assert response.status_code == 200
    assert "FAILED" in response.headers["x-stretto-warning"]
    await api.until(run, "FAILED")


async def test_terminating_starts_the_failure_workflow_if_asked(api):
    await api("POST /metadata/workflow", flow(simple("tidy", {"why": "${workflow.input.reason}"})))
    run = await api.start(flow(wait("hold"), name="main", failureWorkflow="flow"))

    await api(f"DELETE /workflow/{run}", reason="enough", triggerFailureWorkflow="True")

    assert (await api.take("tidy"))["inputData"] == {"why": "enough"}
