"""A run that is retried or rerun comes to the same as one that went straight."""

import pytest

from support.flows import flow, fork, join, loop, noop, once, simple, sub, switch, typed
from support.outcomes import attempts, child_of, failure, until_history
from support.stage import history

LENIENT = once(simple("lenient", permissive=True))


def terminate(status):
    return typed("TERMINATE", "stop", {"terminationStatus": status})


async def test_a_terminate_task_ends_a_retried_run_again(stage):
    branches = fork("f", [simple("slow")], [terminate("FAILED"), noop("never")])
    run = await stage.start(flow(branches, join("j", "slow"), noop("after")))
    await failure(run)

    await run.retry()

    assert "TERMINATE" in (await failure(run)).reason
    assert (await history(run))["slow"] == ["CANCELED", "CANCELED"]


async def test_a_retry_does_not_let_a_terminate_task_pass_over_a_permissive_failure(stage):
    run = await stage.start(flow(LENIENT, terminate("COMPLETED")))
    await stage.work("lenient", status="FAILED")
    await failure(run)

    await run.retry()

    assert "lenient" in (await failure(run)).reason


@pytest.mark.parametrize("interruptions", [0, 2])
async def test_a_round_waits_for_the_retry_of_its_permissive_task(stage, interruptions):
    run = await stage.start(flow(loop("l", 2, LENIENT, noop("then"))))
    await stage.work("lenient", status="FAILED")
    await failure(run)

    await run.retry()
    for _ in range(interruptions):
        await run.terminate()
        await run.retry()

    assert "lenient__2" not in await history(run)
    await stage.work("lenient")
    await stage.work("lenient")
    await run.result()


async def test_an_exclusive_join_waits_for_the_retry_and_not_for_its_default(stage):
    choice = typed("EXCLUSIVE_JOIN", "e", joinOn=["lenient"], defaultExclusiveJoinTask=["s"])
    definition = flow(switch("s", "x", x=[LENIENT]), choice, outputParameters={"e": "${e.output}"})
    run = await stage.start(definition)
    await stage.work("lenient", status="FAILED")
    await failure(run)

    await run.retry()
    await until_history(run, "e", "IN_PROGRESS")
    await stage.work("lenient", {"n": 1})

    assert await run.result() == {"e": {"n": 1}}


async def test_a_task_that_is_to_be_rerun_can_be_skipped_while_the_run_waits_at_its_gate(stage):
    limit = {"rateLimitKey": "key", "concurrentExecLimit": 1}
    run = await stage.start(flow(once(simple("a")), rateLimitConfig=limit))
    await stage.work("a", status="FAILED")
    await failure(run)
    await stage.client.start("flow")
    other = await stage.take("a")
    await run.rerun((await attempts(run, "a"))[0].task_id)

    await run.skip("a")
    await stage.report(other)

    await run.result()
    assert await history(run) == {"a": ["SKIPPED"]}


@pytest.mark.parametrize("verb", ["terminate", "cancel"])
@pytest.mark.parametrize("parent_first", [False, True])
async def test_a_parent_that_ends_at_its_gate_stops_its_retried_child(stage, verb, parent_first):
    limit = {"rateLimitKey": "key", "concurrentExecLimit": 1}
    await stage.client.register(flow(once(simple("a")), name="child"))
    run = await stage.start(flow(sub("call", "child"), rateLimitConfig=limit))
    child = await child_of(stage, run, "call")
    await stage.work("a", status="FAILED")
    await failure(run)
    await stage.client.start("flow")
    other = await stage.take("a")
    if parent_first:
        await run.retry()
    await child.retry()

    await getattr(run, verb)()

    await failure(run)
    assert (await child.info()).status == "TERMINATED"
    await stage.report(other)
    await run.retry()
    await stage.work("a")
    await run.result()
