"""Everything that a namespace has is in its backup."""

from dataclasses import replace

import pytest
from msgspec import structs

from rest.caller import Caller
from storage.batches import Batches
from stretto import NotFound, Schedule
from stretto_model.clock import now_ms
from stretto_model.errors import StoreRefused
from stretto_model.limits import MIB
from stretto_model.run.keys import RunKey, TaskAddress
from stretto_model.run.records import LogLine, Outcome
from stretto_model.run.statuses import TaskStatus
from stretto_model.run.writes import Head, Writes
from stretto_server.backups import open_source
from stretto_server.cluster_indexer import serve_indexer
from stretto_server.embedded import embedded_backends
from stretto_storage.codec import encode
from stretto_storage.entries import Entry
from stretto_storage.holds import Hold
from stretto_storage.ports import DefinitionKind
from support.copies import back_up, everything_in, restore, served
from support.data_plane import on_data_plane
from support.entities import entity, numbers_in
from support.flows import flow, noop, simple
from support.records import a_run, a_task, running
from support.stage import staged
from support.waiting import eventually, until_filed

DOC = "d" * MIB
WORK = flow(simple("work", {"doc": "${workflow.input.doc}"}), name="work")
LIMITED = flow(
    simple("turn"), name="limited", rateLimitConfig={"rateLimitKey": "k", "concurrentExecLimit": 1}
)


@pytest.mark.parametrize("target", ["postgres"], indirect=True)
async def test_a_restored_namespace_goes_on_as_the_old_one_would(source, target, place, namespace):
    async with served(source, namespace) as stage:
        client, catalog = stage.client, stage.backends.catalog
        large = await stage.start(WORK, {"doc": DOC}, idempotency_key="once")
        # The run keeps its blueprint.
        await client.delete_definition("work", 1)
        holding, queued = await stage.start(LIMITED), await stage.start(LIMITED)
        held = await stage.take("turn")
        chain = await stage.start(entity(simple("gate")), {"seen": ""})
        for number in range(2):
            await chain.signal({"n": number, "stop": number == 1, "doc": DOC}, ref="event")
        await stage.work("gate")
        deleted = await stage.start(flow(noop("a"), name="quick"))
        await deleted.result()
        await deleted.delete()
        await client.create_schedule(Schedule("often", every=1), "quick")
        await catalog.put(namespace, DefinitionKind.SECRETS, "key", 0, b"\xff", overwrite=False)
        await catalog.put("other", DefinitionKind.TASKS, "theirs", 0, b"{}", overwrite=False)
        manifest = await back_up(source, place, namespace)
    assert (manifest.contents.namespaces, manifest.contents.secrets) == ({namespace}, 1)

    await restore(place, target)
    async with served(target, namespace) as stage:
        client, catalog = stage.client, stage.backends.catalog
        assert await stage.report(held) == "ACCEPTED"
        await client.run(holding.id).result()
        await stage.work("turn")
        await client.run(queued.id).result()

        await stage.work("gate")
        assert numbers_in(await client.run(chain.id).result()) == [0]

        assert (await stage.work("work")) == {"doc": DOC}
        options = {"idempotency_key": "once", "idempotency_strategy": "RETURN_EXISTING"}
        assert (await stage.start(WORK, **options)).id == large.id

        with pytest.raises(NotFound):
            await client.run(deleted.id).info()
        assert await stage.backends.rows.read_heads([RunKey(namespace, deleted.id)]) != [None]

        ticks = len(await client.schedule_history("often"))

        async def has_ticked():
            return len(await client.schedule_history("often")) > ticks

        await eventually(has_ticked)
        assert await catalog.get(namespace, DefinitionKind.SECRETS, "key", 0) == b"\xff"
        assert await catalog.get("other", DefinitionKind.TASKS, "theirs", 0) is None


@pytest.mark.parametrize("target", ["postgres", "cassandra with s3"], indirect=True)
async def test_an_archived_run_reads_as_it_did(source, target, place, namespace):
    async def views(stage):
        async with Caller(stage.http_address, namespace) as api:
            paths = (f"workflow/{run.id}", f"tasks/{task.task_id}/log")
            return [await api(f"GET /{path}") for path in paths]

    async with embedded_backends(source, 1) as opened:
        archive = replace(opened.archive, is_written=True, retention_ms=0)
        async with staged(None, backends := replace(opened, archive=archive), namespace) as stage:
            run = await stage.start(WORK, {"doc": DOC})
            task = await stage.take("work")
            async with Caller(stage.http_address, namespace) as api:
                await api(f"POST /tasks/{task.task_id}/log", "a line")
            await stage.report(task, {"n": 1})
            await run.result()
            await (batches := Batches(None, backends, namespace)).write(run)
            await batches.until_moved(run)
            before = await views(stage)
            await back_up(source, place)

    await restore(place, target)
    [(_, record, attempts, notes, _)] = (await everything_in(target, namespace)).values()
    assert (bool(record.archived_in), attempts, notes) == (True, [], {})
    async with served(target, namespace) as stage:
        assert (await views(stage) == before) is True
    assert "a line" in before[1][0]["log"]


