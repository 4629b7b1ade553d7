"""A masked field stays hidden in the runs above and below the one that masks it, and in errors."""

import pytest

from rest.caller import Caller
from support.data_plane import backends_with_index, config_with_index  # noqa: F401
from support.flows import flow, fork, inline, join, loop, noop, simple, sub, typed
from support.outcomes import failure
from support.waiting import once_indexed

KEY = {"key": "${workflow.input.key}", "leaf": "${workflow.input.leaf}"}
GIVEN = {"key": "hunter2", "leaf": "leaf"}
LEAF = flow(simple("login", KEY), name="leaf", maskedFields=["key"])


async def is_hidden(stage, run):
    """Over gRPC, REST, the pages and search."""
    client = stage.client
    tasks = [each async for each in run.tasks(payloads=True)]
    seen = [await run.info(payloads=True), tasks]
    seen += [await client.search(""), await client.search_tasks("")]
    pages = [f"/api/workflow/{run.id}", f"/runs/{run.id}/data", f"/runs/{run.id}/download/input"]
    async with Caller(stage.http_address, stage.namespace) as api:
        for path in pages + [f"/tasks/{each.task_id}" for each in tasks]:
            seen.append(
                (await api.get(f"http://{stage.http_address}{path}")).raise_for_status().text
            )
    for search in (client.search, client.search_tasks):
        assert not (await search(text="hunter2")).total
    assert "hunter2" not in repr(seen)
    return True


@pytest.mark.parametrize("leaf", ["leaf", "${workflow.input.leaf}"])
async def test_a_grandchilds_field_is_hidden_and_still_reaches_workers(stage, leaf):
    await stage.client.register(LEAF)
    await stage.client.register(flow(sub("down", leaf, KEY), name="middle"))
    branches = fork("f", [loop("l", 1, sub("s", "middle", KEY))], [noop("n")])
    last = simple("last", {"key": "${s.output.key}"})
    run = await stage.start(flow(simple("first", KEY), branches, join("j", "l", "n"), last), GIVEN)
    if leaf == "leaf":
        assert (await run.info(payloads=True)).input["key"] == "***"

    await stage.work("first")
    login = await stage.take("login")
    assert "hunter2" in login.input_json
    await once_indexed(lambda: is_hidden(stage, run))

    await stage.report(login, {"key": "hunter2 again"})
    last = await stage.take("last")
    assert "hunter2 again" in last.input_json
    await stage.report(last, {"key": "hunter2", "done": True})
    assert await run.result() == {"key": "***", "done": True}

    async def is_indexed():
        # The index of tasks catches up in its own time.
        searches = stage.client.search, stage.client.search_tasks
        return all([(await search("output.done = true")).total for search in searches])

    await once_indexed(is_indexed)
    await is_hidden(stage, run)


async def test_a_task_hides_the_input_of_a_run_that_it_has_yet_to_start(stage):
    await stage.client.register(LEAF)
    chosen = "${workflow.input.leaf}"
    for node in (
        sub("s", chosen, KEY) | {"startDelay": 3600},
        typed("START_WORKFLOW", "s", {"startWorkflow": {"name": chosen, "input": KEY}}),
    ):
        await is_hidden(stage, await stage.start(flow(node), GIVEN))


@pytest.mark.parametrize("status", ["PAUSED", "COMPLETED"])
async def test_a_run_that_stands_still_hides_what_a_later_grandchild_masks(stage, status):
    await stage.client.register(LEAF)
    middle = flow(simple("first"), sub("down", "${workflow.input.leaf}", KEY), name="middle")
    await stage.client.register(middle)
    starter = typed("START_WORKFLOW", "s", {"startWorkflow": {"name": "middle", "input": KEY}})
    run = await stage.start(flow(sub("s", "middle", KEY) if status == "PAUSED" else starter), GIVEN)
    await (run.pause() if status == "PAUSED" else run.result())

    await stage.work("first")

    await stage.take("login")
    await once_indexed(lambda: is_hidden(stage, run))
    assert (await run.info()).status == status


async def test_a_run_hides_the_fields_of_the_run_whose_event_started_it(stage):
    await stage.client.register(flow(simple("react", KEY), name="listener"))
    start = {"name": "listener", "input": {"key": "${key}"}}
    action = {"action": "start_workflow", "start_workflow": start}
    await stage.client.register(
        {"name": "h", "event": "conductor:flow:done", "active": True, "actions": [action]}
    )
    emit = typed("EVENT", "emit", KEY, sink="conductor:done")
    await stage.start(flow(emit, maskedFields=["key"]), GIVEN)

    react = await stage.take("react")

    assert "hunter2" in react.input_json
    assert await is_hidden(stage, stage.client.run(react.workflow_id))


def query(source):
    return typed("JSON_JQ_TRANSFORM", "script", KEY | {"queryExpression": source})


@pytest.mark.parametrize(
    ("script", "value", "cause"),
    [
        (query(".key + 1"), "hunter2", 'string ("***") and number (1) cannot be added'),
        (query(".key + 1"), "hunter2" * 30, "cannot be added"),
        (query(".key + 1"), {"a": "\nhunter2"}, "cannot be added"),
        (query(".key | fromjson"), "\nhunter2", "while parsing"),
        (inline("script", "JSON.parse($.key)", **KEY), "hunter2 and more", "unexpected token"),
        (loop("script", "JSON.parse($.key)", noop("n"), inputs=KEY), "hunter2", "unexpected token"),
    ],
)
async def test_a_scripts_error_does_not_quote_a_masked_value(stage, script, value, cause):
    run = await stage.start(flow(script, maskedFields=["key"]), {"key": value})

    assert cause in (await failure(run)).reason
    assert await is_hidden(stage, run)
