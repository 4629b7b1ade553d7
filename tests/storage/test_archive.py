"""Ended runs on their way to Iceberg, out of the hot store, and back to their readers.

These tests write each batch themselves. test_archiving_servers.py has the indexers do it.
"""

import asyncio
import json
import threading
import time
import tracemalloc
from dataclasses import replace

import pyarrow
import pytest

from storage.batches import Batches
from stretto import InvalidArgument, NotFound, Worker, WrongState, task
from stretto_control_plane.runs.retention import Retention
from stretto_evaluator.decider.lifecycle import creation_and_deletion
from stretto_indexer.archive import ArchiveConsumer
from stretto_model.clock import now_ms
from stretto_model.limits import MIB
from stretto_model.run.keys import RunKey, new_id
from stretto_server.embedded import embedded_backends
from stretto_server.engine import alongside
from support.buckets import blobs_of
from support.entities import entity, numbers_in
from support.flows import (
    fan_out,
    flow,
    join,
    loop,
    noop,
    once,
    set_variables,
    simple,
    sub,
    with_rules,
)
from support.outcomes import child_of, failure
from support.waiting import eventually

embedded = pytest.mark.parametrize("config", ["embedded"], indirect=True)
# A pool must outlive every buffer that came from it.
POOLS = []


@task
async def echo(n: int = 0):
    return {"n": n}


@pytest.fixture
def backends(backends):
    """Retention takes a run as soon as it is archived."""
    return replace(backends, archive=replace(backends.archive, is_written=True, retention_ms=0))


@pytest.fixture
def batches(config, backends, namespace):
    return Batches(config, backends, namespace)


async def ended(stage, definition=None, input=None, **options):
    run = await stage.start(definition or flow(noop("a"), noop("b")), input, **options)
    await run.result()
    return run


async def test_an_archived_run_reads_as_it_did_until_it_is_deleted(stage, api, batches, objects):
    definition = flow(
        with_rules(simple("first", {"doc": "${workflow.input.doc}"})),
        set_variables("set", v="é"),
        loop("twice", 2, simple("echo", {"n": "${twice.output.iteration}"})),
        fan_out("each", "echo"),
        join("all"),
        maskedFields=["key"],
    )
    input = {"doc": "d" * MIB, "key": "secret", "items": [{"n": 1}, {"n": 2}]}
    run, other = await stage.start(definition, input), await ended(stage)
    await stage.work("first", status="FAILED")
    first = (await api(f"GET /workflow/{run.id}"))["tasks"][0]["taskId"]
    await api(f"POST /tasks/{first}/log", "a line")
    await stage.work("first", {"key": "secret"})
    async with Worker(stage.client, [echo]):
        await run.result()

    async def views():
        paths = (f"workflow/{run.id}", f"tasks/{first}", f"tasks/{first}/log")
        tasks = [each async for each in run.tasks(payloads=True)]
        seen = [await api(f"GET /{path}") for path in paths]
        return [*seen, tasks, await run.result(), (await run.remaining()).items]

    before = await views()
    await batches.write(run, other)
    await batches.until_moved(run)
    assert (await views() == before) is True
    with pytest.raises(WrongState, match="is archived"):
        await run.restart()

    [row] = batches.rows("workflows", run)
    shown = json.loads(row["input"])
    assert (row["status"], row["day"], shown["key"]) == ("COMPLETED", row["ended_at"].date(), "***")
    [blob] = blobs_of(objects, run)
    assert shown["doc"] == {"$blob": blob.rpartition("/")[2], "bytes": MIB + 2}
    tasks = sorted(batches.rows("tasks", run), key=lambda each: each["seq"])
    assert [each["task_id"] for each in tasks] == [each.task_id for each in before[3]]
    assert "a line" in json.loads(tasks[0]["logs"])[0]["text"]

    await run.delete()
    await batches.write(run)
    with pytest.raises(NotFound):
        await run.info()
    await eventually(lambda: not blobs_of(objects, run))
    assert batches.ids_in_files() == {other.id}
    await batches.until_moved(other)
    assert len([each async for each in other.tasks()]) == 2


