"""`stretto server` in real processes."""

import asyncio
from contextlib import ExitStack

import psutil
import pytest

from local_cluster import SingleServer
from stretto import Schedule, WorkflowFailed, WrongState
from stretto_model.limits import MIB
from support.commands import printed_json, stretto
from support.flows import flow, noop, simple, typed
from support.postgres import own_postgres, pooler_before
from support.stage import Stage
from support.waiting import eventually

TWO_STEPS = flow(
    simple("first"),
    simple("second", {"key": "${workflow.secrets.KEY}", "text": "${workflow.input.text}"}),
)


@pytest.fixture
def make_server(tmp_path):
    with ExitStack() as stack:

        def make(name, store, *options):
            server = SingleServer(tmp_path / f"{name}.log", str(store), *options)
            stack.callback(server.kill)
            server.launch()
            return server

        yield make


async def one_of_each(*servers):
    """The one that serves, and the one that stands by. They swap if the first stalls."""

    def settled():
        serving, standby = sorted(servers, key=lambda each: not each.is_serving)
        return serving.is_serving and standby.is_standing_by and (serving, standby)

    return await eventually(settled, 120)


async def test_a_standby_goes_on_with_runs_secrets_and_schedules(
    new_database, make_server, tmp_path
):
    url, text = new_database().url, "é" * MIB
    stretto("secret", "new-key", keys := tmp_path / "keys")
    first, second = await one_of_each(
        *(make_server(n, url, "--secret-key-file", keys) for n in "ab")
    )
    # Otherwise it would rightly take over if a busy machine held the first up.
    second.freeze()
    async with Stage(first.address, "default") as stage:
        await stage.client.set_secret("KEY", "s3cret")
        await stage.client.register(flow(noop("a"), name="tick"))
        await stage.client.create_schedule(Schedule("s", cron="* * * * * *"), "tick")
        run = await stage.start(TWO_STEPS, {"text": text})
        await stage.work("first")
    family = [psutil.Process(first.popen.pid), *psutil.Process(first.popen.pid).children()]
    assert not any("stretto:stretto" in word for each in family for word in each.cmdline())
    first.kill()
    second.thaw()

    async with Stage(second.address, "default") as stage:
        await eventually(lambda: second.is_serving)
        ticks = len(await stage.client.schedule_history("s", 1000))
        assert await stage.work("second", {"done": True}) == {"key": "s3cret", "text": text}
        assert await stage.client.run(run.id).result() == {"done": True}

        async def ticks_again():
            return len(await stage.client.schedule_history("s", 1000)) > ticks + 1

        await eventually(ticks_again)
    assert "stretto:stretto" not in first.output() + second.output()
    assert printed_json("reindex", "--store", url, "--json")["failed"] == []


async def test_a_server_rides_out_a_restart_behind_a_pooler(make_server, tmp_path):
    with (
        own_postgres(tmp_path / "postgres") as postgres,
        pooler_before(postgres, tmp_path / "pgbouncer") as pooler,
    ):
        server = make_server("server", pooler.url())
        await eventually(lambda: server.is_serving, 120)
        async with Stage(server.address, "default") as stage:
            stage.client.patience = 180
            before = await stage.start(flow(simple("work")))
            with pytest.raises(WrongState, match="--secret-key-file"):
                await stage.client.set_secret("KEY", "s3cret")
            postgres.kill()
            meanwhile = asyncio.create_task(stage.client.start("flow"))
            await eventually(lambda: server.health()[0] == 503)
            assert "PostgreSQL" in str(server.health()[1]) and not meanwhile.done()
            await asyncio.to_thread(postgres.start)

            runs = [before, await meanwhile]
            await eventually(lambda: server.health()[0] == 200)
            for _ in runs:
                await stage.work("work", {"ok": True})
            assert [await each.result() for each in runs] == [{"ok": True}] * 2
        assert "stopped serving" not in server.output()
        assert server.terminate() == 0


async def test_on_a_folder_it_keeps_http_tasks_off_private_addresses(make_server, tmp_path):
    server = make_server("server", tmp_path / "data")
    await eventually(lambda: server.is_serving, 120)
    async with Stage(server.address, "default") as stage:
        await stage.client.set_secret("KEY", "s3cret")
        request = {"uri": f"http://127.0.0.1:{server.http_port}/health", "method": "GET"}
        run = await stage.start(flow(typed("HTTP", "call", {"http_request": request})))
        with pytest.raises(WorkflowFailed, match=r"loopback|private"):
            await run.result()
    assert (tmp_path / "data/stretto.db").exists()


def test_a_wrong_store_is_refused_without_showing_its_password(postgres_server, tmp_path):
    address = postgres_server.address
    for store, said in (
        (f"postgresql://stretto:hunter2@{address}/stretto", "password authentication failed"),
        (f"postgresql://stretto:stretto@{address}/absent", "does not exist"),
        (f"postgresql://stretto:hunter2/x@{address}/stretto", "cannot be read"),
        (f"mysql://stretto:hunter2@{address}/stretto", "begins with postgresql://"),
    ):
        done = stretto("server", "--store", store, code=2, cwd=tmp_path)
        assert said in done.stderr and "hunter2" not in done.stderr
    assert not list(tmp_path.iterdir())
