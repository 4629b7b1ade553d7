"""Domains, limits on tasks and on runs, and idempotency keys."""

import asyncio

import pytest

from stretto import AlreadyExists, Exhausted
from stretto_model.clock import now_ms
from support.flows import fan_out, flow, join, once, simple, sub
from support.outcomes import failure, is_idle, open_runs, until_item
from support.stage import long_grace
from support.waiting import eventually

WIDE = flow(fan_out("f", "t"), join("j"))


def gated(limit=1, **config):
    limits = {"rateLimitKey": "${workflow.input.tenant}", "concurrentExecLimit": limit} | config
    return flow(once(simple("t")), rateLimitConfig=limits)


async def test_a_task_goes_to_its_domain_and_children_inherit_the_choice(stage):
    definition = flow(simple("a"), simple("b"), sub("call", flow(simple("c"))))
    run = await stage.start(
        definition, task_to_domain={"*": "green", "a": "blue", "b": "NO_DOMAIN"}
    )
    await until_item(run, "a", detail="no worker for blue:a is connected")
    assert await is_idle(stage, "a")
    await stage.work("a", domain="blue")
    await stage.work("b")
    await stage.work("c", domain="green")
    await run.result()


@long_grace
async def test_the_first_domain_with_a_worker_wins_and_else_the_last(stage):
    domains = {"t": "gpu, cpu, NO_DOMAIN"}
    await stage.start(flow(simple("t")), task_to_domain=domains)
    await stage.work("t")
    assert await is_idle(stage, "t", domain="cpu")
    await stage.start(flow(simple("t")), task_to_domain=domains)
    await stage.work("t", domain="cpu")


async def test_a_concurrency_limit_spans_runs_and_a_freed_slot_is_used_at_once(stage):
    await stage.client.register_task({"name": "t", "concurrentExecLimit": 2})
    await stage.start(WIDE, {"items": [1, 2]})
    first, _ = await stage.take("t"), await stage.take("t")
    last = await stage.start(flow(simple("t"), name="other"))
    assert await is_idle(stage, "t")
    await until_item(last, "t", waiting_for="LIMIT")
    waiting = asyncio.create_task(stage.take("t"))
    await stage.report(first)
    assert (await waiting).workflow_id == last.id


async def test_a_rate_limit_spaces_deliveries(stage):
    await stage.client.register_task({"name": "t", "rateLimitPerFrequency": 2})
    run = await stage.start(WIDE, {"items": [1, 2, 3]})
    began = now_ms()
    for _ in range(3):
        await stage.work("t")
    assert now_ms() - began >= 990
    await run.result()


async def test_runs_with_one_key_take_turns_and_other_keys_do_not_wait(stage):
    async def all_wait(runs):
        for run in runs:
            await until_item(run, "flow", state="WAITING", waiting_for="LIMIT")
        assert await is_idle(stage, "t")

    first = await stage.start(gated(), {"tenant": "a"})
    held = await stage.take("t")
    waiting = [await stage.start(gated(), {"tenant": "a"}) for _ in range(3)]
    other = await stage.start(gated(), {"tenant": "b"})
    assert (await stage.take("t")).workflow_id == other.id
    await all_wait(waiting)
    await waiting.pop(1).terminate()
    await stage.report(held)
    while waiting:
        delivery = await stage.take("t")
        assert delivery.workflow_id == waiting.pop(0).id
        await all_wait(waiting)
        await stage.report(delivery)
    await first.result()


async def test_a_retried_run_waits_for_a_place_again(stage):
    first = await stage.start(gated(), {"tenant": "a"})
    await stage.work("t", status="FAILED")
    await failure(first)
    await stage.start(gated(), {"tenant": "a"})
    held = await stage.take("t")
    await first.retry()
    await until_item(first, "flow", state="WAITING", waiting_for="LIMIT")
    assert await is_idle(stage, "t")
    await stage.report(held)
    await stage.work("t")
    await first.result()


async def test_the_reject_policy_refuses_the_start(stage, backends):
    first = await stage.start(gated(policy="REJECT"), {"tenant": "a"})
    with pytest.raises(Exhausted, match="rateLimitKey"):
        await stage.start(gated(policy="REJECT"), {"tenant": "a"})
    await stage.work("t")
    await first.result()

    async def none_is_open():
        return not await open_runs(backends, stage.namespace)

    await eventually(none_is_open)
    assert await is_idle(stage, "t")


async def test_fail_on_running_allows_one_run_at_a_time(stage):
    options = {"idempotency_key": "nightly", "idempotency_strategy": "FAIL_ON_RUNNING"}
    ids = set()
    for _ in range(6):
        run = await stage.start(flow(simple("t")), **options)
        with pytest.raises(AlreadyExists, match=run.id):
            await stage.client.start("flow", **options)
        assert (await stage.client.start("flow", idempotency_key="nightly")).id == run.id
        await run.terminate()
        ids.add(run.id)
    assert len(ids) == 6