@embedded
async def test_a_reopened_run_stays_and_its_new_end_replaces_the_old(stage, batches, backends):
    run = await stage.start(flow(once(simple("a"))))
    await stage.work("a", status="FAILED")
    await failure(run)
    [copy] = await batches.copy(run)
    await run.retry()
    # The word that it is archived comes late.
    await batches.work_queues.leaving.put(0, [copy])
    await eventually(batches.is_idle)
    await stage.work("a", {"ok": True})
    await run.result()
    assert not await batches.has_moved(run)
    await batches.write(run)
    assert [each["status"] for each in batches.rows("workflows", run)] == ["COMPLETED"]
    assert sorted(each["status"] for each in batches.rows("tasks", run)) == ["COMPLETED", "FAILED"]


@embedded
async def test_a_child_stays_for_as_long_as_its_parent(stage, batches):
    parent = await stage.start(flow(sub("s", flow(noop("a"), name="below")), simple("last")))
    delivery = await stage.take("last")
    child = await child_of(stage, parent, "s")
    await batches.write(parent, child)
    await eventually(batches.work_queues.leaving.items)
    assert not (await batches.has_moved(child) or batches.rows("workflows", parent))
    await stage.report(delivery)
    await parent.result()
    await batches.write(parent)
    await batches.until_moved(parent)
    await batches.until_moved(child)


@embedded
async def test_a_chains_early_runs_leave_while_it_goes_on_and_its_ids_stay_known(stage, batches):
    parent = await stage.start(flow(sub("s", entity(), {"seen": ""})))
    early = [first := await child_of(stage, parent, "s")]
    for number in range(40):
        await first.signal({"n": number}, signal_id=str(number))

    async def has_taken_all():
        return (await first.info(newest=True, payloads=True)).input["seen"].startswith("39 ")

    await eventually(has_taken_all)
    while len(early) < 40:
        early.append(stage.client.run((await early[-1].info()).successor_workflow_id))
    await batches.write(*early)
    for run in early:
        await batches.until_moved(run)
    for number in range(41):
        await first.signal({"n": number}, signal_id=str(number))
    await first.signal({"stop": True})
    assert numbers_in(await parent.result()) == list(range(41))


async def test_a_backlog_of_signals_stays_when_the_run_that_accepted_it_leaves(stage, batches):
    first = await stage.start(entity(simple("gate")), {"seen": ""})
    for number in range(3):
        await first.signal({"n": number, "stop": number == 2, "text": "x" * 999}, ref="event")
    await stage.work("gate")
    held = await stage.take("gate")
    await batches.write(first)
    await batches.until_moved(first)
    await stage.report(held)
    await stage.work("gate")
    assert numbers_in(await first.result()) == [0, 1]


@embedded
async def test_an_idempotency_key_still_finds_an_archived_run_and_its_output(stage, batches):
    definition = flow(noop("a"), name="keyed", outputParameters={"v": "${workflow.input.v}"})
    run = await ended(stage, definition, {"v": "x" * MIB}, idempotency_key="k")
    await batches.write(run)
    await batches.until_moved(run)
    assert (await stage.client.start("keyed", idempotency_key="k")).id == run.id
    asking = sub("s", "keyed", idempotencyKey="k", idempotencyStrategy="RETURN_EXISTING")
    assert len((await (await stage.start(flow(asking))).result())["v"]) == MIB


async def test_a_writer_that_is_overtaken_leaves_other_programs_the_newest_table(
    stage, batches, objects
):
    first, slow, quick = [await ended(stage) for _ in range(3)]
    await batches.write(first)
    has_committed, is_overtaken = threading.Event(), threading.Event()

    class Slow:
        def __getattr__(self, name):
            return getattr(objects, name)

        def put(self, path, data):
            if path.endswith("version-hint.text"):
                has_committed.set()
                is_overtaken.wait(60)
            objects.put(path, data)

    writing = asyncio.create_task(batches.write(slow, objects=Slow()))
    await eventually(has_committed.is_set)
    await batches.write(quick)
    is_overtaken.set()
    await writing
    assert len(batches.rows("workflows", quick)) == 1


async def test_writers_that_race_double_nothing(stage, batches):
    runs = [await ended(stage) for _ in range(3)]
    await asyncio.gather(batches.write(*runs[:2]), batches.write(*runs[1:]))
    assert [len(batches.rows("workflows", run)) for run in runs] == [1, 1, 1]
    assert [len(batches.rows("tasks", run)) for run in runs] == [2, 2, 2]


