"""`kill -9` of the embedded server, with real processes."""

import asyncio
import random
import textwrap
from collections import Counter

import pytest

from resilience import solo
from stretto import Client
from support.chaos import assert_nothing_is_lost
from support.entities import entity, numbers_in
from support.flows import fan_out, flow, join, simple, with_rules
from support.outcomes import until_item
from support.processes import dev_server, worker_process
from support.stage import Stage, history
from support.waiting import eventually

STARTS_PER_KILL = 100
KILLS = 20

WORKER = """
    import asyncio, os, random
    from stretto import current_task, task

    ledger = os.open(__file__ + ".ledger", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    async def work():
        os.write(ledger, f"{current_task().task_id}\\n".encode())
        await asyncio.sleep(random.random() / 50)

    @task
    async def plan(n):
        await work()
        return {"items": [{"n": n}, {"n": n + 1}]}

    @task
    async def square(n):
        await work()
        return {"n": n * n}

    @task
    async def total(parts):
        await work()
        return {"sum": sum(part["n"] for part in parts.values())}
"""

SUM_OF_SQUARES = flow(
    simple("plan", {"n": "${workflow.input.n}"}),
    fan_out("split", "square", "${plan.output.items}"),
    join("meet"),
    simple("total", {"parts": "${meet.output}"}),
)


@pytest.mark.alone
async def test_every_acknowledged_start_finishes_once_through_twenty_kills(tmp_path):
    file = tmp_path / "worker.py"
    file.write_text(textwrap.dedent(WORKER))
    chance = random.Random(7)
    runs, outputs = {}, {}

    async def start_and_finish(client, n):
        runs[n] = await client.start("flow", {"n": n})
        outputs[n] = await runs[n].result()

    with (
        dev_server(tmp_path, "--worker-grace", 600) as server,
        worker_process(tmp_path / "a.log", file, server.address) as first,
        worker_process(tmp_path / "b.log", file, server.address) as second,
    ):
        async with Client(server.address, patience=120) as client, asyncio.TaskGroup() as group:
            await client.register(SUM_OF_SQUARES)
            started = kills = 0
            while kills < KILLS:
                for n in range(started, started := started + STARTS_PER_KILL):
                    group.create_task(start_and_finish(client, n))
                target = started - chance.randint(40, 99)
                await eventually(lambda target=target: len(outputs) >= target)
                # Only a kill that lands on work in flight counts.
                if len(outputs) < started:
                    server.kill()
                    kills += 1
                    await asyncio.to_thread(server.start)

        assert outputs == {n: {"sum": n * n + (n + 1) ** 2} for n in range(started)}
        async with Client(server.address) as client:
            refs = ["plan", "split", "_square_0", "_square_1", "meet", "total"]
            once = {ref: ["COMPLETED"] for ref in refs}
            for run in runs.values():
                assert await history(client.run(run.id)) == once
            assert all(queue.ready + queue.running == 0 for queue in await client.queues())
        assert first.popen.poll() is None
        assert second.popen.poll() is None

    ledger = Counter((tmp_path / "worker.py.ledger").read_text().split())
    assert {task_id.split(".")[0] for task_id in ledger} == {run.id for run in runs.values()}
    assert len(ledger) == 4 * started
    assert set(ledger.values()) == {1}


async def test_timers_and_polled_tasks_outlive_a_kill(tmp_path):
    delayed = flow(with_rules(simple("again"), retryDelaySeconds=2), name="delayed")
    silent = flow(with_rules(simple("mute"), responseTimeoutSeconds=2, retryCount=0), name="silent")
    overdue = flow(simple("idle"), name="overdue", timeoutSeconds=2, timeoutPolicy="TIME_OUT_WF")
    with dev_server(tmp_path) as server:
        async with Stage(server.address, "default") as stage:
            runs = [
                await stage.start(each) for each in (delayed, silent, overdue, flow(simple("kept")))
            ]
            await stage.work("again", status="FAILED")
            await stage.take("mute")
            kept = await stage.take("kept")
        server.kill()
        server.start()
        async with Stage(server.address, "default") as stage:
            await stage.work("again")
            assert await stage.poll("kept", seconds=0) == []
            assert await stage.report(kept, {"v": 1}) == "ACCEPTED"
            for run, status in zip(
                runs, ("COMPLETED", "TIMED_OUT", "TIMED_OUT", "COMPLETED"), strict=True
            ):
                updates = [each async for each in stage.client.run(run.id).watch()]
                assert updates[-1].status == status


async def test_a_fan_out_that_was_being_scheduled_is_finished_after_a_kill(tmp_path):
    with dev_server(tmp_path) as server:
        async with Stage(server.address, "default") as stage:
            definition = flow(fan_out("split", "part"), join("meet"))
            while True:
                run = await stage.start(definition, {"items": [0] * 50_000})
                if (await run.remaining()).counts.not_reached:
                    break
                # The test was held up, and has missed its moment.
                await run.terminate()
            server.kill()
            server.start()

            async def all_are_queued():
                return [queue.ready for queue in await stage.client.queues()] == [50_000]

            await eventually(all_are_queued, 60)
            assert (await run.remaining()).counts.waiting == 50_000

            # The rebuilt queue still lets runs take turns.
            small = await stage.start(flow(simple("part"), name="small"))
            await until_item(small, "part")
            taken = [await stage.take("part") for _ in range(3)]
            assert [task.workflow_id for task in taken] == [run.id, small.id, run.id]


async def test_an_entity_continues_a_thousand_times_through_kills_and_takes_signals_once(
    tmp_path,
):
    each, senders, acknowledged = 250, 4, []

    async def send(run, first):
        for number in range(first, first + each):
            await run.signal({"n": number}, ref="event")
            acknowledged.append(number)

    with dev_server(tmp_path) as server:
        async with Client(server.address, patience=120) as client:
            await client.register(entity())
            run = await client.start("entity", {"seen": ""})
            async with asyncio.TaskGroup() as group:
                for sender in range(senders):
                    group.create_task(send(run, sender * each))
                for count in range(100, 900, 150):
                    await eventually(lambda count=count: len(acknowledged) >= count)
                    server.kill()
                    await asyncio.to_thread(server.start)
            await run.signal({"stop": True}, ref="event")
            taken = numbers_in(await run.result())
    assert sorted(taken, key=lambda number: number // each) == list(range(senders * each))


def test_nothing_is_lost_through_one_fault_of_each_kind(tmp_path):
    assert_nothing_is_lost(tmp_path, solo.FAULTS, 120, "--store", "sqlite")
