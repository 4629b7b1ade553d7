"""Workflow and task definitions, and event handlers."""

import pytest

from rest.caller import noop
from support.flows import flow, simple


async def test_versions_are_registered_listed_and_deleted(api):
    assert await api("POST /metadata/workflow", flow(simple("job"), description="kept")) == ""
    answer = await api(
        "PUT /metadata/workflow", [flow(noop("a"), version=2), flow(noop("a"), name="z")]
    )
    assert answer == {"bulkSuccessfulResults": ["flow", "z"], "bulkErrorResults": {}}

    async def listed(path):
        return [(each["name"], each["version"]) for each in await api(f"GET /metadata/{path}")]

    assert await listed("workflow") == [("flow", 1), ("flow", 2), ("z", 1)]
    assert await listed("workflow/latest-versions") == [("flow", 2), ("z", 1)]
    assert await listed("workflow/flow/versions") == [("flow", 1), ("flow", 2)]
    assert await api("GET /metadata/workflow/names") == ["flow", "z"]
    assert list(await api("GET /metadata/workflow/names-and-versions")) == ["flow", "z"]
    await api("DELETE /metadata/workflow/flow/2")
    await api("DELETE /metadata/workflow/flow/2", code=404)
    shown = await api("GET /metadata/workflow/flow")
    assert (shown["version"], shown["description"], shown["restartable"]) == (1, "kept", True)
    assert shown["tasks"] == [simple("job", type="SIMPLE")]


async def test_a_registered_version_is_replaced_only_on_request(api):
    await api("POST /metadata/workflow", flow(noop("a")))

    await api("POST /metadata/workflow", flow(noop("a")), 409)
    await api("POST /metadata/workflow", flow(noop("b")), 409, overwrite="False")
    await api("POST /metadata/workflow", flow(noop("b")), overwrite="True")

    assert (await api("GET /metadata/workflow/flow"))["tasks"][0]["name"] == "b"


async def test_one_faulty_definition_keeps_its_whole_list_out(api):
    refusal = await api("PUT /metadata/workflow", [flow(noop("a")), flow(name="empty")], 400)

    assert [each["path"] for each in refusal["validationErrors"]] == ["[1].tasks"]
    assert await api("GET /metadata/workflow") == []
    await api("POST /metadata/workflow/validate", flow(), 400)
    await api("POST /metadata/workflow/validate", flow(noop("a")))
    await api("GET /metadata/workflow/flow", code=404)


async def test_a_definition_that_was_read_can_be_sent_back(api):
    await api("POST /metadata/taskdefs", [{"name": "job", "timeoutSeconds": 300}])
    await api("POST /metadata/workflow", flow(simple("job")))
    [rules] = await api("GET /metadata/taskdefs")
    assert (rules["retryCount"], rules["timeoutPolicy"]) == (3, "TIME_OUT_WF")

    answers = [
        await api.put("/metadata/taskdefs", json=rules | {"retryCount": 1}),
        await api.put("/metadata/workflow", json=await api("GET /metadata/workflow")),
    ]

    assert [(a.status_code, a.headers.get("x-stretto-warning")) for a in answers] == [
        (200, None)
    ] * 2
    assert (await api("GET /metadata/taskdefs/job"))["retryCount"] == 1
    await api("DELETE /metadata/taskdefs/job")
    await api("PUT /metadata/taskdefs", rules, 404)


async def test_warnings_go_to_a_header_and_the_log_and_leave_the_body_empty(api, caplog):
    odd = {f"é\r\nfield {n}" + "x" * 900: 1 for n in range(40)}

    response = await api.post("/metadata/workflow", json=flow(noop("a"), timeoutSecs=5) | odd)

    assert (response.status_code, response.content) == (200, b"")
    warnings = response.headers.get_list("x-stretto-warning")
    assert "Did you mean 'timeoutSeconds'?" in warnings[0]
    assert "more, in the server's log" in warnings[-1]
    assert len("".join(warnings)) < 4000
    assert len([each for each in caplog.messages if "unknown" in each]) == 41


async def test_event_handlers_are_registered_found_by_event_and_deleted(api):
    action = {"action": "start_workflow", "start_workflow": {"name": "flow"}}
    handler = {"name": "on_order", "event": "conductor:shop:order", "actions": [action]}
    await api("PUT /event", handler, 404)
    await api("POST /event", handler)
    await api("POST /event", handler, 409)

    assert await api("GET /event") == [handler | {"active": False}]
    assert await api("GET /event/conductor:shop:order") == []
    assert len(await api("GET /event/conductor%3Ashop%3Aorder", activeOnly=False)) == 1
    await api("PUT /event", handler | {"active": True})
    assert len(await api("GET /event/conductor:shop:order")) == 1
    assert await api("GET /event/conductor:shop:other") == []
    await api("DELETE /event/on_order")
    await api("DELETE /event/on_order", code=404)


@pytest.mark.parametrize(
    ("kind", "template"),
    [("HTTP", {"http_request": {}}), ("JSON_JQ_TRANSFORM", {"queryExpression": "."})],
)
async def test_a_system_task_needs_its_request_or_a_task_definition_with_it(api, kind, template):
    definition = flow(simple("call", type=kind))

    refusal = await api("POST /metadata/workflow", definition, 400)
    await api("POST /metadata/taskdefs", [{"name": "call", "inputTemplate": template}])
    await api("POST /metadata/workflow", definition)

    assert [each["path"] for each in refusal["validationErrors"]] == ["tasks[0].inputParameters"]
