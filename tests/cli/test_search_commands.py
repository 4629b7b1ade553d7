import asyncio
import json
import re

from typer.testing import CliRunner

from stretto_cli.command_list import app_for
from support.commands import stretto
from support.waiting import once_indexed


async def test_runs_and_tasks_are_found_and_the_index_can_be_rebuilt(command, client, server):
    runs = [client.start("flow", {"movieId": number}) for number in (7, 42, 43)]
    await once_indexed(lambda: client.search().total == client.search_tasks().total == 3)

    listed = command("search", "input.movieId > 7", "--size", 1, "--sort", "workflowId:DESC")
    assert re.search(rf"\n{max(runs[1].id, runs[2].id)} +flow +RUNNING", listed.stdout)
    assert "Found 2. For more, add --start 1." in listed.stderr
    assert re.search(r"flow +a +SCHEDULED", command("search", "--tasks").stdout)
    [hit] = json.loads(command("search", "--text", "42", "--json").stdout)["hits"]
    assert hit["workflow_id"] == runs[1].id
    assert "not a field" in command("search", "movieId = 42", code=2).stderr

    assert set(command("search", "--ids").stdout.split()) == {run.id for run in runs}
    first = command("search", "--ids", "--size", 1, "--sort", "workflowId:ASC").stdout
    assert first == f"{min(run.id for run in runs)}\n"
    assert command("search", "--ids", "status = FAILED").stdout == ""
    assert "Add --size" in command("search", "--ids", "--start", 1, code=2).stderr

    assert "Indexed 3 of 3" in stretto("reindex", "--data", server.log.parent / "data").stdout
    assert client.search().total == 3


async def test_all_ids_are_printed_though_they_fill_several_searches(
    client, server, namespace, monkeypatch
):
    wanted = {client.start("flow", {"odd": n % 2, "n": n}).id for n in range(40) if n != 7}
    client.start("flow", {"odd": 2})
    await once_indexed(lambda: client.search().total == client.search_tasks().total == 40)
    monkeypatch.setattr("stretto_cli.commands.search.MAX_SEARCH_SIZE", 6)

    async def printed(*arguments):
        where = ["--server", server.address, "--namespace", namespace]
        app = app_for("search")
        result = await asyncio.to_thread(CliRunner().invoke, app, ["search", *arguments, *where])
        return result.stdout.split()

    assert sorted(await printed("--ids", "input.odd = 0 OR input.odd = 1")) == sorted(wanted)
    assert len(set(await printed("--ids", "--tasks"))) == 40


def test_a_reindex_of_a_folder_with_no_store_is_refused(tmp_path):
    assert "Check the data folder" in stretto("reindex", "--data", tmp_path, code=2).stderr
    assert not list(tmp_path.iterdir())