async def test_a_batch_cut_short_at_any_write_loses_and_doubles_nothing(
    request, config, stage, batches
):
    """It is cut just after each write of an object in turn, and then written again."""
    runs = []
    stride = 7 if config and not request.config.getoption("--full-size") else 1
    for writes in range(1, 100, stride):
        runs.append(run := await ended(stage))
        if await batches.write_cut_short(run, writes):
            break
        await batches.write(run)
    assert 15 < len(runs) * stride < 99
    for table, each in (("workflows", 1), ("tasks", 2)):
        ids = sorted(row["workflow_id"] for row in batches.rows(table))
        assert ids == sorted([run.id for run in runs] * each)
    await batches.writer.tidy(now_ms() + 60_000)
    assert batches.files_outside_tables() == set()
    for run in runs:
        await batches.until_moved(run)
        assert (await run.info(payloads=True)).input == {}
        assert [each.ref async for each in run.tasks()] == ["a", "b"]


@embedded
async def test_blobs_of_a_refused_start_are_swept_and_an_archived_runs_stay(
    stage, batches, backends, objects
):
    run = await ended(stage, input={"v": "x" * MIB})
    await batches.write(run)
    await batches.until_moved(run)
    schema = {"name": "s", "type": "JSON", "data": {"required": ["id"]}}
    with pytest.raises(InvalidArgument, match="schema"):
        await stage.start(flow(noop("a"), inputSchema=schema, enforceSchema=True), {"v": "y" * MIB})
    assert len(list(objects.under("blobs"))) == 2
    await Retention(backends, sender=None).sweep_blobs(idle_ms=-60_000)
    assert [each.path for each in objects.under("blobs")] == [*blobs_of(objects, run)] != []


@embedded
async def test_a_store_never_sweeps_the_blobs_of_another(
    stage, backends, objects, tmp_path, caplog
):
    run = await ended(stage, input={"v": "x" * MIB})
    await Retention(backends, sender=None).sweep_blobs()
    async with embedded_backends(tmp_path / "other", 1) as other:
        mistaken = replace(other, blobs=backends.blobs, archive=backends.archive)
        for _ in range(2):
            await Retention(mistaken, sender=None).sweep_blobs(idle_ms=-60_000)
    assert blobs_of(objects, run) and "another store may own them" in caplog.text
    assert len(list(objects.under("stores"))) == 2


@embedded
async def test_the_archive_catches_up_with_what_a_lost_log_would_have_told(stage, batches):
    moved, deleted, unheard = [await ended(stage) for _ in range(3)]
    await batches.write(moved, deleted)
    await batches.until_moved(moved)
    await deleted.delete()
    await batches.copy_as(unheard, id=(strange := new_id(1)))
    await stage.start(flow(simple("open")))

    assert await batches.mend() == (1, 1)
    assert batches.ids_in_files() == {moved.id, unheard.id, strange}
    assert await batches.mend() == (0, 0)
    await batches.until_moved(unheard)


@embedded
async def test_a_restored_run_never_leaves_for_the_copy_of_an_end_that_it_lost(stage, batches):
    run = await ended(stage)
    ended_at = (await run.info()).ended_at_ms
    await batches.work_queues.leaving.put(
        0, await batches.copy_as(run, ended_at=ended_at - 86_400_000)
    )
    await eventually(batches.is_idle)
    assert not await batches.has_moved(run)

    assert await batches.mend() == (1, 1)
    await batches.until_moved(run)
    assert [each.ref async for each in run.tasks()] == ["a", "b"]
    assert len(batches.rows("tasks", run)) == 2


@embedded
@pytest.mark.parametrize("gone", ["notes/data", "tasks", "workflows/metadata"])
async def test_a_run_stays_while_files_of_its_copy_are_gone(stage, batches, objects, gone, caplog):
    run = await ended(stage)
    copies = await batches.copy(run)
    backup = {each.path: objects.get(each.path) for each in objects.under(f"archive/{gone}")}
    objects.delete(list(backup))

    await batches.work_queues.archived.put(0, copies)
    await eventually(lambda: f"such as {run.id}" in caplog.text)
    assert not await batches.has_moved(run)
    assert [each.ref async for each in run.tasks()] == ["a", "b"]

    for path, data in backup.items():
        objects.put(path, data)
    await batches.work_queues.archived.put(0, copies)
    await batches.until_moved(run)
    assert [each.ref async for each in run.tasks()] == ["a", "b"]


