"""The archive as servers keep it: from the change log, by the indexer."""

import re
import sqlite3
import sys
from contextlib import closing

import psutil

from rest.caller import Caller
from stretto import Client
from stretto_cli.embedded_indexer import embedded_search
from stretto_control_plane.search import Search
from stretto_model.search.hits import TaskHit, WorkflowHit
from support.commands import ROOT, stretto
from support.flows import flow, noop, simple
from support.processes import dev_server, free_port
from support.waiting import eventually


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
            await api(f"DELETE /workflow/{moved}/terminate-remove")
            await eventually(lambda: hot_runs(tmp_path) == {kept.id}, 90)
            process = psutil.Process(server.popen.pid)
            assert not any(map(has_pyarrow, [process, *process.children()]))
            [task] = (await api(f"GET /workflow/{moved}"))["tasks"]
            assert (task["status"], task["inputData"]) == ("CANCELED", {"n": 7})
            assert has_pyarrow(process)

    for file in (tmp_path / "data").glob("search.db*"):
        file.unlink()
    async with embedded_search(tmp_path / "data") as (_, index, search):
        assert await search.reindex() == (2, [])
        for kind in (WorkflowHit, TaskHit):
            found = await Search(index).find(kind, "default", "input.n = 7")
            assert found.total == 1

    (tmp_path / ".stretto").symlink_to("data")
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/storage.md").read_text(), re.S)
    example = example.replace("= 'FAILED'", "<> 'FAILED'")
    printed = stretto("-c", example, program=sys.executable, cwd=tmp_path).stdout
    assert printed.count("'ref': 'a'") == 2


def test_retention_without_an_archive_is_refused(tmp_path):
    said = stretto("dev", "--data", tmp_path, "--no-index", "--retention-days", 1, code=2).stderr
    assert "switch off the archive" in said
