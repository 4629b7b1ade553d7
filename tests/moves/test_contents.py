"""All that a namespace has goes with it, into every kind of store."""

import asyncio
from contextlib import suppress

import pytest
from msgspec import structs

from moves.rig import Rig, after_the_rows, server
from rest.caller import Caller
from storage.batches import Batches
from stretto import NotFound, Schedule, Worker
from stretto_access.errors import BadSettings
from stretto_access.key_files import add_key
from stretto_model.limits import MIB
from stretto_model.run.commands import Evict
from stretto_model.run.keys import RunKey
from stretto_model.run.messages import RunMessage
from stretto_server.archiving import ArchiveSettings
from stretto_storage.placements import UNMOVED, Placement, State
from support.buckets import blobs_of, objects_of, s3_settings
from support.clusters import begin_generation
from support.copies import (
    CHILD,
    PARENT,
    add,
    back_up,
    check_agreement,
    everything_in,
)
from support.flows import fan_out, flow, join, noop, once, simple
from support.stage import history
from support.waiting import eventually, once_indexed, until_filed

DOC = "d" * MIB
WORK = flow(simple("work", {"doc": "${workflow.input.doc}"}), name="work")
QUICK = flow(noop("a"), name="quick")
WIDE = flow(fan_out("each", "item"), join("all"), name="wide")


async def test_what_happens_during_the_copy_is_moved_too(rig, monkeypatch):
    stage = await rig.stage("studio")
    client, later = stage.client, {}
    await client.register(flow(noop("a"), name="doomed"))
    doomed = await stage.start(QUICK, {"doc": DOC})
    await doomed.result()
    talking = await stage.start(flow(simple("talk"), name="talking"))
    held = await stage.take("talk")
    await until_filed(rig.servers["a"].backends)

    async def meanwhile():
        later["run"] = await client.start(WORK, {"doc": DOC}, idempotency_key="once")
        await client.delete_definition("doomed", 1)
        await doomed.delete()
        await client.create_schedule(Schedule("often", every=1), "quick")
        async with Caller(stage.http_address, "studio") as api:
            await api(f"POST /tasks/{held.task_id}/log", "a line")

    after_the_rows(monkeypatch, meanwhile)
    await rig.move("studio", "b")

    assert await stage.work("work") == {"doc": DOC}
    options = {"idempotency_key": "once", "idempotency_strategy": "RETURN_EXISTING"}
    assert (await client.start(WORK, **options)).id == later["run"].id
    for gone in (client.definition("doomed"), doomed.info()):
        with pytest.raises(NotFound):
            await gone
    assert [line.text for line in await client.task_logs(held.task_id)] == ['"a line"']
    await stage.report(held)
    await talking.result()
    ticks = len(await client.schedule_history("often"))

    async def has_ticked():
        return len(await client.schedule_history("often")) > ticks

    await eventually(has_ticked)


async def test_lines_for_tasks_that_no_worker_holds_are_moved(rig, monkeypatch):
    async def both_ids():
        found = [task.task_id async for task in run.tasks()]
        return len(found) == 2 and found

    async def add_lines():
        async with Caller(stage.http_address, "studio") as api:
            for task_id in ids:
                await api(f"POST /tasks/{task_id}/log", "a line")

    stage = await rig.stage("studio")
    run = await stage.start(flow(simple("ended"), simple("go", type="WAIT")))
    await stage.work("ended")
    ids = await eventually(both_ids)
    await until_filed(rig.servers["a"].backends)

    after_the_rows(monkeypatch, add_lines)
    await rig.move("studio", "b")
    assert [len(await stage.client.task_logs(each)) for each in ids] == [1, 1]


