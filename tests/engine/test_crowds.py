"""A wide run takes short turns while other runs are active."""

import asyncio

import pytest

from stretto import Worker, task
from support.flows import fan_out, flow, join, simple

WIDTH = 1_200


@task
async def echo(n=0):
    return {"n": n}


@pytest.mark.parametrize("config", ["embedded"], indirect=True)
async def test_a_wide_run_beside_others_runs_each_child_once(stage):
    client, items = stage.client, [{"n": n} for n in range(WIDTH)]
    async with Worker(client, [echo], concurrency=200):
        await client.execute(small := flow(simple("echo", {"n": 1}), name="small"))
        wide = await stage.start(flow(fan_out("each", "echo"), join("all")), {"items": items})
        result = asyncio.create_task(wide.result())
        while not result.done():
            assert await client.execute(small) == {"n": 1}
    assert result.result() == {f"_echo_{n}": {"n": n} for n in range(WIDTH)}
    assert len([each async for each in wide.tasks() if each.task_type == "echo"]) == WIDTH
