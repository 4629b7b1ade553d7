import asyncio

import pytest

from stretto import AlreadyExists, NotFound
from support.flows import flow, simple

START = {"action": "start_workflow", "start_workflow": {"name": "next"}}
HANDLER = {"name": "chain", "event": "conductor:flow:done", "active": True, "actions": [START]}


async def test_an_event_handler_is_registered_run_replaced_and_deleted(stage):
    client = stage.client
    await client.register(flow(simple("a"), name="next"))
    assert (await client.register(HANDLER)).name == "chain"
    await client.execute(flow(simple("done", type="EVENT", sink="conductor")))
    assert (await stage.take("a")).workflow_name == "next"
    inactive = HANDLER | {"active": False}
    with pytest.raises(AlreadyExists):
        await client.register(inactive)
    replaced = await client.register(inactive, overwrite=True)
    assert [each.place for each in replaced.warnings] == ["active"]
    assert await client.event_handlers() == ["chain"]
    assert await client.event_handler("chain") == inactive
    await client.delete_event_handler("chain")
    with pytest.raises(NotFound, match="event handler 'chain'"):
        await client.event_handler("chain")


async def test_definitions_are_listed_across_pages_and_deleted(stage, monkeypatch):
    monkeypatch.setattr("stretto._calls.catalog.MAX_PAGE_SIZE", 2)
    client = stage.client
    await asyncio.gather(*(client.register_task({"name": name}) for name in "abcde"))
    for version in (1, 2):
        await client.register(flow(simple("a"), version=version))
    await client.delete_task_definition("c")
    await client.delete_definition("flow", 1)
    assert await client.task_definitions() == [*"abde"]
    assert await client.definitions() == [("flow", 2)]
