"""What is PostgreSQL's own: the tenure, formats, and a cluster on it."""

import asyncio

import pytest
from msgspec import structs

from local_services import free_port
from stretto_control_plane.runs.search import Search
from stretto_model.errors import StoreRefused, Unavailable
from stretto_model.run.keys import RunKey, TaskAddress
from stretto_model.run.records import LogLine
from stretto_model.run.writes import Head, Writes
from stretto_model.search.hits import TaskHit, WorkflowHit
from stretto_server.archiving import ArchiveSettings
from stretto_server.cluster import cluster_backends
from stretto_server.cluster_indexer import serve_indexer
from stretto_server.config import IndexerSettings
from stretto_server.embedded import embedded_backends
from stretto_server.migrating import migrate_cluster
from stretto_storage.objects import S3Settings
from stretto_storage.ports import DefinitionKind
from stretto_storage.ports.log import Outbid, Replaced
from stretto_storage.postgres import schema
from stretto_storage.postgres.connect import open_postgres
from support.flows import flow, noop, simple
from support.outcomes import until_equal
from support.postgres import held_store, sql, with_tables
from support.stage import staged
from support.waiting import eventually, once_indexed, until_filed

KEYS = {"access_key_id": "a", "secret_access_key": "b"}
RUN = RunKey("default", "run")


def fall_silent(settings):
    """Does what a few seconds without a beat would."""
    sql(settings.url, "UPDATE stretto.tenure SET seen_at = now() - interval '1 minute'")


async def test_a_replaced_server_can_commit_nothing(new_database):
    async with held_store(settings := new_database()) as old, open_postgres(settings) as new:
        log, _ = await old.log.claim(0, 7)
        await log.append(b"kept")
        sql(settings.url, "UPDATE stretto.tenure SET seen_at = now() + interval '1 minute'")
        assert not await new.take_tenure()
        fall_silent(settings)
        await eventually(new.take_tenure)
        assert new.tenure.follows_a_crash

        for attempt in (log.confirm, lambda: log.append(b"late"), lambda: log.save_checkpoint(2)):
            with pytest.raises(Outbid):
                await attempt()
        with pytest.raises(Unavailable, match="taken over"):
            await old.log.claim(0, 8)
        with pytest.raises(Unavailable, match="taken over"):
            await old.catalog.put("default", DefinitionKind.TASKS, "a", 0, b"{}", overwrite=True)
        with pytest.raises(Replaced):
            await old.tenure.keep()
        await old.tenure.release()

        assert [each for each in (await new.log.claim(0, 1))[1] if each] == [b"kept"]
        await old.rows.put(0, log.position, {RUN: Writes(Head(1, b"late"))})
        assert await new.rows.read_heads([RUN]) == [None]
        assert await new.catalog.get("default", DefinitionKind.TASKS, "a", 0) is None


async def test_an_owner_stops_when_the_database_has_gone_back_in_time(new_database):
    async with held_store(settings := new_database()) as store:
        log, _ = await store.log.claim(0, 1)
        await log.append(b"lost")
        sql(settings.url, "DELETE FROM stretto.log WHERE entry = 'lost'")
        with pytest.raises(Outbid):
            await log.append(b"built on it")


async def test_lines_that_are_logged_at_once_are_all_kept(new_database):
    address, lines = TaskAddress(RUN, "n1a0g0"), [LogLine(n, "text") for n in range(20)]
    async with held_store(new_database()) as store:
        await asyncio.gather(*(store.rows.append_logs([(address, [each])]) for each in lines))
        assert sorted(await store.rows.read_logs(address), key=str) == sorted(lines, key=str)


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("UPDATE stretto.format SET version = 99", "Upgrade Stretto"),
        ("DROP TABLE stretto.format", "another program"),
    ],
)
async def test_tables_that_are_not_ours_are_refused(new_database, statement, said):
    sql((settings := with_tables(new_database())).url, statement)
    with pytest.raises(StoreRefused, match=said):
        with_tables(settings)


async def test_a_database_that_may_lose_commits_is_refused(new_database):
    settings = new_database()
    with pytest.raises(StoreRefused, match="synchronous_commit"):
        with_tables(structs.replace(settings, url=f"{settings.url}?synchronous_commit=off"))


async def test_a_newer_format_is_reached_only_once_the_older_server_has_gone(
    new_database, monkeypatch
):
    async with held_store(settings := new_database()) as older:
        sql(settings.url, "UPDATE stretto.tenure SET seen_at = now() + interval '1 minute'")
        monkeypatch.setattr(
            schema, "_MIGRATIONS", [*schema._MIGRATIONS, "CREATE TABLE stretto.x ()"]
        )
        monkeypatch.setattr(schema, "FORMAT_VERSION", schema.FORMAT_VERSION + 1)
        with pytest.raises(Unavailable, match="Stop the older servers"):
            with_tables(settings)
        await older.tenure.release()
    assert sql(with_tables(settings).url, "SELECT FROM stretto.x") == "SELECT 0"


async def test_a_cluster_searches_and_keeps_its_runs_through_a_change_of_shards(postgres_config):
    settings = structs.replace(postgres_config.postgres, search=True)
    config = structs.replace(
        postgres_config, postgres=settings, indexer=IndexerSettings(http_port=0)
    )
    large, nowhere = "x" * 600_000, f"http://127.0.0.1:{free_port()}"
    async with cluster_backends(config) as backends, staged(config, backends, "default") as stage:
        definition = flow(simple("work", {"large": "${workflow.input.large}"}))
        runs = [await stage.start(definition, {"large": large}) for _ in range(8)]
        with pytest.raises(StoreRefused, match="Stop every"):
            await migrate_cluster(config, shards=3)

    on_s3 = structs.replace(config, s3=S3Settings("bucket", endpoint=nowhere, **KEYS))
    with pytest.raises(StoreRefused, match=r"Remove \[s3\]"):
        async with cluster_backends(on_s3):
            pass

    async def migrated():
        fall_silent(settings)
        try:
            return await migrate_cluster(config, shards=3)
        except (StoreRefused, Unavailable):
            return None

    assert (await eventually(migrated)).shards == 3
    async with (
        cluster_backends(config) as backends,
        staged(config, backends, "default") as stage,
        serve_indexer(config, backends),
    ):
        assert backends.log.shards == 3
        for _ in runs:
            assert await stage.work("work", {"ok": "a\0b"}) == {"large": large}

        async def all_are_found():
            query = "status = COMPLETED AND output.ok IS NOT NULL"
            return (await Search(backends.search).find(WorkflowHit, "default", query)).total == 8

        await eventually(all_are_found)


async def test_an_ended_run_moves_to_the_archive_and_is_still_found(new_database):
    archive = ArchiveSettings(batch_seconds=0.2, retention_days=0)
    async with (
        embedded_backends(new_database(), 1, indexed=True, archive=archive) as backends,
        staged(None, backends, "default") as stage,
    ):
        run = await stage.start(flow(noop("a")), {"n": 7}, correlation_id="a\0b")
        await run.result()
        await until_filed(backends)

        async def has_left():
            return not await backends.rows.page_tasks(RunKey("default", run.id), 0, 1)

        await once_indexed(has_left)
        assert [task.ref async for task in run.tasks()] == ["a"]
        assert (await run.info(payloads=True)).input == {"n": 7}

        async def found_ids():
            found = await Search(backends.search).find(TaskHit, "default", "correlationId = a*b")
            return [hit.correlation_id for hit in found.hits]

        # The archive does not wait for the index.
        await until_equal(found_ids, ["a\0b"])