async def test_a_namespace_comes_back_over_its_old_copy(rig, tmp_path):
    stage = await rig.stage("studio")
    failed = await stage.start(flow(once(simple("try")), name="failing"))
    await stage.work("try", status="FAILED")
    doomed, queued = await stage.start(QUICK), await stage.start(WORK)
    await doomed.result()
    await rig.move("studio", "b")

    await failed.retry()
    await stage.work("work")
    await doomed.delete()
    await stage.client.delete_definition("quick", 1)
    await queued.result()

    async def is_erased():
        [head] = await rig.servers["b"].backends.runs.read_heads([RunKey("studio", doomed.id)])
        return head.opened_at is None

    await eventually(is_erased)
    await rig.move("studio", "a")

    await stage.work("try")
    await failed.result()
    assert not await stage.poll("work", seconds=0)
    assert "quick" not in dict(await stage.client.definitions())
    await until_filed(rig.servers["a"].backends)
    entities = await everything_in(tmp_path / "a", "studio")
    assert [each[1:4] for key, each in entities.items() if key.id == doomed.id] == [(None, [], {})]


async def test_the_old_copy_stays_out_of_backups_until_it_is_erased(rig, tmp_path):
    stage, old = await rig.stage("studio"), tmp_path / "a"
    await (await rig.stage("other")).client.register(QUICK)
    run = await stage.start(WORK, {"doc": DOC})
    await rig.move("studio", "b")
    [(_, record, attempts, _, _)] = (await everything_in(old, "studio")).values()
    assert record and attempts
    assert (await back_up(old, tmp_path / "backup")).contents.namespaces == {"other"}

    await rig.erase("studio", "a")
    await until_filed(rig.servers["a"].backends)
    [(_, record, attempts, notes, _)] = (await everything_in(old, "studio")).values()
    assert (record, attempts, notes, list(old.glob("objects/blobs/*/*/*"))) == (None, [], {}, [])

    await rig.move("studio", "a")
    assert await stage.work("work") == {"doc": DOC}
    await run.result()


async def test_a_cluster_that_has_its_own_namespace_of_that_name_is_refused(rig):
    await (await rig.stage("studio")).client.register(WORK)
    await (await rig.stage("studio", rig.servers["b"])).client.register(QUICK)
    with pytest.raises(BadSettings, match="of its own"):
        await rig.move("studio", "b")
    assert await rig.serving("studio") == ["a", "b"]


async def test_a_refusal_leaves_alone_a_move_of_another_namespace_of_that_name(rig):
    placements, theirs = (
        rig.servers["b"].backends.placements,
        Placement(State.COPIED, "m", "l", "c"),
    )
    await placements.swap("studio", UNMOVED, theirs)
    with pytest.raises(BadSettings, match="of its own"):
        await rig.move("studio", "b")
    assert await placements.read("studio") == theirs


async def test_secrets_need_their_key_before_anything_is_written(tmp_path):
    keys = [tmp_path / "a.key", tmp_path / "b.key"]
    key_id, _ = map(add_key, keys)
    async with (
        server(tmp_path / "a", keys=keys[0]) as a,
        server(tmp_path / "b", keys=keys[1]) as b,
        Rig(tmp_path, ["studio"], a=a, b=b) as rig,
    ):
        stage = await rig.stage("studio")
        await stage.client.set_secret("KEY", "open sesame")
        await stage.start(flow(simple("use", {"key": "${workflow.secrets.KEY}"})))
        with pytest.raises(BadSettings, match=key_id):
            await rig.move("studio", "b")
        assert await b.backends.catalog.namespaces() == set()

        keys[1].write_text(keys[1].read_text() + keys[0].read_text())
        await rig.move("studio", "b")
        assert await stage.work("use") == {"key": "open sesame"}


async def test_search_and_the_archive_work_in_the_new_cluster(tmp_path):
    async def views(run):
        async with Caller(stage.http_address, "studio") as api:
            return await api(f"GET /workflow/{run.id}")

    async def found():
        return {hit.workflow_id for hit in (await stage.client.search()).hits}

    async with (
        server(tmp_path / "a", evicts=True) as a,
        server(tmp_path / "b", indexed=True, archive=ArchiveSettings(0.1, 0)) as b,
        Rig(tmp_path, ["studio"], a=a, b=b) as rig,
    ):
        stage = await rig.stage("studio")
        archived, hot = await stage.start(QUICK, {"n": 1}), await stage.start(QUICK, {"n": 2})
        await asyncio.gather(archived.result(), hot.result())
        await (batches := Batches(None, a.backends, "studio")).write(archived)
        await batches.until_moved(archived)
        before = [await views(archived), await views(hot)]

        await rig.move("studio", "b")
        await once_indexed(lambda: _equals(found(), {archived.id, hot.id}))
        await Batches(None, b.backends, "studio").until_moved(hot, 120)
        assert [await views(archived), await views(hot)] == before