@embedded
async def test_an_archive_that_was_lost_whole_is_written_anew(stage, batches, objects, caplog):
    run = await ended(stage)
    copies = await batches.copy(run)
    objects.delete([each.path for each in objects.under("archive")])
    await batches.work_queues.archived.put(0, copies)
    await eventually(lambda: f"such as {run.id}" in caplog.text)

    assert await batches.mend() == (1, 0)
    await batches.until_moved(run)
    assert [each.ref async for each in run.tasks()] == ["a", "b"]


@embedded
async def test_a_run_that_ended_before_its_first_task_leaves_too(stage, batches):
    schema = {"type": "JSON", "data": {"required": ["n"]}}
    parent = await stage.start(flow(once(sub("s", flow(noop("a"), inputSchema=schema)))))
    await failure(parent)
    child = await child_of(stage, parent, "s")
    assert [each async for each in child.tasks()] == []
    await parent.delete()

    await batches.write(child)
    await batches.until_moved(child)


@embedded
async def test_a_run_that_is_due_another_try_gets_it_with_the_next_batch(backends, batches):
    taken, key = asyncio.Queue(), RunKey("default", new_id(1))
    for hours in (-1, 1):
        await batches.work_queues.changed.put(now_ms() + hours * 3_600_000, [key])
    [(_, due), _] = await batches.work_queues.changed.items()

    async def write(items):
        await batches.work_queues.changed.remove(items)
        taken.put_nowait(items)

    consumer = ArchiveConsumer(backends.archive.objects, backends.runs, "me", 3000, write)
    async with alongside(consumer.run()), asyncio.timeout(30):
        assert await taken.get() == [due]


@embedded
async def test_a_run_that_cannot_be_evaluated_is_masked_all_the_same(stage, batches, monkeypatch):
    def with_a_bug(*_):
        raise RuntimeError("a bug")

    # No input is known to break the decider, so the test gives it a bug.
    monkeypatch.setattr(creation_and_deletion, "open_up", with_a_bug)
    run = await stage.start(flow(noop("a"), maskedFields=["key"]), {"key": "secret"})
    assert "could not be evaluated: RuntimeError('a bug')" in (await failure(run)).reason
    await batches.copy(run)
    assert (await run.info(payloads=True)).input == {"key": "***"}
    assert [each["input"] for each in batches.rows("workflows")] == ['{"key":"***"}']


@pytest.mark.timeout(600)
async def test_a_long_run_is_archived_in_bounded_memory_and_opened_again(
    request, stage, api, batches
):
    size = 30_000 if request.config.getoption("--full-size") else 300
    items = [{"n": n, "pad": f"{n:04}" * 50} for n in range(size)]

    @task("echo")
    async def padded(n: int, pad: str):
        return {"n": n, "pad": pad * (5 if size > 300 else 40)}

    async with Worker(stage.client, [padded], concurrency=200):
        definition = flow(fan_out("each", "echo"), join("all"), noop("end"))
        run = await ended(stage, definition, {"items": items})
    # Arrow's own high-water mark would count what earlier tests have read.
    usual = pyarrow.default_memory_pool()
    POOLS.append(pool := pyarrow.proxy_memory_pool(usual))
    pyarrow.set_memory_pool(pool)
    tracemalloc.start()
    try:
        began = time.monotonic()
        await batches.write(run)
        peak = tracemalloc.get_traced_memory()[1] + pool.max_memory()
    finally:
        tracemalloc.stop()
        pyarrow.set_memory_pool(usual)
    written = time.monotonic()
    print(f"{peak / MIB:.0f} MiB at most; written in {written - began:.1f} s")
    assert peak < 64 * MIB
    await batches.until_moved(run, seconds=150)
    moved = time.monotonic()
    tasks = [each async for each in run.tasks()]
    print(f"moved in {moved - written:.1f} s, listed in {time.monotonic() - moved:.1f} s")
    assert len(tasks) == size + 3
    gathered = next(each for each in tasks if each.ref == "all")
    outputs = (await api(f"GET /tasks/{gathered.task_id}"))["outputData"]
    assert sorted(each["n"] for each in outputs.values()) == list(range(size))
    assert sorted(row["seq"] for row in batches.rows("tasks", run)) == list(range(1, size + 4))
    assert len(list(batches.table("tasks").scan().plan_files())) > 1
