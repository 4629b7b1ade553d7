"""Indexes that 0.1.0 made keep their entries, and gain the causes of failures."""

import sqlite3
import tarfile
from contextlib import closing

from msgspec import structs

from contracts.test_search_index import Shelf, failed
from formats import manifest
from stretto_control_plane.runs.search import Search
from stretto_model.search.hits import ADDED_IN_FORMAT_2, WorkflowHit
from stretto_server.embedded import embedded_backends
from stretto_storage.opensearch import open_opensearch
from stretto_storage.opensearch.connection import connect
from stretto_storage.sqlite import open_search_index
from support.data_plane import data_plane, opensearch_settings
from support.services import unique
from support.waiting import once_indexed


async def causes(index, namespace, query=""):
    found = await Search(index).group(WorkflowHit, namespace, query, "cause", size=100)
    return {each.key[0]: each.count for each in found.largest}


async def test_a_folders_index_answers_at_once_and_is_filled_anew(tmp_path):
    with tarfile.open(manifest.STORED / "1" / manifest.DATA_FOLDER) as archive:
        archive.extractall(tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / "search.db")) as file:
        [count] = file.execute(
            "SELECT count(*) FROM workflows WHERE namespace = 'default' AND status = 'FAILED'"
        ).fetchone()
    with open_search_index(tmp_path) as index:
        assert await causes(index, "default", "status = FAILED") == {"": count}
        found = await Search(index).find(WorkflowHit, "default", "status = FAILED")
        assert len(found.hits) == count

    async with embedded_backends(tmp_path, 1, indexed=True) as backends:

        async def all_have_causes():
            return "" not in await causes(backends.search, "default", "status = FAILED")

        await once_indexed(all_have_causes)


@data_plane
async def test_opensearch_gains_the_fields_and_takes_their_absence_for_empty(
    opensearch_server, namespace
):
    settings = opensearch_settings(opensearch_server, unique("older"))
    name = f"{settings.prefix}-workflows"
    async with open_opensearch(settings) as index, connect(settings) as connection:
        shelf, layout = Shelf(index, namespace), index._layout(WorkflowHit)
        old = structs.asdict(shelf.entry("a", **failed("It broke.")).hit) | {"namespace": namespace}
        for each in ADDED_IN_FORMAT_2:
            del layout["mappings"]["properties"][each], old[each]
        layout["mappings"]["_meta"]["stretto_format"] = 1
        await connection.ask("PUT", f"/{name}-1", layout)
        await connection.ask("PUT", f"/{name}/_doc/old?refresh=true", old)

        await shelf.put(shelf.entry("b"), shelf.entry("c", **failed("It broke.")))

        assert await causes(index, namespace) == {"": 2, "It broke.": 1}
        assert await shelf.labels("failureCause = ''") == "ab"
        assert await shelf.labels("failureCause IS NOT NULL") == "c"
