"""Opens every store that a version has left in stored/, and finishes its runs."""

import pytest
from msgspec import structs

from formats import dumps, manifest
from formats.finishing import manifest_of, read_and_finish
from rest.caller import Caller
from stretto import WrongState
from stretto_server.cluster import cluster_backends
from stretto_server.migrating import migrate_cluster
from support.processes import Process, free_port
from support.services import unique
from support.stage import Stage, staged
from support.waiting import once_indexed


def every(store):
    files = sorted(manifest.STORED.glob(f"*/{store}"))
    return pytest.mark.parametrize("fixture", files, ids=lambda file: file.parent.name)


@every(manifest.DATA_FOLDER)
async def test_a_stored_data_folder_is_opened_finished_searched_and_archived(fixture, tmp_path):
    dumps.unpack_folder(fixture, tmp_path / "data")
    await finish_search_and_archive(manifest_of(fixture), tmp_path, tmp_path / "data")


@every(manifest.DATABASE)
async def test_a_stored_database_is_opened_finished_searched_and_archived(
    fixture, new_database, tmp_path
):
    dumps.restore_database(fixture, url := new_database().url)
    await finish_search_and_archive(manifest_of(fixture), tmp_path, url)


async def finish_search_and_archive(stored, folder, store):
    grpc_port, http_port = free_port(), free_port()
    with Process(
        folder / "server.log",
        *("server", "--store", store, "--grpc-port", grpc_port, "--http-port", http_port),
        *("--worker-grace", 1, "--archive-every", 2),
        *("--secret-key-file", manifest.secret_settings(folder).key_file),
        ready="Stretto is ready",
    ) as server:
        async with (
            Stage(f"127.0.0.1:{grpc_port}", "default") as stage,
            Caller(f"127.0.0.1:{http_port}", "default") as api,
        ):
            await read_and_finish(stage, stored)

            async def are_found():
                hits = {hit.workflow_id: hit.status for hit in (await stage.client.search()).hits}
                assert {left.id: left.ends for left in stored.runs.values()}.items() <= hits.items()
                return (await stage.client.search("input.title = 'Amélie'")).total == 1

            await once_indexed(are_found)

            # One run was archived then, and one joins it in the same tables now.
            await api(f"DELETE /workflow/{stored.runs['in_a_fork'].id}/remove")
            for left in (stored.runs["archived"], stored.runs["in_a_fork"]):
                run = stage.client.run(left.id)
                await once_indexed(lambda run=run: is_archived(run))
                assert left.ended_tasks.items() <= (await manifest.ended_tasks(run)).items()
    assert "Traceback" not in server.output()


async def is_archived(run):
    with pytest.raises(WrongState) as refusal:
        await run.retry()
    return "is archived" in str(refusal.value)


@every(manifest.KEYSPACE)
async def test_a_stored_keyspace_is_migrated_opened_and_finished(fixture, cluster_config, tmp_path):
    settings = structs.replace(cluster_config.cassandra, keyspace=unique("stored"))
    await dumps.restore_keyspace(fixture, settings)
    secrets = manifest.secret_settings(tmp_path)
    config = structs.replace(cluster_config, cassandra=settings, secrets=secrets)
    await migrate_cluster(config)
    async with cluster_backends(config) as backends, staged(config, backends, "default") as stage:
        await read_and_finish(stage, manifest_of(fixture))
