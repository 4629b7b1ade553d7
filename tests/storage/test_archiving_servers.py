"""The archive as servers keep it: from the change log, by the indexer."""

import asyncio
import re
import sqlite3
import sys
from contextlib import closing

import psutil
from msgspec import structs

from rest.caller import Caller
from storage.batches import Batches, open_table
from stretto import Client
from stretto_control_plane.runs.search import Search
from stretto_indexer.archive import FILLED
from stretto_model.limits import MIB
from stretto_model.run.changes import everything_of
from stretto_model.run.keys import RunKey
from stretto_model.search.hits import TaskHit, WorkflowHit
from stretto_server.archiving import ArchiveSettings
from stretto_server.cluster_indexer import search_consumer, serve_indexer
from stretto_storage.sqlite import open_search_index
from support.buckets import blobs_of, s3_settings
from support.clusters import fresh_backends
from support.commands import ROOT, printed_json, stretto
from support.data_plane import data_plane
from support.flows import flow, noop, simple
from support.processes import dev_server, free_port
from support.stage import staged
from support.waiting import eventually, once_indexed


def hot_runs(folder):
    with closing(sqlite3.connect(folder / "data/stretto.db")) as store:
        return {
            run for (run,) in store.execute("SELECT run FROM pending UNION SELECT run FROM notes")
        }


def has_pyarrow(process):
    return any("pyarrow" in each.path for each in process.memory_maps())


async def test_stretto_dev_archives_on_request_and_loads_pyarrow_only_to_open_a_run(tmp_path):
    port = free_port()
    # These end before there is an archive.
    with dev_server(tmp_path, "--archive-every", 0) as server:
        async with Client(server.address) as client:
            await client.register(flow(noop("a"), name="quick"))
            await client.register(flow(simple("a", {"n": "${workflow.input.n}"}), name="slow"))
            kept = await client.start("quick")
            await kept.result()
    with dev_server(tmp_path, "--archive-every", 0.2, "--http-port", port) as server:
        async with Caller(f"127.0.0.1:{port}", "default") as api:
            moved = await api("POST /workflow/slow", {"n": 7})
            await api(f"DELETE /workflow/{moved}/remove", code=409)
            await eventually(lambda: moved in hot_runs(tmp_path))
            await api(f"DELETE /workflow/{moved}/terminate-remove")
            await once_indexed(lambda: hot_runs(tmp_path) == {kept.id})
            process = psutil.Process(server.popen.pid)
            assert not any(map(has_pyarrow, [process, *process.children()]))
            [task] = (await api(f"GET /workflow/{moved}"))["tasks"]
            assert (task["status"], task["inputData"]) == ("CANCELED", {"n": 7})
            assert has_pyarrow(process)
            objects = f"file://{tmp_path}/data/objects"
            await once_indexed(lambda: open_table(objects, "tasks").scan().count() == 2)

    for file in (tmp_path / "data").glob("search.db*"):
        file.unlink()
    assert printed_json("reindex", "--data", tmp_path / "data", "--json")["workflows"] == 2
    with open_search_index(tmp_path / "data") as index:
        for kind in (WorkflowHit, TaskHit):
            found = await Search(index).find(kind, "default", "input.n = 7")
            assert found.total == 1

    (tmp_path / ".stretto").symlink_to("data")
    [example] = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/reference/storage.md").read_text(), re.S
    )
    example = example.replace("= 'FAILED'", "<> 'FAILED'")
    printed = stretto("-c", example, program=sys.executable, cwd=tmp_path).stdout
    assert printed.count("'ref': 'a'") == 2


@data_plane
async def test_a_cluster_archives_retains_reindexes_and_deletes(
    indexed_config, s3_server, namespace
):
    settings = ArchiveSettings(batch_seconds=0.2, retention_days=0)
    config = structs.replace(indexed_config, s3=s3_settings(s3_server), archive=settings)
    async with fresh_backends(config) as backends, staged(config, backends, namespace) as stage:
        batches, objects = Batches(config, backends, namespace), backends.archive.objects
        # Or it would first archive the runs of all tests that share the keyspace.
        await asyncio.to_thread(objects.put, FILLED, b"")

        async def is_found(times):
            found = await Search(backends.search).find(WorkflowHit, namespace, "input.n = 7")
            return found.total == times

        async with serve_indexer(config, backends):
            run = await stage.start(flow(noop("a")), {"n": 7, "doc": "x" * MIB})
            await batches.until_moved(run, seconds=90)
            assert len((await run.info(payloads=True)).input["doc"]) == MIB
            assert [each["status"] for each in batches.rows("tasks")] == ["COMPLETED"]
            await search_consumer(backends).apply([everything_of(RunKey(namespace, run.id))])
            await eventually(lambda: is_found(1), 60)
            await run.delete()
            await eventually(lambda: is_found(0), 60)
            await eventually(lambda: not (blobs_of(objects, run) or batches.data_files()), 60)
            assert batches.rows("workflows") == []


def test_retention_without_an_archive_is_refused(tmp_path):
    said = stretto("dev", "--data", tmp_path, "--no-index", "--retention-days", 1, code=2).stderr
    assert "switch off the archive" in said


def test_a_data_folder_whose_objects_are_newer_is_refused_at_the_start(tmp_path):
    (tmp_path / "objects").mkdir()
    (tmp_path / "objects/format").write_text("2\n")
    for command in (["dev"], ["dev", "--no-index"], ["reindex"]):
        assert "has format 2" in stretto(*command, "--data", tmp_path, code=2).stderr