async def test_a_run_that_is_deleted_during_a_backup_is_wholly_gone(
    source, target, place, namespace
):
    async with served(source, namespace) as stage:
        run = await stage.start(flow(noop("a")), {"doc": DOC})
        await run.result()
        await until_filed(stage.backends)
        await back_up(source, place, meanwhile=run.delete)

    await restore(place, target)
    [(_, record, attempts, notes, _)] = (await everything_in(target, namespace)).values()
    assert (record, attempts, notes) == (None, [], {})
    async with served(target, namespace):
        await eventually(lambda: not list(target.glob("objects/blobs/*/*/*")))


@pytest.mark.parametrize("target", ["cassandra"], indirect=True)
async def test_a_cluster_without_s3_refuses_large_values(source, target, place, namespace):
    async with served(source, namespace) as stage:
        await stage.start(WORK, {"doc": DOC})
        await back_up(source, place)
    with pytest.raises(StoreRefused, match=r"Add \[s3\]"):
        await restore(place, target)
    assert await everything_in(target, namespace) == {}


@pytest.mark.parametrize("target", ["cassandra"], indirect=True)
async def test_a_cluster_that_is_serving_refuses_a_restore(source, target, place, namespace):
    async with served(source, namespace) as stage:
        await stage.start(WORK)
        await back_up(source, place)
    async with served(target, "other"):
        with pytest.raises(StoreRefused, match="Servers are still connected"):
            await restore(place, target)
    assert await everything_in(target, namespace) == {}


@pytest.mark.parametrize(
    "target",
    ["postgres cluster with search", on_data_plane("cassandra with search")],
    indirect=True,
)
async def test_a_restored_cluster_finds_its_runs(source, target, place, namespace):
    async with served(source, namespace) as stage:
        await (await stage.start(flow(noop("a")), {"n": 7})).result()
        await back_up(source, place)

    await restore(place, target)
    async with served(target, namespace) as stage, serve_indexer(target, stage.backends):

        async def is_indexed():
            workflows = await stage.client.search("input.n = 7")
            return workflows.total == (await stage.client.search_tasks()).total == 1

        await eventually(is_indexed)


def wide_step(number, seqs):
    tasks = [a_task(seq, input=b'"%s"' % (b"x" * 1000)) for seq in seqs]
    return Writes(
        Head(number, b"state", None, 7),
        {task.key: task for task in tasks},
        seals={task.key: Outcome(TaskStatus.COMPLETED, 1) for task in tasks[::2]},
        notes={f"note:{seq}": b"n" * 1000 for seq in seqs},
    )


@pytest.mark.parametrize("target", ["folder", "postgres", "cassandra"], indirect=True)
async def test_a_wide_run_is_whole_after_a_restore_that_was_cut_short(
    source, target, place, namespace
):
    wide, last = RunKey(namespace, "a"), RunKey(namespace, "z")
    first = structs.replace(wide_step(300, range(1, 2501)), record=a_run(), opens=True)
    later = wide_step(301, range(2501, 2600))
    reopened = a_task(1).key
    later.seals[reopened], later.progress[reopened], later.notes["note:1"] = None, running(), b"new"
    async with embedded_backends(source, 1) as backends:
        log, _ = await backends.log.claim(0, 1)
        await backends.rows.put(0, 1, {wide: first, last: Writes(Head(1, b""), record=a_run())})
        await backends.rows.append_logs([(TaskAddress(wide, reopened), [LogLine(1, "a line")])])
        await log.append(encode(Entry([(wide, later)])))
        await back_up(source, place)
        await backends.rows.put(0, 2, {wide: later})

    def stop_at_the_last(count):
        if count == 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        await restore(place, target, stop_at_the_last)
    with pytest.raises(StoreRefused, match="has not finished"):
        async with served(target, namespace):
            pass
    assert await restore(place, target) == 2

    ours, theirs = await everything_in(source, namespace), await everything_in(target, namespace)
    assert len(ours[wide][2]) == 2599
    ours[wide][0].opened_at = theirs[wide][0].opened_at
    assert (theirs == ours) is True
    async with open_source(target) as it:
        pages = [it.rows.open_runs(shard, namespace) for shard in range(it.log.shards)]
        assert [run for each in pages async for page in each for run in page] == [wide]


async def test_the_log_is_kept_while_it_is_held_and_trimmed_afterwards(source, namespace):
    async with served(source, namespace) as stage:
        log, holds = stage.backends.log, stage.backends.holds
        await holds.write(Hold(now_ms() + 3_600_000))
        start = await log.checkpoint(0)
        for _ in range(2):
            await (await stage.start(flow(noop("a")))).result()
            await until_filed(stage.backends)
        assert await log.entries(0, start, 1)

        await holds.write(Hold(now_ms() - 1))
        await (await stage.start(flow(noop("a")))).result()

        async def is_trimmed():
            return not await log.entries(0, start, 1)

        await eventually(is_trimmed)
