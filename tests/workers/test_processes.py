import asyncio
import os
import sys
from contextlib import asynccontextmanager

import pytest

from stretto import Client, InvalidArgument, Worker, task
from support.flows import fan_out, flow, join, once, simple
from support.jobs import echo, job
from support.outcomes import attempts, failure, log_of, progress_of
from support.processes import have_ended
from support.waiting import eventually

SCRIPT = """
import asyncio, os, pathlib, sys, time
from stretto import Client, Worker, current_task, task

@task(process=True)
def job(until):
    current_task().progress({"pid": os.getpid()})
    while not pathlib.Path(until).exists():
        time.sleep(0.02)
    return "finished"

async def main():
    async with Client(sys.argv[1], namespace=sys.argv[2]) as client:
        async with Worker(client, [job]) as worker:
            await worker.serve_until_stopped()

if %s:
    asyncio.run(main())
"""


async def start(stage, name="job", **inputs):
    return await stage.client.start(flow(once(simple("t", inputs, name=name))))


@asynccontextmanager
async def script(stage, folder, guard='__name__ == "__main__"'):
    (file := folder / "main.py").write_text(SCRIPT % guard)
    process = await asyncio.create_subprocess_exec(
        sys.executable, file, stage.address, stage.namespace
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def test_a_warm_process_does_all_that_a_thread_can(stage):
    async with Worker(stage.client, [job, task(echo, process=True)]):
        pid = (await (run := await start(stage, do="talk")).result())["pid"]
        assert pid != os.getpid()
        lines = ["printed é", "logged", "from a grandchild", "unfinished"]
        assert await log_of(stage, run) == lines

        assert await (await start(stage, do="later")).result() == {"ticket": 5}
        large = {"text": "é" * 2**21}
        assert await (await start(stage, "echo", **large)).result() == large | {"attempt": 1}

        for do, status, reason in [
            ("raise", "FAILED", "KeyError: 'title'"),
            ("refuse", "FAILED_WITH_TERMINAL_ERROR", "no rights"),
        ]:
            await failure(run := await start(stage, do=do))
            [attempt] = await attempts(run, "t")
            assert (attempt.status, attempt.reason) == (status, reason)
            assert "jobs.py" in (await log_of(stage, run))[1]

        run = await start(stage, do="count", amount=5000)
        assert await run.result() == {"pid": pid}
        kept = [*map(str, range(899)), "[lines left out: 4,001]", *map(str, range(4900, 5000))]
        assert await log_of(stage, run) == kept
    assert have_ended([pid])


async def test_a_process_that_crashes_or_is_canceled_is_replaced(stage):
    async with Worker(stage.client, [job], concurrency=1):
        run = await start(stage, do="crash")
        assert "Its process exited with code 7" in (await failure(run)).reason
        assert await log_of(stage, run) == ["last words"]

        run = await start(stage, do="hang")
        pids = (await progress_of(run))["pids"]
        await run.terminate()
        await eventually(lambda: have_ended(pids))
        assert (await (await start(stage)).result())["pid"] not in pids


async def test_no_more_processes_run_than_the_type_has_slots(stage):
    async with Worker(stage.client, [job], max_slots={"job": 2}):
        run = await stage.start(flow(fan_out("f", "job"), join("j")), {"items": [0] * 20})
        assert len({each["pid"] for each in (await run.result()).values()}) == 2


def test_a_function_that_a_child_could_not_import_is_refused():
    with pytest.raises(InvalidArgument, match="top level of a file"):
        Worker(Client(), [task("t", process=True)(lambda: None)])


async def test_a_script_drains_on_sigterm(stage, tmp_path):
    async def serves_nothing():
        return not await stage.client.workers()

    async with script(stage, tmp_path) as process:
        run = await start(stage, until=str(tmp_path / "go"))
        pid = (await progress_of(run))["pid"]
        process.terminate()
        await eventually(serves_nothing)
        (tmp_path / "go").touch()
        assert await run.result() == {"result": "finished"}
        assert await process.wait() == 0
    assert have_ended([pid])


async def test_a_killed_worker_leaves_no_process(stage, tmp_path):
    async with script(stage, tmp_path):
        pid = (await progress_of(await start(stage, until=str(tmp_path / "never"))))["pid"]
    await eventually(lambda: have_ended([pid]))


async def test_a_script_without_a_guard_does_not_multiply(stage, tmp_path):
    async with script(stage, tmp_path, guard="True"):
        assert "__main__" in (await failure(await start(stage, until="/"))).reason
