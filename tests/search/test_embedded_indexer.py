"""The embedded server's child process, its log and its files."""

import sqlite3
from contextlib import asynccontextmanager, closing

import psutil
import pytest

from stretto_control_plane.runs.search import Search
from stretto_model.errors import NotSupported, StoreRefused
from stretto_model.search.hits import TaskHit, WorkflowHit
from stretto_server.embedded import embedded_backends
from support.flows import flow, noop, simple
from support.stage import staged
from support.waiting import once_indexed


@asynccontextmanager
async def server(folder, indexed=True):
    async with (
        embedded_backends(folder, 1, indexed=indexed) as backends,
        staged(None, backends, "default") as stage,
    ):
        stage.search = Search(backends.search)
        yield stage


async def finds(stage, count, query="", kind=WorkflowHit):
    async def probe():
        assert (await stage.search.find(kind, "default", query)).total == count
        return True

    await once_indexed(probe)


def indexers(folder):
    return [each for each in psutil.Process().children() if str(folder) in each.cmdline()]


async def test_a_killed_indexer_is_started_again_and_misses_nothing(tmp_path):
    async with server(tmp_path) as stage:
        run = await stage.start(flow(simple("work")), {"movieId": 42})
        await finds(stage, 1, "input.movieId = 42 AND status = RUNNING")
        [indexer] = indexers(tmp_path)
        assert indexer.nice() > psutil.Process().nice()
        indexer.kill()
        await stage.work("work", {"ok": True})
        await run.result()
        await finds(stage, 1, "status = COMPLETED AND output.ok = true")
        await finds(stage, 1, "status = COMPLETED", TaskHit)
        with closing(sqlite3.connect(tmp_path / "stretto.db")) as store:
            await once_indexed(
                lambda: store.execute("SELECT count(*) FROM changes").fetchone()[0] < 2
            )
    assert not indexers(tmp_path)


async def test_what_happened_without_an_index_is_found_once_there_is_one(tmp_path):
    async with server(tmp_path) as stage:
        first = await stage.start(flow(noop("a")), {"n": 1})
        await finds(stage, 1)
    async with server(tmp_path, indexed=False) as stage:
        await stage.client.run(first.id).delete()
        await (await stage.start(flow(noop("a"), noop("b")), {"n": 2})).result()
        with pytest.raises(NotSupported, match="--no-index"):
            await stage.search.find(WorkflowHit, "default")
    async with server(tmp_path) as stage:
        await finds(stage, 2, kind=TaskHit)
        await finds(stage, 1, "input.n = 2")
        await finds(stage, 1)


@pytest.mark.parametrize("name", ["search.db", "indexer.db"])
async def test_a_newer_format_is_refused(tmp_path, name):
    with closing(sqlite3.connect(tmp_path / name)) as file:
        file.execute("PRAGMA user_version = 3")
    with pytest.raises(StoreRefused, match="has format 3"):
        async with server(tmp_path):
            pass
