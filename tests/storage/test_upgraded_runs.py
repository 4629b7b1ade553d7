"""Every reader copes with rows whose nodes an upgrade has dropped or moved."""

from dataclasses import replace

import pytest

from storage.batches import Batches
from stretto_server.embedded import embedded_backends
from stretto_ui import links
from support.flows import (
    attempt,
    flow,
    for_each,
    fork,
    join,
    loop,
    noop,
    race,
    simple,
    switch,
    typed,
)
from support.outcomes import until_history
from support.pages import crawl, reader_of, text_of
from support.waiting import once_indexed

FAN = {"forkTaskType": "NOOP", "forkTaskInputs": "${workflow.input.items}"}
KEPT = [loop("again", 2, simple("kept", {"n": 1}), noop("leaves")), typed("WAIT", "hold")]
OLD = flow(
    *(fork("f", [noop("left")], [noop("right")]), join("j", "left", "right")),
    *(typed("FORK_JOIN_DYNAMIC", "fan", FAN), join("fanned")),
    loop("old_loop", 2, switch("s", "x", x=[noop("in_case")])),
    attempt("t", race("r", [noop("quick")], [typed("WAIT", "slow")]), always=[noop("undo")]),
    for_each("each", noop("item")),
    *KEPT,
)
NEW = flow(noop("added"), loop("again", 2, KEPT[0]["loopOver"][0]), KEPT[1], version=2)


@pytest.fixture
def config():
    """What an upgrade leaves behind is the same in any store."""


@pytest.fixture
async def backends(tmp_path):
    async with embedded_backends(tmp_path / "data", 10, indexed=True) as opened:
        yield replace(opened, archive=replace(opened.archive, is_written=True, retention_ms=0))


async def test_an_upgraded_run_is_read_everywhere_before_and_after_it_is_archived(
    stage, api, backends, namespace
):
    run = await stage.start(OLD, {"items": [1, 2]})
    for _ in range(2):
        await stage.work("kept")
    await until_history(run, "hold", "IN_PROGRESS")
    before = {task.task_id: task.ref async for task in run.tasks()}
    await stage.client.register(NEW)
    assert {"f", "fan", "old_loop", "t", "r", "each", "leaves"} <= set(
        (await run.upgrade()).dropped
    )
    await until_history(run, "added", "COMPLETED")

    async def read_everywhere():
        listed = {
            task.task_id: task.ref async for task in run.tasks(payloads=True, superseded=True)
        }
        assert before.items() <= listed.items()
        items = (await run.remaining()).items
        assert [item.ref for item in items] == ["added", "again", "kept__2", "hold"]
        tasks = (await api(f"GET /workflow/{run.id}"))["tasks"]
        [kept] = [each for each in tasks if each["referenceTaskName"] == "kept__2"]
        assert kept["workflowTask"]["inputParameters"] == {"n": 1}
        async with reader_of(stage) as reader:
            assert "upgraded from 1" in text_of(await reader.get(links.run(run.id)))
            pages = [links.run(run.id), *map(links.task, listed)]
            assert len(await crawl(reader, pages, within=run.id)) > 2 * len(listed)
        for task_id, ref in listed.items():
            assert (await stage.client.task(task_id)).ref == ref
            entry = (await api(f"GET /tasks/{task_id}"))["workflowTask"]
            assert entry["taskReferenceName"] == ref.partition("__")[0]
        return listed

    await read_everywhere()
    await run.signal(ref="hold")
    await run.result()
    listed = await read_everywhere()

    async def is_indexed():
        hits = (await stage.client.search_tasks(f"workflowId = {run.id}")).hits
        assert {hit.task_id: hit.ref for hit in hits} == listed
        return (await stage.client.search("version = 2 AND status = COMPLETED")).total

    await once_indexed(is_indexed)
    batches = Batches(None, backends, namespace)
    await batches.write(run)
    await batches.until_moved(run)
    assert {row["task_id"]: row["ref"] for row in batches.rows("tasks", run)} == listed
    assert await read_everywhere() == listed