async def test_runs_that_leave_for_the_archive_on_the_way_read_as_they_did(rig, monkeypatch):
    async def views():
        async with Caller(stage.http_address, "studio") as api:
            return [await api(f"GET /workflow/{run.id}") for run in (early, late)]

    async def evict(name, run):
        backends = rig.servers[name].backends
        [copy] = await Batches(None, backends, "studio").copy(run)
        command = Evict(copy.batch, copy.reopen_count)
        assert (await backends.requests.ask(RunMessage(copy.run, "", command=command))).took_effect

    stage = await rig.stage("studio")
    early, late = await stage.start(QUICK, {"n": 1}), await stage.start(QUICK, {"n": 2})
    await asyncio.gather(early.result(), late.result())
    await until_filed(rig.servers["a"].backends)
    before = await views()
    # So the archive of `a` has it in another batch than its record will name.
    await Batches(None, rig.servers["a"].backends, "studio").copy(late)

    after_the_rows(monkeypatch, lambda: evict("a", early))
    await rig.move("studio", "b")
    assert await views() == before
    await evict("b", late)
    await rig.move("studio", "a")
    assert await views() == before


async def _equals(reading, expected):
    return await reading == expected


async def test_a_busy_namespace_passes_through_every_kind_of_store(
    tmp_path, new_database, cluster_config, s3_server, namespace, monkeypatch
):
    async def finish_some():
        for delivery in await stage.poll("item", 20):
            await stage.report(delivery, {"n": 1})
        large.append(await stage.start(WORK, {"doc": DOC}))

    config, large = structs.replace(cluster_config, s3=s3_settings(s3_server)), []
    await begin_generation(cluster_config.cassandra)
    async with (
        server(tmp_path / "a") as a,
        server(new_database()) as b,
        server(config) as c,
        Rig(tmp_path, [namespace], a=a, b=b, c=c) as rig,
    ):
        stage, started = await rig.stage(namespace), []
        for definition in (CHILD, PARENT):
            await stage.client.register(definition)
        wide = await stage.start(WIDE, {"items": [{}] * 60})
        async with Worker(stage.client, [add]):
            load = asyncio.create_task(_slowly(stage.client, started))
            for target in "bca":
                after_the_rows(monkeypatch, finish_some)
                await rig.move(namespace, target)
            load.cancel()
            with suppress(asyncio.CancelledError):
                await load
            for number, run_id in enumerate(started):
                assert (await stage.client.run(run_id).result())["n"] == number + 3

        async def is_done():
            for delivery in await stage.poll("item", 60, seconds=0):
                await stage.report(delivery, {"n": 1})
            return (await wide.info()).status == "COMPLETED"

        await eventually(is_done)
        assert all(len(attempts) == 1 for attempts in (await history(wide)).values())
        # Each has been in S3, or has begun there.
        assert [await stage.work("work") for _ in large] == [{"doc": DOC}] * 3

        assert blobs_of(objects := objects_of(config, tmp_path), large[0])
        await rig.erase(namespace, "c")
        assert not list(objects.under("blobs"))
        before = await c.backends.placements.read(namespace)
        with pytest.raises(BadSettings, match="was erased"):
            await rig.move(namespace, "c")
        assert await c.backends.placements.read(namespace) == before
        assert await rig.serving(namespace) == ["a"]
    check_agreement(await everything_in(tmp_path / "a", namespace))


async def _slowly(client, started):
    while True:
        started.append((await client.start("parent", {"n": len(started)})).id)
        await asyncio.sleep(0.2)
